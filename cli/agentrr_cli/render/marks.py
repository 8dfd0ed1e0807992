"""How each row of two runs side by side is marked, and what is said of it."""

from typing import Literal, TypeAlias

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import OUTCOME
from agentrr.compare.runs import Comparison
from agentrr.diff.level import Level
from agentrr.model import Span
from agentrr_cli.render.finding import Fact, cause_and_reason, difference_fact
from agentrr_cli.render.terminal import Styled
from agentrr_cli.render.wording import decision_line

Mark: TypeAlias = Literal["cause", "origin", "effect", "failed", "same"]

MARK_WORDS: dict[Mark, str] = {
    "cause": "likely cause",
    "origin": "origin",
    "effect": "effect",
    "failed": "failed",
    "same": "",
}
_DOWNSTREAM = "downstream of the change; no difference of its own"


class RowMarks:
    """A row is a pair of steps, or the runs' input or outcome."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        self._reached = set(comparison.reached if is_strict else ())
        self._no_difference = "no difference" if is_strict else "no difference at this level"

    def mark(self, row: StepPair | str) -> Mark:
        differences = self._comparison.by_entry.get(row, [])
        if self._comparison.decisive in differences:
            return "cause"
        if any(difference.cause for difference in differences):
            return "origin"
        is_decision = row == OUTCOME and self._comparison.decision.changed
        return "effect" if differences or is_decision else "same"

    def notes(self, row: StepPair | str, most_fields: int | None) -> list[Fact]:
        """The likely cause comes first."""
        if differences := self._comparison.by_entry.get(row):
            differences = sorted(differences, key=lambda one: one is not self._comparison.decisive)
            return [
                difference_fact(self._comparison, found, cause_and_reason(found), most_fields)
                for found in differences
            ]
        if row == OUTCOME:  # its other differences are those of the step that gave it
            return [Fact("", [decision_line(self._comparison)])]
        if row in self._reached:
            return [Fact("", [Styled(_DOWNSTREAM, "dim")])]
        return [self.alike(isinstance(row, str) or any(step.gaps for step in _steps(row)))]

    def alike(self, has_gap: bool = True) -> Fact:
        doubt = ", as far as recorded" if has_gap and self._comparison.gaps else ""
        return Fact("", [Styled(self._no_difference + doubt, "dim")])


def _steps(pair: StepPair) -> list[Span]:
    return pair.attempts_a + pair.attempts_b
