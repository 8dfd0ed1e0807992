"""Find the run to compare one with: the same input, another decision, and otherwise most alike."""

import re
from functools import partial

from agentrr.analysis.baseline.cases import user_turns
from agentrr.analysis.baseline.sample import is_session, load_like, sql_text
from agentrr.analysis.variation import varies_in_store
from agentrr.compare.runs import Comparison, compare
from agentrr.decision.compare import compare_decisions
from agentrr.decision.identity import case_ids, separate_cases
from agentrr.decision.read import is_in_outcome
from agentrr.diff.canonical import fingerprint
from agentrr.diff.noise import Noise
from agentrr.diff.options import CompareOptions
from agentrr.diff.weights import Weight
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.query.database import Database
from agentrr.store.catalog import Catalog

_MOST_LOADED, _MOST_COMPARED = 500, 40
_LONGEST_INPUT, _MOST_FIGURES = 10_000, 5


def closest_twin(
    database: Database, catalog: Catalog, run: Run, options: CompareOptions
) -> tuple[Comparison, list[str]] | None:
    """The comparison with the closest such run, and the ids of all that it was chosen from."""
    if run.input is None:
        return None
    # Inputs that hold a time or an id differ in their digits, which only Python can judge.
    shape = r"regexp_replace({}, '[\w:.+-]*\d[\w:.+-]*', '', 'g')"
    text = sql_text(run.input)
    tests = ["origin <> 'forked'", f"run_id <> {sql_text(run.run_id)}"]
    tests.append(f"{shape.format('input')} = {shape.format(text)}")
    # What is no noise, such as an order number, a twin has too. This spares loading the rest.
    kept = re.findall(r"[0-9]{3,}", (_input(run) or "")[:_LONGEST_INPUT])[:_MOST_FIGURES]
    tests += [f"contains(input, '{figure}')" for figure in kept if figure in run.input]
    if is_session(run):
        tests.append(f"session_id IS DISTINCT FROM {sql_text(run.session_id or '')}")
    elif options.decision and is_in_outcome(options.decision):
        tests.append(f"outcome <> {sql_text(run.outcome or '')}")
    rows = database.rows(
        f"""SELECT run_id FROM runs WHERE {" AND ".join(tests)}
        ORDER BY input <> {text},
            row_number() OVER (PARTITION BY input = {text}, outcome ORDER BY run_id),
            abs(start_ns::HUGEINT - {run.start_ns or 0}), run_id
        LIMIT {_MOST_LOADED}"""
    )
    others = [
        other
        for other in load_like(run, catalog, [run_id for (run_id,) in rows])
        if _input(other) == _input(run)
        and _is_same_case(other, run)
        and _decides_otherwise(other, run, options)
    ]
    if not others:
        return None
    others.sort(key=lambda other: abs((other.start_ns or 0) - (run.start_ns or 0)))
    comparisons = [compare(other, run, options) for other in others[:_MOST_COMPARED]]
    closest = min(comparisons, key=_distance)
    if closest.suspects:  # the store may show that one of them varies all the time
        closest = compare(closest.a, run, options, partial(varies_in_store, catalog, options))
    return closest, [other.run_id for other in others]


def _input(run: Run) -> str | None:
    return fingerprint(run.input, Noise.of(run))


def _is_same_case(other: Run, run: Run) -> bool:
    """Many customers open with the same words, and say who they are and what they want later."""
    first, second = case_ids(other), case_ids(run)
    if all(separate_cases([(first, 1), (second, 1)])):
        return False
    if not set(first.named).isdisjoint(second.named):
        return True
    turns = zip(user_turns(other), user_turns(run), strict=False)
    return all(fingerprint(a, Noise.of(other)) == fingerprint(b, Noise.of(run)) for a, b in turns)


def _decides_otherwise(other: Run, run: Run, options: CompareOptions) -> bool:
    try:
        return bool(compare_decisions(other, run, options).changed)
    except AgentrrError:
        return False


def _distance(comparison: Comparison) -> tuple[int, int, int]:
    origins = comparison.origins
    substantial = sum(origin.weight > Weight.WORDING for origin in origins)
    return substantial, len(origins), len(comparison.differences)
