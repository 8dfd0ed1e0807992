"""Since when an oddity has held, and in which runs of the whole store."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from agentrr.analysis.baseline.cases import Case, Table, phrase_of
from agentrr.analysis.baseline.oddities import Kind, Oddity
from agentrr.analysis.baseline.sample import Sample, is_session, same_agent_condition
from agentrr.analysis.calls import CallRef, is_one_of, keep_calls
from agentrr.analysis.changes import changed_answers
from agentrr.analysis.outliers import outliers
from agentrr.bundle.to_tables import text_array
from agentrr.diff.options import CompareOptions
from agentrr.diff.requests import MODEL_FIELDS
from agentrr.model import Run
from agentrr.query.database import Database, open_database
from agentrr.query.scope import ListedRun, list_runs
from agentrr.query.views import literal
from agentrr.store.catalog import Catalog


@dataclass(frozen=True)
class Reach:
    others: list[str]  # the ids of the other runs that have the oddity, oldest first
    first_ns: int | None  # when any run first had it
    until_ns: int | None  # when runs stopped having it; None if they have not
    is_complete: bool  # False if only the runs compared with were searched


def find_reach(
    database: Database,
    oddity: Oddity,
    sample: Sample,
    cases: list[Case],
    table: Table,
    options: CompareOptions,
) -> Reach:
    """Changed answers and far amounts are found as `triage` finds them, so that the two agree."""
    run = cases[0].run
    own = _stored_ids(database, run)
    found = _in_calls(database, oddity, run, own, options)
    if found is None and sample.is_one_agent and not sample.is_everything:
        found = _in_requests(database, oddity, run, table)
    is_complete = found is not None or sample.is_everything
    if found is None:
        having = sorted((cases[at].run for at in oddity.having), key=lambda r: r.start_ns or 0)
        found = [CallRef(r.run_id, "", r.start_ns) for r in having], None
    calls, until = found
    times = [call.start_ns for call in calls if call.start_ns]
    if until is None and times:
        later = (cases[at].run.start_ns or 0 for at in oddity.lacking)
        until = min((time for time in later if time > max(times)), default=None)
    others = [call.run_id for call in calls if call.run_id not in (run.run_id, *own)]
    return Reach(list(dict.fromkeys(others)), min(times, default=None), until, is_complete)


def list_reached(catalog: Catalog, reach: Reach) -> list[ListedRun]:
    """The other runs, as `ls` gives them. A session stands for its turns."""
    with open_database(catalog) as database:
        database.keep_table("reached", pa.table({"id": text_array(reach.others)}))
        where = "run_id IN (FROM work.reached) OR 'session:' || session_id IN (FROM work.reached)"
        return list_runs(database, where, None)


def _stored_ids(database: Database, run: Run) -> list[str]:
    column, value = ("session_id", run.session_id) if is_session(run) else ("run_id", run.run_id)
    chosen = f"SELECT run_id FROM runs WHERE {is_one_of(column, [value or ''])}"
    return [run_id for (run_id,) in database.rows(f"{chosen} ORDER BY start_ns DESC")]


def _in_calls(
    database: Database, oddity: Oddity, run: Run, own: Iterable[str], options: CompareOptions
) -> tuple[list[CallRef], int | None] | None:
    label, cause, keys = oddity.feature
    step = next((step for step in run.steps if step.label == label), None)
    if step is None or cause != "tool_result" or oddity.kind not in (Kind.ANSWER, Kind.FAR_VALUE):
        return None
    keep_calls(database, Run(trace_id=run.trace_id, spans=[step]))  # only that tool's calls
    for run_id in own:
        if oddity.kind is Kind.ANSWER:
            for change in changed_answers(database, options, run_id):
                return change.new, change.until_ns
            continue
        for far in outliers(database, options, run_id):
            if (far.side, far.field) == (keys[0], keys[-1]):
                return [call for call, _ in far.found], None
    return None


def _in_requests(
    database: Database, oddity: Oddity, run: Run, table: Table
) -> tuple[list[CallRef], None] | None:
    name, value = oddity.feature[2][0], table[oddity.feature][0]
    if phrase := phrase_of(oddity.feature):
        pattern = literal(
            "(?i)(^|[^\\pL\\pN_])" + phrase.replace(" ", "[^\\pL\\pN_]+") + "($|[^\\pL\\pN_])"
        )
        having = f"""SELECT run_id FROM messages WHERE role = 'system' GROUP BY run_id
            HAVING bool_or(regexp_matches(content, {pattern})) = {value}"""
    elif name in MODEL_FIELDS:
        having = f"SELECT run_id FROM stored.spans WHERE {is_one_of(str(name), [str(value)])}"
    else:
        return None
    rows = database.rows(
        f"""SELECT run_id, '', start_ns FROM runs
        WHERE origin <> 'forked' AND {same_agent_condition(run)} AND run_id IN ({having})
        ORDER BY start_ns, run_id"""
    )
    return ([CallRef(*row) for row in rows], None) if rows else None
