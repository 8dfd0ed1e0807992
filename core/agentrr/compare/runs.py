"""Compare two runs."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair, align_steps
from agentrr.compare.causes.attribute import attribute
from agentrr.compare.causes.divergence import Divergence, differing_writes
from agentrr.compare.causes.explain import Strength, explain
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.causes.uptake import Use
from agentrr.compare.causes.variation import VariesElsewhere
from agentrr.compare.differences import INPUT, OUTCOME, Difference, OriginSet, Reason
from agentrr.compare.environment import EnvironmentChange, environment, shared_settings
from agentrr.compare.gaps import (
    OF_ALL_CONTENT,
    UNREAD_DIFFERS,
    Gap,
    find_gaps,
    has_content,
    unseen_differences,
)
from agentrr.compare.particulars import find_renaming
from agentrr.decision.compare import DecisionDiff, compare_decisions
from agentrr.decision.read import is_in_outcome
from agentrr.decision.writes import ToolEffects
from agentrr.diff.fields import Change, Differ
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
    writes: list[Divergence]  # those that differ; the first is what went differently
    first: Difference | None
    decisive: Difference | None
    suspects: list[Difference]  # the decisive origin's rivals, likeliest first
    strength: Strength  # of the evidence for the decisive origin
    uses: list[Use]  # where its changed values turn up
    is_reworded: bool  # the user put things another way, so every turn differs in its words
    particulars: list[Change]  # for two customers: each one's name, address and ids
    effects: ToolEffects
    reached: list[StepPair]  # the later steps that the decisive origin, or else the first, came to
    rejoined: StepPair | None  # from here on the runs are the same again
    same: list[str]  # what both runs recorded, and agree on
    masked: dict[str, int]
    gaps: list[Gap]
    environment: list[EnvironmentChange]
    stored_runs: int = 0  # how many other runs were weighed, if they bear the decisive origin out

    def __repr__(self) -> str:
        cause = self.decisive and self.decisive.step
        return f"<comparison of {self.titles}: differs={self.differs}, decisive={cause!r}>"

    @property
    def differs(self) -> bool:
        return bool(self.differences or self.decision.changed) or self.differs_unread

    @property
    def differs_unread(self) -> bool:
        """Whether the sources differ in content that was not read, at a level where that counts."""
        codes = [gap.code for gap in self.gaps]
        return UNREAD_DIFFERS in codes and self.options.level in OF_ALL_CONTENT

    @property
    def masked_content(self) -> list[str]:
        """The masks that could hide a cause: all but those of ids, counts and the clock."""
        return [name for name in self.masked if not BOOKKEEPING_MASK.search(name)]

    @property
    def origins(self) -> list[Difference]:
        return [difference for difference in self.differences if difference.cause is not None]

    @cached_property
    def turn_before(self) -> str | None:
        """What the user last said to the model whose reply is the likely cause."""
        labels = self.decisive.labels if self.decisive else (None, None)
        run, label = (self.b, labels[1]) if labels[1] else (self.a, labels[0])
        call = next((step for step in run.steps if step.step == label and step.history), None)
        messages = call.history.messages() if call and call.history else []
        return next((m.text for m in reversed(messages) if m.role == "user"), None)

    @property
    def step_to_show(self) -> tuple[int, str] | None:
        """Where to look next: a run, as 0 or 1, and the label of a step in it."""
        lead = self.decisive or (None if self.writes or self.is_reworded else self.first)
        if lead is not None and lead.pair is not None:
            return int(lead.is_in_b), lead.step
        return next(((int(write.b is not None), write.step.label) for write in self.writes), None)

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


def compare(
    a: Run, b: Run, options: CompareOptions, elsewhere: VariesElsewhere | None = None
) -> Comparison:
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
    state = _aligned(a, b, options, titles, decision)
    pairs, differ, order = state.pairs, state.differ, state.order
    particulars = [] if differ.exact else find_renaming(state.a, state.b, pairs)
    if particulars:
        differ.renamed |= {str(change.a): str(change.b) for change in particulars}
        renaming = Difference(None, INPUT, particulars, Reason.PARTICULARS, Weight.WORDING, True)
        state.log.add_aside(renaming, "input")
    behind = attribute(state, _changed_in_outcome(decision, options))
    writes = differing_writes(state, decision)
    if decision.changed and not _changed_in_outcome(decision, options):
        steps = (step for side in (decision.a, decision.b) if side for step in side.steps)
        behind = OriginSet.union(state.behind(state.pair_of[step]) for step in steps)
    explanation = explain(state, decision, next(iter(writes), None), behind, elsewhere)
    ranked = explanation.ranked if decision.changed or options.decision is None else []
    differences = _at_level(state, ranked[:1], bool(decision.changed))
    ranked = ranked if differences else []
    origins = [difference for difference in differences if difference.cause is not None]
    # A race is logged only when its effect is found, so the order of the log is not quite enough.
    first = min(
        [o for o in origins if o.reason is not Reason.PARTICULARS][:1]
        + [origin for origin in origins if origin.cause == "order"],
        key=lambda origin: order.get(origin.pair, len(pairs) if origin.step == OUTCOME else -1),
        default=next(iter(origins), None),
    )
    last = max(
        (order.get(d.pair, len(pairs) - 1 if d.step == OUTCOME else -1) for d in differences),
        default=len(pairs),
    )
    ends_alike = a.outcome is not None and b.outcome is not None and not decision.changed
    unexplained = [o for o in origins if o.weight or not ranked or o is ranked[0]]
    found_gaps = find_gaps(a, b, differ, [] if explanation.is_reworded else unexplained)
    found_gaps += unseen_differences(a, b, options.level, not differences)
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
        writes=writes,
        first=first,
        decisive=ranked[0] if ranked else None,
        suspects=ranked[1:],
        strength=explanation.strength,
        uses=explanation.uses,
        is_reworded=explanation.is_reworded,
        particulars=particulars,
        effects=state.effects,
        reached=_reached(state, pairs, ranked[0] if ranked else first),
        rejoined=pairs[last + 1] if ends_alike and last + 1 < len(pairs) else None,
        same=shared_settings(pairs, state.log.differences),
        masked=differ.mask_counts(),
        gaps=found_gaps,
        environment=environment(a, b),
    )


def _changed_in_outcome(decision: DecisionDiff, options: CompareOptions) -> bool:
    return (
        bool(decision.changed)
        and is_in_outcome(options.decision)
        and not any(decision.unmatched if decision.by_writes else ())
    )


def _aligned(
    a: Run, b: Run, options: CompareOptions, titles: tuple[str, str], decision: DecisionDiff
) -> AttributionState:
    effects = ToolEffects.of(options.tools, a, b)
    first, second = (
        IndexedRun(a, options, effects, titles[0]),
        IndexedRun(b, options, effects, titles[1]),
    )
    differ = Differ(first.noise, second.noise, options.ignores, options.level is Level.EXACT)
    answer = second.answering_call or first.answering_call
    deciding = answer if _changed_in_outcome(decision, options) else None
    return AttributionState(
        first, second, differ, options.level, align_steps(first, second), deciding
    )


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
