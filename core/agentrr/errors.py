"""The one exception that reaches users."""


class AgentrrError(Exception):
    """The job could not be done. The message says what, where, and what to do about it."""
