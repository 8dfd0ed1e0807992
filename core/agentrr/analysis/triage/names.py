"""What the name of a tool or a field suggests, where the data alone cannot tell."""

from agentrr.diff import vocabulary
from agentrr.diff.noise import mask_by_key
from agentrr.text.words import name_words


def names_results(name: str) -> bool:
    return name_words(name)[-1] in vocabulary.FINDINGS_WORDS


def names_problems(name: str) -> bool:
    """Whether the name is of errors or warnings, so that empty is good news."""
    return name_words(name)[-1] in vocabulary.PROBLEM_WORDS and not searches(name)


def is_metadata(key: str) -> bool:
    """Whether a field is about the call, and not what was asked for."""
    return (
        name_words(key)[-1] in vocabulary.METADATA_WORDS
        or mask_by_key(("output", key), None, 0) is not None
    )


def searches(tool: str) -> bool:
    return not vocabulary.SEARCH_VERBS.isdisjoint(name_words(tool))


def runs_commands(tool: str) -> bool:
    """Whether the tool runs commands: no output is success, and a repeat is normal."""
    return not vocabulary.COMMAND_WORDS.isdisjoint(name_words(tool)) and not searches(tool)


def polls(tool: str) -> bool:
    """Whether the same call is meant to give a new result each time."""
    return not vocabulary.POLL_WORDS.isdisjoint(name_words(tool))
