"""What a comparison finds."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

from agentrr.compare.align.pairs import StepPair
from agentrr.diff.fields import Change

Cause: TypeAlias = Literal[
    "input",
    "prompt",
    "tools",
    "params",
    "model_version",
    "context",
    "sampling",
    "tool_args",
    "tool_result",
    "tool_error",
    "order",
    "state",
    "guardrail",
    "control_flow",
]


class Weight(IntEnum):
    """How much a difference can explain."""

    WORDING = 0  # other wording, and nothing more
    MINOR = 1  # another look-up, or a failure that a retry mended
    MAJOR = 2


@dataclass(eq=False)
class Difference:
    row: StepPair | None  # None for the run's input and outcome
    step: str
    changes: list[Change]
    note: str
    weight: Weight
    is_action: bool  # whether it counts at the level `actions`
    cause: Cause | None = None  # None for an effect
    # Sets of origins are bit masks, since long runs make many unions of them.
    origins: int = 0  # those that explain it; for an origin, its own bit

    @property
    def is_in_b(self) -> bool:
        """Whether `step` is run b's label: unless only run a has the step or the failure."""
        if self.row is None or not self.row.attempts_b:
            return self.row is None
        return not (
            self.changes and self.changes[0].path == ("error",) and self.changes[0].b is None
        )
