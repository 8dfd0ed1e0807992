"""Compare two runs."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair, align_steps
from agentrr.compare.causes.attribute import attribute
from agentrr.compare.causes.ranking import rank
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import INPUT, OUTCOME, Difference, OriginSet
from agentrr.compare.environment import EnvironmentChange, environment, shared_settings
from agentrr.compare.gaps import Gap, find_gaps, has_content
from agentrr.decision.compare import DecisionDiff, compare_decisions
from agentrr.decision.read import is_in_outcome
from agentrr.diff.fields import Differ
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions
from agentrr.diff.vocabulary import BOOKKEEPING_MASK
from agentrr.diff.weights import Weight
from agentrr.errors import AgentrrError
from agentrr.model import Run, gaps


@dataclass(frozen=True)
class Comparison:
    a: Run
    b: Run
    titles: tuple[str, str]
    options: CompareOptions
    pairs: list[StepPair]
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
    environment: list[EnvironmentChange]

    @property
    def differs(self) -> bool:
        return bool(self.differences or self.decision.changed)

    @property
    def masked_content(self) -> list[str]:
        """The masks that could hide a cause: all but those of ids, counts and the clock."""
        return [name for name in self.masked if not BOOKKEEPING_MASK.search(name)]

    @property
    def origins(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.cause is not None]

    @property
    def rivals(self) -> list[Difference]:
        """The origins to list beside the one that leads, with mere wording last."""
        later = [origin for origin in self.origins if origin is not self.first]
        others = self.suspects if self.decisive else later
        listed = (o for o in others if o is not self.first or o.weight > Weight.WORDING)
        return sorted(listed, key=lambda origin: origin.weight is Weight.WORDING)

    @cached_property
    def by_entry(self) -> dict[StepPair | str, list[Difference]]:
        """Each pair with its differences; the input and the outcome too, if they differ."""
        entries: list[StepPair | str] = [INPUT, *self.pairs, OUTCOME]
        found: dict[StepPair | str, list[Difference]] = {entry: [] for entry in entries}
        for difference in self.differences:
            found[difference.pair or difference.step].append(difference)
        return {key: side for key, side in found.items() if side or isinstance(key, StepPair)}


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
    indexed_a = IndexedRun(a, options.ignores, titles[0])
    indexed_b = IndexedRun(b, options.ignores, titles[1])
    differ = Differ(indexed_a.noise, indexed_b.noise, options.ignores, options.level is Level.EXACT)
    pairs = align_steps(indexed_a, indexed_b)
    pair_of = {step: pair for pair in pairs for step in pair.attempts_a + pair.attempts_b}
    in_outcome = bool(decision.changed) and is_in_outcome(options.decision)
    call = (indexed_b.answering_call or indexed_a.answering_call) if in_outcome else None
    state = AttributionState(
        indexed_a, indexed_b, differ, options.level, pair_of, pair_of.get(call) if call else None
    )
    behind_outcome = attribute(state, pairs, in_outcome)

    ranked = _suspects(state, decision, behind_outcome, options)
    differences = _at_level(state, ranked[:1], bool(decision.changed))
    ranked = ranked if differences else []
    origins = [difference for difference in differences if difference.cause is not None]
    order: dict[StepPair | None, int] = {pair: at for at, pair in enumerate(pairs)}
    # A race is logged only when its effect is found, so the order of the log is not quite enough.
    first = min(
        origins[:1] + [origin for origin in origins if origin.cause == "order"],
        key=lambda origin: order.get(origin.pair, len(pairs) if origin.step == OUTCOME else -1),
        default=None,
    )
    last = max(
        (order.get(d.pair, len(pairs) - 1 if d.step == OUTCOME else -1) for d in differences),
        default=len(pairs),
    )
    ends_alike = a.outcome is not None and b.outcome is not None and not decision.changed
    found_gaps = find_gaps(
        a, b, differ, [o for o in origins if o.weight or not ranked or o is ranked[0]]
    )
    if decision.changed is None:
        lacking = [name for name, side in (("a", decision.a), ("b", decision.b)) if side is None]
        found_gaps.append(Gap("decision_unknown", decision.why_unknown, lacking or ["a", "b"]))
    return Comparison(
        a=a,
        b=b,
        titles=titles,
        options=options,
        pairs=pairs,
        differences=differences,
        decision=decision,
        first=first,
        decisive=ranked[0] if ranked else None,
        suspects=ranked[1:],
        reached=_reached(state, pairs, ranked[0] if ranked else first),
        rejoined=pairs[last + 1] if ends_alike and last + 1 < len(pairs) else None,
        same=shared_settings(pairs, state.log.differences),
        masked=differ.mask_counts(),
        gaps=found_gaps,
        environment=environment(a, b),
    )


def _suspects(
    state: AttributionState, decision: DecisionDiff, behind: OriginSet, options: CompareOptions
) -> list[Difference]:
    log = state.log
    if decision.changed is None and options.decision is None:
        # The decision is unknown, yet a real cause of a changed outcome is worth naming.
        return rank(log, log.origins, behind) if behind & log.at_least(Weight.MINOR) else []
    if not decision.changed:
        return []
    candidates = log.origins
    if not is_in_outcome(options.decision):
        steps = (step for side in (decision.a, decision.b) if side for step in side.steps)
        behind = OriginSet.union(state.behind(state.pair_of[step]) for step in steps)
        if behind:  # nothing that came after a step can explain what it decided
            candidates = candidates[: behind.latest + 1]
    return rank(log, candidates, behind)


def _at_level(
    state: AttributionState, decisive: list[Difference], changed: bool
) -> list[Difference]:
    """The differences that count at the level, and the origins that lead to them."""
    log = state.log
    if state.level in (Level.EXACT, Level.CONTENT):
        return log.differences
    counted = [d for d in log.differences if d.is_action and state.level is Level.ACTIONS]
    if changed:
        counted += decisive + [d for d in log.at(None) if d.step == OUTCOME]
        counted += log.at(state.deciding)[-1:] if state.deciding else []
    weighty = log.at_least(Weight.MINOR)
    wanted = OriginSet.union(d.origins & weighty or d.origins for d in counted)
    kept = {*counted, *log.among(wanted)}
    return [difference for difference in log.differences if difference in kept]


def _reached(
    state: AttributionState, pairs: list[StepPair], origin: Difference | None
) -> list[StepPair]:
    if origin is None:
        return []
    touched = (pair for pair in pairs if state.behind(pair) & origin.origins)
    return [pair for pair in touched if pair is not origin.pair]
