"""Why one run decided as it did: against a run with the same input, or against the store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentrr.analysis.baseline.aspects import decisions_of, find_aspects
from agentrr.analysis.baseline.cases import (
    Case,
    Table,
    case_of,
    is_number,
    phrase_of,
    subjects_of,
    table_of,
)
from agentrr.analysis.baseline.derived import derived_fields
from agentrr.analysis.baseline.judge import Judgement, judge
from agentrr.analysis.baseline.oddities import Kind, Oddity, find_oddities
from agentrr.analysis.baseline.reach import Reach, find_reach
from agentrr.analysis.baseline.results import EXTREMES
from agentrr.analysis.baseline.sample import sample_runs
from agentrr.analysis.baseline.twins import closest_twin
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import INPUT, OUTCOME, Cause, Difference, Reason
from agentrr.compare.runs import Comparison, compare
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.model.paths import Keys
from agentrr.query.database import Database, open_database
from agentrr.store.catalog import Catalog

_FEW_RUNS = 10  # with fewer, a comparison of two runs is as good a guess as any
_REASONS: dict[Cause, Reason] = {
    "input": Reason.INPUT,
    "prompt": Reason.PROMPT,
    "model_version": Reason.MODEL,
    "params": Reason.PARAMS,
    "tools": Reason.TOOL_DEFINITIONS,
    "context": Reason.HISTORY,
    "tool_error": Reason.ERROR,
    "state": Reason.STATE,
    "guardrail": Reason.GUARDRAIL_VERDICT,
}
_MAY_BE_A_CHANGE = ("tool_result", "prompt", "model_version", "params", "tools")


@dataclass(frozen=True)
class Baseline:
    """The runs that one was judged against. Case 0 is that run."""

    cases: list[Case]
    table: Table
    judgement: Judgement

    def run_ids(self, numbers: frozenset[int]) -> list[str]:
        """Without the run's own, oldest first."""
        runs = sorted((self.cases[at].run for at in numbers - {0}), key=lambda r: r.start_ns or 0)
        return [run.run_id for run in runs]


@dataclass(frozen=True)
class OneRun:
    comparison: Comparison  # of the closest counterpart, as run a, with the run
    twins: Sequence[str] = ()  # the runs with the same input and another decision
    baseline: Baseline | None = None  # only where there is no such run
    oddity: Oddity | None = None  # the cause, if it is something unusual
    reach: Reach | None = None


def explain_run(run: Run, catalog: Catalog, options: CompareOptions) -> OneRun:
    """Raises AgentrrError if the store has nothing to compare the run with."""
    with open_database(catalog) as database:
        if twin := closest_twin(database, catalog, run, options):
            return _with_reach(database, catalog, OneRun(*twin), options)
        sample = sample_runs(database, catalog, run)
        cases = [case_of(member, options) for member in (run, *sample.runs)]
        found = explain_among(cases, options)
        if found.baseline is None or found.oddity is None:
            return found
        reach = find_reach(database, found.oddity, sample, cases, found.baseline.table, options)
        return replace(found, reach=reach)


def explain_among(cases: list[Case], options: CompareOptions) -> OneRun:
    baseline = judge_among(cases, options)
    return OneRun(_comparison(baseline, options), (), baseline, baseline.judgement.oddity)


def judge_among(cases: list[Case], options: CompareOptions, against: int | None = None) -> Baseline:
    """Judge the first case by the rest; with `against`, only in how it differs from that one."""
    title, others = cases[0].run.title, len(cases) - 1
    if not others:
        raise AgentrrError(
            f"no stored run is of the same agent as {title}, outside its own session; "
            "ingest more of its traffic, or name a second run"
        )
    forms, by_writes = decisions_of(cases, options)
    if 0 not in forms or (options.decision and not forms[0]):
        lack = f"has no {options.decision.text}" if options.decision else "is prose or not recorded"
        raise AgentrrError(
            f"no stored run can be compared with {title}: its decision {lack}; "
            "--decision PATH says what the decision is, or name a second run"
        )
    table = table_of(cases)
    timed = (at for at, case in enumerate(cases) if case.run.start_ns)
    in_order = sorted(timed, key=lambda at: cases[at].run.start_ns or 0)
    aspects = find_aspects(cases, forms, by_writes, table, in_order)
    if against is not None:
        aspects = [aspect for aspect in aspects if aspect.agrees.get(against) is False]
    if not aspects:
        raise AgentrrError(
            f"no stored run of the same agent is known to have decided otherwise than {title} "
            f"({others:,} compared); name a second run, or a finer decision with --decision PATH"
        )
    subjects = subjects_of(cases)
    oddities = find_oddities(cases, table)
    table |= derived_fields(cases, table, {o.feature for o in oddities if o.kind is not Kind.RARE})
    judgement = judge(table, aspects, [o for o in oddities if against not in o.having], subjects)
    is_unsure = judgement.oddity is None and judgement.strength in (Strength.WEAK, Strength.NONE)
    if is_unsure and against is None:
        # Then another try at the same customer's case is the better counterpart.
        agrees = judgement.aspect.agrees
        tries = frozenset(at for at in agrees if subjects[at] == subjects[0])
        if not all(agrees[at] for at in tries):
            judgement = Judgement(judgement.aspect, Strength.NONE, None, tries, frozenset())
    return Baseline(cases, table, judgement)


def _with_reach(
    database: Database, catalog: Catalog, found: OneRun, options: CompareOptions
) -> OneRun:
    """Add since when, and who else, if the twin shows a change that the store has as well."""
    origin, run = found.comparison.decisive, found.comparison.b
    if origin is None or origin.cause not in _MAY_BE_A_CHANGE:
        return found
    sample = sample_runs(database, catalog, run)
    cases = [case_of(member, options) for member in (run, *sample.runs)]
    table = table_of(cases)
    for oddity in find_oddities(cases, table):
        is_origin = oddity.feature[:2] == (origin.labels[1], origin.cause)
        if oddity.is_news and is_origin and changes_at(origin.changes[:1], oddity.feature):
            reach = find_reach(database, oddity, sample, cases, table, options)
            return replace(found, oddity=oddity, reach=reach)
    return found


def _comparison(baseline: Baseline, options: CompareOptions) -> Comparison:
    judgement, cases = baseline.judgement, baseline.cases
    agrees = judgement.aspect.agrees
    closest = min(judgement.counterparts, key=lambda at: _distance(baseline, at))
    comparison = compare(cases[closest].run, cases[0].run, options)
    if judgement.feature is not None:
        origin, found = origin_for(
            comparison, judgement.feature, baseline.table, closest, judgement
        )
    elif (
        len(agrees) < _FEW_RUNS or judgement.aspect.respect == "whole" or _is_retry(cases, closest)
    ):
        # The two runs alone may suggest a cause, which the store does not bear out.
        strength = Strength.NONE if comparison.strength is Strength.NONE else Strength.WEAK
        suspects = [origin for origin in comparison.suspects if origin.is_suspect]
        return replace(comparison, strength=strength, suspects=suspects)
    else:
        origin, found = deciding_reply(comparison)
    rivals = [
        origin_for(comparison, f, baseline.table, closest, judgement)[0] for f in judgement.rivals
    ]
    differences = [origin if d is found else d for d in comparison.differences]
    touched = {d.pair for d in differences if d.origins & origin.origins} - {origin.pair}
    is_same = found is comparison.decisive
    return replace(
        comparison,
        differences=differences if found in comparison.differences else [*differences, origin],
        first=origin if comparison.first is found else comparison.first,
        decisive=origin,
        # A text's wording and its figures are fields apart, and one change.
        suspects=[r for r in rivals if (r.step, r.changes) != (origin.step, origin.changes)],
        strength=judgement.strength,
        uses=comparison.uses if is_same else [],
        reached=comparison.reached if is_same else [p for p in comparison.pairs if p in touched],
    )


def _is_retry(cases: Sequence[Case], at: int) -> bool:
    subjects = subjects_of(cases)
    return subjects[at] == subjects[0]


def _distance(baseline: Baseline, at: int) -> tuple[float, int]:
    """Each number counts by the share of cases that lie between the two values."""
    total = 0.0
    for feature, column in baseline.table.items():
        own, other = column[0], column.get(at)
        apart = float(own != other)
        if apart and is_number(own) and is_number(other):
            low, high = min(own, column[at]), max(own, column[at])
            apart = sum(is_number(v) and low <= v <= high for v in column.values()) / len(column)
        is_deciding = any(condition.feature == feature for condition in baseline.judgement.rule)
        total += apart * (len(baseline.table) if is_deciding else 0.1 if phrase_of(feature) else 1)
    first, second = (baseline.cases[number].run.start_ns or 0 for number in (0, at))
    return total, abs(first - second)


def origin_for(
    comparison: Comparison, feature: Feature, table: Table, other: int, judgement: Judgement
) -> tuple[Difference, Difference | None]:
    """The feature as an origin, and the difference of the two runs that it stands for, if any."""
    step, cause, keys = feature
    # A retry's fields go by the label of the attempt that failed.
    retried = (p for p in comparison.pairs if any(s.label == step for s in p.attempts_b))
    step = next((p.labels[1] for p in retried), None) or step
    at_step = [d for d in comparison.differences if d.labels[1] == step]
    elsewhere = [d for d in comparison.differences if d.cause == cause and cause != "tool_result"]
    candidates = [d for d in at_step if d.cause == cause] + elsewhere + at_step
    found = next((d for d in candidates if changes_at(d.changes, feature, d.cause)), None)
    reason = _REASONS.get(cause, Reason.RESULT)
    if cause == "tool_result" and judgement.oddity is None:
        reason = Reason.CASE_DATA
    if found is None:
        pair = next((p for p in comparison.pairs if p.labels[1] == step), None)
        change = Change(keys, table[feature].get(other), table[feature][0])
        if phrase := phrase_of(feature):
            change = one_sided(("input",), phrase, int(table[feature][0]))
        return Difference(pair, step if pair else INPUT, [change], reason, cause=cause), None
    changes = changes_at(found.changes, feature, found.cause)
    if found.cause == cause and judgement.oddity and judgement.oddity.kind is Kind.ANSWER:
        changes, reason = [*changes, *(c for c in found.changes if c not in changes)], found.reason
    return replace(found, changes=changes, cause=cause, reason=reason, is_ordinary=False), found


def changes_at(
    changes: Sequence[Change], feature: Feature, cause: Cause | None = None
) -> list[Change]:
    """Those in the field, in what holds it, or in a part of it."""
    keys = feature[2]
    if phrase := phrase_of(feature):
        is_text = cause in (None, feature[1])
        word = phrase.split()[-1]
        return [c for c in changes if is_text and word in f"{c.a} {c.b}".lower()]

    def is_in_field(path: Keys) -> bool:
        pairs = zip(path, keys, strict=False)
        return all(key == own or (own in EXTREMES and isinstance(key, int)) for key, own in pairs)

    return [change for change in changes if is_in_field(change.path)]


def deciding_reply(comparison: Comparison) -> tuple[Difference, Difference | None]:
    """Nothing that the run was given explains it, which leaves the reply that decided."""
    run, write = comparison.b, next(iter(comparison.writes), None)
    step = next((step for step in reversed(run.steps) if step.kind == "llm"), None)
    if write and write.b and write.b.caller is not None:
        step = run.spans[write.b.caller]
    pair = next((pair for pair in comparison.pairs if step and pair.b is step), None)
    changes = comparison.decision.changes
    if write and comparison.decision.by_writes:
        call = ("calls", write.step.title)
        changes = [Change((*call, *c.path[1:]), c.a, c.b, c.op) for c in write.changes]
    label = step.label if step and pair else OUTCOME
    return Difference(pair, label, list(changes), Reason.ANSWER, cause="reply"), None
