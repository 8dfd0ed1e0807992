"""Whether a step changes anything outside the agent. Every command asks here."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import pairwise

from agentrr.diff import vocabulary
from agentrr.diff.options import ToolLists
from agentrr.diff.requests import tools_by_name
from agentrr.model import Run, Span
from agentrr.text.structure import parse_payload
from agentrr.text.words import name_words

READ_ONLY_HINT = "readOnlyHint"


class ToolEffects:
    """A tool writes if agentrr.toml says so, else if its definition does, else by its name."""

    def __init__(self, lists: ToolLists, definitions: Iterable[str | None] = ()) -> None:
        self._lists = lists
        self._hints: dict[str, bool] = {}
        self._known: dict[str, bool | None] = {}
        for tools in {text for text in definitions if text and READ_ONLY_HINT in text}:
            for name, tool in tools_by_name(tools).items():
                notes = tool.get("annotations")
                hint = notes.get(READ_ONLY_HINT) if isinstance(notes, dict) else None
                if isinstance(hint, bool):
                    self._hints[name] = self._hints.get(name, False) or not hint

    @classmethod
    def of(cls, lists: ToolLists, *runs: Run) -> "ToolEffects":
        return cls(lists, (span.tools for run in runs for span in run.spans))

    def is_write(self, step: Span) -> bool:
        if step.kind != "tool" or not self.writes(step.title):
            return step.kind == "state"
        return not (self.is_guess(step.title) and is_handoff(step))

    def may_write(self, call: Span) -> bool:
        """Also for a tool whose name says neither."""
        return self.is_write(call) or not (self.reads(call.title) or is_handoff(call))

    def writes(self, tool: str) -> bool:
        return self._effect(tool) is True

    def reads(self, tool: str) -> bool:
        """Not the opposite of `writes`: some names say neither."""
        return self._effect(tool) is False

    def is_guess(self, tool: str) -> bool:
        return self._declared(tool) is None

    def _effect(self, tool: str) -> bool | None:
        if tool not in self._known:
            declared = self._declared(tool)
            self._known[tool] = _guess_writes(tool) if declared is None else declared
        return self._known[tool]

    def _declared(self, tool: str) -> bool | None:
        """A name that is spelled out wins over a pattern."""
        lists = (True, self._lists.writes), (False, self._lists.reads)
        named = (writes for writes, names in lists if tool in names)
        fitting = (writes for writes, names in lists if any(fnmatchcase(tool, n) for n in names))
        return next(named, next(fitting, self._hints.get(tool)))


def hands_to_person(tool: str) -> bool:
    words = set(name_words(tool))
    return "escalate" in words or bool(words & vocabulary.PEOPLE and words & vocabulary.HAND_VERBS)


def is_handoff(step: Span) -> bool:
    """To another agent. Unlike `transfer_to_savings`, it takes no more than a name or a reason."""
    if not vocabulary.HANDOFF.match(step.title) or hands_to_person(step.title):
        return False
    arguments = parse_payload(step.input or "{}")
    return not isinstance(arguments, dict) or all(
        vocabulary.EXPLANATION_KEY.fullmatch(key) or re.search("agent|assistant", key)
        for key in arguments
    )


def _guess_writes(tool: str) -> bool | None:
    """By the first verb in the name. One that may be a noun counts only if there is no other."""
    if hands_to_person(tool):
        return True
    words = name_words(tool.rpartition("__")[2])  # without an MCP server's name
    if words[0] in vocabulary.QUESTION_WORDS:
        return False
    for phrase in pairwise((*words, "")):
        if phrase in vocabulary.WRITE_PHRASES:
            return True
        if phrase in vocabulary.READ_PHRASES or phrase[0] in vocabulary.READ_VERBS:
            return False
        if phrase[0] in vocabulary.WRITE_VERBS:
            return True
    if not vocabulary.READ_NOUNS.isdisjoint(words[-1:]):
        return False
    return True if not vocabulary.WRITE_NOUNS.isdisjoint(words) else None
