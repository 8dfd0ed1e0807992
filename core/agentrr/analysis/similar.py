"""Find the run to compare one with: the same input, another decision, and otherwise most alike."""

from agentrr.bundle.escape import escape
from agentrr.compare.runs import Comparison, compare
from agentrr.decision.compare import compare_decisions
from agentrr.decision.read import is_in_outcome
from agentrr.diff.canonical import fingerprint
from agentrr.diff.noise import Noise
from agentrr.diff.options import CompareOptions
from agentrr.diff.weights import Weight
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.query.database import open_database
from agentrr.query.views import literal
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import load

_MOST_LOADED, _MOST_COMPARED = 500, 40


def nearest(run: Run, catalog: Catalog, options: CompareOptions) -> tuple[Comparison, int]:
    """The comparison with the closest such run, and how many runs it was chosen from."""
    if run.input is None:
        raise AgentrrError(f"the input of {run.title} was not recorded; name a second run")
    # Inputs that hold a time or an id differ in their digits, which only Python can judge.
    shape = r"regexp_replace({}, '[\w:.+-]*\d[\w:.+-]*', '', 'g')"
    text = literal(escape(run.input).replace("\0", ""))
    outcome = literal(escape(run.outcome or "").replace("\0", ""))
    sql = f"""SELECT run_id FROM runs
        WHERE origin <> 'forked' AND run_id <> {literal(run.run_id)}
            AND {shape.format("input")} = {shape.format(text)}
            {f"AND outcome <> {outcome}" if is_in_outcome(options.decision) else ""}
        ORDER BY input <> {text},
            row_number() OVER (PARTITION BY input = {text}, outcome ORDER BY run_id),
            abs(start_ns::HUGEINT - {run.start_ns or 0}), run_id
        LIMIT {_MOST_LOADED}"""
    with open_database(catalog) as database:
        run_ids = [run_id for (run_id,) in database.select(sql).rows]
    others = [
        other
        for other in load(stored_entries(catalog, run_ids))
        if _input(other) == _input(run) and _decides_otherwise(other, run, options)
    ]
    if not others:
        raise AgentrrError(
            f"no stored run has the input of {run.title} and another decision; name a second run"
        )
    others.sort(key=lambda other: abs((other.start_ns or 0) - (run.start_ns or 0)))
    comparisons = [compare(other, run, options) for other in others[:_MOST_COMPARED]]
    return min(comparisons, key=_distance), len(others)


def _input(run: Run) -> str | None:
    return fingerprint(run.input, Noise.of(run))


def _decides_otherwise(other: Run, run: Run, options: CompareOptions) -> bool:
    try:
        return bool(compare_decisions(other, run, options).changed)
    except AgentrrError:
        return False


def _distance(comparison: Comparison) -> tuple[int, int, int]:
    origins = comparison.origins
    substantial = sum(origin.weight > Weight.WORDING for origin in origins)
    return substantial, len(origins), len(comparison.differences)
