"""What a fork does differently from its parent."""

from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec.structs import replace

from agentrr.model.run import Json, Span
from agentrr.replay.server.answers import RecordedAnswer

EDITED, BORROWED = "edited", "borrowed"  # values of `Span.provenance`, beside recorded and live


@dataclass(frozen=True, eq=False)
class ParameterEdit:
    """The model or one parameter, in the request of `step` or else in every request."""

    name: str
    value: Json  # None leaves it out
    step: Span | None = None


@dataclass(frozen=True, eq=False)
class TextEdit:
    """Text to replace wherever a request holds it."""

    old: str
    new: str


RequestEdit: TypeAlias = ParameterEdit | TextEdit


@dataclass
class ForkPlan:
    answers: dict[Span, RecordedAnswer] = field(default_factory=dict)  # replace the steps' own
    edits: list[RequestEdit] = field(default_factory=list)
    live_from: Span | None = None  # no model call from here on is answered from a recording
    keeps_prefix: bool = True  # until the first change, a request must be in the parent

    @property
    def is_empty(self) -> bool:
        return not (self.answers or self.edits or self.live_from)


def with_answer(step: Span, **fields: Json) -> Span:
    """A copy of a step with another answer, and without the other fields that held the old one."""
    blank = replace(step, wire=None, events=[], attributes={}, gaps=(), logprobs=None)
    return replace(blank, **{"error": None, "error_type": None} | fields)
