"""Compare two runs."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair, side_by_side
from agentrr.compare.causes.attribute import INPUT, OUTCOME, answering, trace_outcome, trace_steps
from agentrr.compare.causes.ranking import rank
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Difference, Weight
from agentrr.compare.environment import Environment, environment, shared_settings
from agentrr.compare.gaps import Gap, find_gaps, has_content
from agentrr.decision.compare import DecisionDiff, compare_decisions, is_in_outcome
from agentrr.diff.fields import Differ
from agentrr.diff.options import CompareOptions, Level
from agentrr.errors import AgentrrError
from agentrr.model import gaps
from agentrr.model.run import Run


@dataclass(frozen=True)
class Comparison:
    a: Run
    b: Run
    titles: tuple[str, str]
    options: CompareOptions
    rows: list[StepPair]
    differences: list[Difference]  # those that count at this level, with their origins
    decision: DecisionDiff
    first: Difference | None
    decisive: Difference | None
    suspects: list[Difference]  # the decisive origin's rivals, likeliest first
    reached: list[StepPair]  # the later steps that the decisive origin, or else the first, came to
    rejoined: StepPair | None  # from here on the runs are the same again
    same: list[str]  # what both runs recorded, and agree on
    masked: dict[str, int]
    gaps: list[Gap]
    environment: list[Environment]

    @property
    def differs(self) -> bool:
        return bool(self.differences or self.decision.changed)

    @property
    def origins(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.cause is not None]

    @property
    def rivals(self) -> list[Difference]:
        """The origins to list beside the one that leads, with mere wording last."""
        others = (
            self.suspects if self.decisive else [o for o in self.origins if o is not self.first]
        )
        listed = (o for o in others if o is not self.first or o.weight > Weight.WORDING)
        return sorted(listed, key=lambda origin: origin.weight is Weight.WORDING)

    @cached_property
    def by_entry(self) -> dict[StepPair | str, list[Difference]]:
        """Each row with its differences; the input and the outcome too, if they differ."""
        entries: list[StepPair | str] = [INPUT, *self.rows, OUTCOME]
        found: dict[StepPair | str, list[Difference]] = {entry: [] for entry in entries}
        for difference in self.differences:
            found[difference.row or difference.step].append(difference)
        return {key: own for key, own in found.items() if own or isinstance(key, StepPair)}


def compare(a: Run, b: Run, options: CompareOptions) -> Comparison:
    """Raises AgentrrError if the runs hold nothing to compare."""
    if a is b:  # steps are told apart by identity
        b = copy(a)
        b.spans = [copy(span) for span in a.spans]
    for run in (a, b):
        if not has_content(run):
            lack = f"nothing to compare: {run.title} has neither content nor hashes."
            raise AgentrrError(f"{lack}\n{gaps.CAPTURE_HINT}")
    decision = compare_decisions(a, b, options)
    if decision.changed is None and options.level is Level.DECISION:
        raise AgentrrError(f"nothing to compare at --level decision: {decision.why_unknown}")

    titles = a.title, b.title
    if a.title == b.title and a.run_id != b.run_id:
        titles = f"{a.title} ({a.run_id[:8]})", f"{b.title} ({b.run_id[:8]})"
    side_a, side_b = (
        IndexedRun(a, options.ignores, titles[0]),
        IndexedRun(b, options.ignores, titles[1]),
    )
    differ = Differ(side_a.noise, side_b.noise, options.ignores, options.level is Level.EXACT)
    rows = side_by_side(side_a, side_b)
    row_of = {step: row for row in rows for step in row.attempts_a + row.attempts_b}
    in_outcome = bool(decision.changed) and is_in_outcome(options.decision)
    call = (answering(side_b) or answering(side_a)) if in_outcome else None
    walk = AttributionState(
        side_a, side_b, differ, options.level, row_of, row_of.get(call) if call else None
    )
    behind_outcome = trace_outcome(walk, trace_steps(walk, rows), in_outcome)

    ranked = _suspects(walk, decision, behind_outcome, options)
    differences = _counting(walk, ranked[:1], bool(decision.changed))
    ranked = ranked if differences else []
    origins = [difference for difference in differences if difference.cause is not None]
    order: dict[StepPair | None, int] = {row: at for at, row in enumerate(rows)}
    # A race is entered only when its effect is found, so the order of entry is not quite enough.
    first = min(
        origins[:1] + [origin for origin in origins if origin.cause == "order"],
        key=lambda origin: order.get(origin.row, len(rows) if origin.step == OUTCOME else -1),
        default=None,
    )
    last = max(
        (order.get(d.row, len(rows) * (d.step == OUTCOME) - 1) for d in differences),
        default=len(rows),
    )
    ends_alike = a.outcome is not None and b.outcome is not None and not decision.changed
    blind = find_gaps(
        a, b, differ, [o for o in origins if o.weight or not ranked or o is ranked[0]]
    )
    if decision.changed is None:
        lacking = [name for name, own in (("a", decision.a), ("b", decision.b)) if own is None]
        blind.append(Gap("decision_unknown", decision.why_unknown, lacking or ["a", "b"]))
    return Comparison(
        a=a,
        b=b,
        titles=titles,
        options=options,
        rows=rows,
        differences=differences,
        decision=decision,
        first=first,
        decisive=ranked[0] if ranked else None,
        suspects=ranked[1:],
        reached=_reached(walk, rows, ranked[0] if ranked else first),
        rejoined=rows[last + 1] if ends_alike and last + 1 < len(rows) else None,
        same=shared_settings(rows, walk.ledger.differences),
        masked=differ.mask_counts(),
        gaps=blind,
        environment=environment(a, b),
    )


def _suspects(
    walk: AttributionState, decision: DecisionDiff, behind: int, options: CompareOptions
) -> list[Difference]:
    ledger = walk.ledger
    if decision.changed is None and options.decision is None:
        # The decision is unknown, yet a real cause of a changed outcome is worth naming.
        return (
            rank(ledger, ledger.origins, behind) if behind & ledger.at_least(Weight.MINOR) else []
        )
    if not decision.changed:
        return []
    candidates = ledger.origins
    if not is_in_outcome(options.decision):
        behind = 0
        for step in (step for own in (decision.a, decision.b) if own for step in own.steps):
            behind |= walk.given[walk.row_of[step]] | walk.gave[walk.row_of[step]]
        if behind:  # nothing that came after a step can explain what it decided
            candidates = candidates[: behind.bit_length()]
    return rank(ledger, candidates, behind)


def _counting(
    walk: AttributionState, decisive: list[Difference], changed: bool
) -> list[Difference]:
    """The differences that count at the level, and the origins that lead to them."""
    ledger = walk.ledger
    if walk.level in (Level.EXACT, Level.CONTENT):
        return ledger.differences
    counted = [d for d in ledger.differences if d.is_action and walk.level is Level.ACTIONS]
    if changed:
        counted += decisive + [d for d in ledger.at(None) if d.step == OUTCOME]
        counted += ledger.at(walk.deciding)[-1:] if walk.deciding else []
    wanted = 0
    for difference in counted:
        wanted |= difference.origins & ledger.at_least(Weight.MINOR) or difference.origins
    kept = {*counted, *ledger.among(wanted)}
    return [difference for difference in ledger.differences if difference in kept]


def _reached(
    walk: AttributionState, rows: list[StepPair], origin: Difference | None
) -> list[StepPair]:
    if origin is None:
        return []
    touched = (row for row in rows if (walk.given[row] | walk.gave[row]) & origin.origins)
    return [row for row in touched if row is not origin.row]
