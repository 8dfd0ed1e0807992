"""What a comparison finds: differences, each an origin with a cause or an effect of origins."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, TypeAlias

from agentrr.compare.align.pairs import StepPair
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight

# What `Difference.step` is for the two ends of a run, which are no steps.
INPUT, OUTCOME = "input", "outcome"

Cause: TypeAlias = Literal[
    "input",
    "prompt",
    "tools",
    "params",
    "model_version",
    "context",
    "sampling",
    "reply",
    "tool_args",
    "tool_result",
    "tool_error",
    "order",
    "state",
    "guardrail",
    "control_flow",
]
BY_THE_MODEL: tuple[Cause, ...] = ("sampling", "reply", "tool_args")  # it chose otherwise


class Reason(Enum):
    """In what way two steps differ. The CLI has the words for each."""

    INPUT = auto()
    PARTICULARS = auto()
    OUTCOME = auto()
    OUTCOME_ALONE = auto()
    # In a model's request.
    USER_MESSAGE = auto()
    PROMPT = auto()
    TOOL_DEFINITIONS = auto()
    PARAMS = auto()
    MODEL = auto()
    OBSERVATION = auto()
    HISTORY = auto()
    REQUEST_HASH = auto()
    # In its reply.
    ANSWER = auto()
    ACTION_IN_TEXT = auto()
    NO_CALL = auto()
    EXTRA_CALLS = auto()
    OTHER_CALLS = auto()
    CALL_ARGUMENTS = auto()
    CALLS_MOVED = auto()
    CALLS_RESPELLED = auto()
    FIGURES = auto()
    WORDING = auto()
    WORDING_SAME_CALL = auto()
    WORDING_SAME_CALLS = auto()
    WORDING_IN_ARGUMENT = auto()
    WORDING_PASSED_ON = auto()
    # At any other step.
    ARGUMENTS = auto()
    RESULT = auto()
    RESULT_SAME_ARGUMENTS = auto()
    CASE_DATA = auto()
    QUERY = auto()
    RESULT_SAME_QUERY = auto()
    STATE_BEFORE = auto()
    STATE = auto()
    GUARDRAIL_INPUT = auto()
    GUARDRAIL_VERDICT = auto()
    ERROR = auto()
    FAILED = auto()
    FAILED_THEN_WORKED = auto()
    FAILED_MORE_OFTEN = auto()
    # In which steps there are, and their order.
    EXTRA_STEP = auto()
    GOES_ON = auto()
    ORDER = auto()
    RACE = auto()


class OriginSet:
    """An immutable set of origins, each known by its number in the order in which it was found.

    It is held as bits, since a long run makes a union at every step and for every changed word.
    """

    __slots__ = ("_bits",)

    def __init__(self, bits: int = 0) -> None:
        self._bits = bits

    @classmethod
    def of(cls, number: int) -> "OriginSet":
        return cls(1 << number)

    @classmethod
    def union(cls, sets: "Iterable[OriginSet]") -> "OriginSet":
        bits = 0
        for origins in sets:
            bits |= origins._bits
        return cls(bits)

    @property
    def latest(self) -> int:
        return self._bits.bit_length() - 1

    def __bool__(self) -> bool:
        return self._bits != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OriginSet) and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)

    def __or__(self, other: "OriginSet") -> "OriginSet":
        return OriginSet(self._bits | other._bits) if self._bits else other

    def __and__(self, other: "OriginSet") -> "OriginSet":
        return OriginSet(self._bits & other._bits)

    def __le__(self, other: "OriginSet") -> bool:
        return not self._bits & ~other._bits


NO_ORIGINS = OriginSet()


@dataclass(eq=False)
class Difference:
    pair: StepPair | None  # None for the run's input and outcome
    step: str
    changes: list[Change]
    reason: Reason
    weight: Weight = Weight.MAJOR
    is_action: bool = False  # whether it counts at the level `actions`
    cause: Cause | None = None  # None for an effect
    origins: OriginSet = NO_ORIGINS  # those that explain it; for an origin, itself
    is_suspect: bool = True  # False for an origin that only follows from the user's rewording
    is_ordinary: bool = False  # variation that is no cause, such as a server's name
    own_labels: tuple[str | None, str | None] | None = None  # where they are not the pair's
    # Details of the reason.
    tools: tuple[str, ...] = ()  # those whose calls differ
    only_in: str | None = None  # the title of the run that alone has the step
    failed_in: str | None = None
    request: Literal["same", "similar"] | None = None  # of a reply that nothing earlier explains

    @property
    def labels(self) -> tuple[str | None, str | None]:
        """The step's label in each run; None where that run lacks the step."""
        if self.own_labels or self.pair is None:
            return self.own_labels or (self.step, self.step)
        a, b = self.pair.labels
        if self.failed_in:  # that of the failed attempt
            return (a, self.step) if self.is_in_b else (self.step, b)
        return a, b

    @property
    def is_in_b(self) -> bool:
        """Whether `step` is run b's label: unless only run a has the step or the failure."""
        if self.own_labels:
            return self.own_labels[1] is not None
        if self.pair is None or not self.pair.attempts_b:
            return self.pair is None
        return not any(c.path == ("error",) and c.b is None for c in self.changes[:1])
