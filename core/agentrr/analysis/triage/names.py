"""What the name of a tool or a field suggests, where the data alone cannot tell."""

import re
from functools import lru_cache

from agentrr.diff.noise import mask_by_key

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_RESULTS = _set(
    "documents docs results hits matches passages chunks snippets records rows items articles data"
)
_PROBLEMS = _set(
    "flag flags error errors warning warnings alert alerts violation violations issue issues "
    "problems failures exceptions conflicts diagnostics sanctions stderr"
)
_SEARCHING = _set("search websearch retrieve retriever retrieval lookup query find fetch")
_COMMANDING = _set("bash shell sh terminal exec command python code repl computer test tests")
_WAITING = _set("poll status wait sleep progress time now clock random roll snapshot screenshot")
_STEPPING = _set("next scroll click press")
_ACTING = _set(
    "refund charge pay transfer send create book order issue submit post delete cancel insert"
)
_READING = _SEARCHING | _set("get list read check view show")
_METADATA = _set(
    "id at ms of time date status ok success code count total page pages size limit offset cursor "
    "next previous more token query q meta metadata pagination version took source message type"
)


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name)) or ("",)


def names_results(name: str) -> bool:
    return _words(name)[-1] in _RESULTS


def names_problems(name: str) -> bool:
    """Whether the name is of errors or warnings, so that empty is good news."""
    return _words(name)[-1] in _PROBLEMS and not searches(name)


def is_metadata(key: str) -> bool:
    """Whether a field is about the call, and not what was asked for."""
    return _words(key)[-1] in _METADATA or mask_by_key(("output", key), None, 0) is not None


def searches(tool: str) -> bool:
    return not _SEARCHING.isdisjoint(_words(tool))


def runs_commands(tool: str) -> bool:
    """Whether the tool runs commands: no output is success, and a repeat is normal."""
    return not _COMMANDING.isdisjoint(_words(tool)) and not searches(tool)


def polls(tool: str) -> bool:
    """Whether the same call is meant to give a new result each time."""
    return not (_WAITING | _STEPPING).isdisjoint(_words(tool))


def acts(tool: str) -> bool:
    """Whether the tool changes something, so that a second call does harm."""
    return not _ACTING.isdisjoint(_words(tool)) and _READING.isdisjoint(_words(tool))
