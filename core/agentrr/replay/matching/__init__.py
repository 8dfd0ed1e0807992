"""Find the recorded answer to a request or a tool call."""
