"""Runs that the edge of an export cut, and whose other part is not in the store.

A crash leaves a run without an end too, and must count. So only a run that was under way where the
store's data stops or starts is taken for cut.

A run is cut at its end if it lacks a parent span, or has no outcome and no root span, and it stops
within the length of a long run from the end of the data, or in the last ten minutes with no whole
run after it. It is cut at its start if its first model call already holds a tool's result, or it
has no step, and it begins within that length from the start of the data. It takes five whole runs
to tell.
"""

from agentrr.model import gaps
from agentrr.model.times import SECOND
from agentrr.query.database import Database

# No run began for this long, and for many times the usual wait: an export is missing.
_HOLE, _USUAL_WAITS = 1800 * SECOND, 20
# With no whole run after it, a run may be under way for this long, however short the others are.
_LAST_MINUTES = 600 * SECOND
_FEWEST_WHOLE = 5  # fewer runs do not show what a whole one looks like

_STRETCHES = f"""
    SELECT *, sum((wait > greatest({_HOLE}, {_USUAL_WAITS} * usual))::INT)
        OVER (ORDER BY start_ns, run_id) AS stretch
    FROM (SELECT *, coalesce(median(wait) OVER (), 0) AS usual FROM (
        SELECT run_id, start_ns::HUGEINT AS start_ns, end_ns::HUGEINT AS end_ns,
            coalesce(start_ns::HUGEINT - lag(start_ns) OVER (ORDER BY start_ns, run_id), 0) AS wait,
            contains(gaps, '"{gaps.MISSING_PARENT}"') AS orphaned,
            outcome IS NULL AND error IS NULL AND NOT contains(gaps, '"{gaps.PAUSED}"') AS open
        FROM stored.runs WHERE origin = 'exported' AND start_ns IS NOT NULL))"""
_EDGES = f"""
    WITH measured AS (
        SELECT *, max(end_ns) OVER same - end_ns AS left_ns,
            start_ns - min(start_ns) OVER same AS since_ns,
            max(start_ns) FILTER (NOT (open OR orphaned)) OVER same AS last_whole,
            quantile_disc(end_ns - start_ns, 0.99)
                FILTER (NOT (open OR orphaned)) OVER () AS longest,
            count(*) FILTER (NOT (open OR orphaned)) OVER () >= {_FEWEST_WHOLE} AS can_tell
        FROM ({_STRETCHES}) WINDOW same AS (PARTITION BY stretch))
    SELECT run_id, open, orphaned, can_tell AND since_ns <= longest AS at_start, can_tell
        AND (left_ns <= longest OR (left_ns <= {_LAST_MINUTES} AND start_ns > last_whole)) AS at_end
    FROM measured"""
_HAS_ROOT = """
    SELECT run_id FROM stored.spans SEMI JOIN (FROM work.edges WHERE open AND at_end) USING (run_id)
    WHERE parent_id IS NULL AND step IS NULL AND end_ns > start_ns"""
# A model was sent a tool's result before it had asked for anything, or no step is left at all.
_OPENS_MIDWAY = f"""
    WITH early AS (SELECT run_id FROM work.edges WHERE at_start AND NOT orphaned)
    SELECT run_id FROM (
        SELECT run_id, arg_min(history, seq) AS pos FROM stored.spans SEMI JOIN early USING (run_id)
        WHERE kind = 'llm' AND step IS NOT NULL GROUP BY run_id)
    JOIN (FROM stored.messages SEMI JOIN early USING (run_id)) USING (run_id, pos)
    WHERE role = 'tool'
    UNION SELECT run_id FROM stored.runs SEMI JOIN early USING (run_id)
    WHERE contains(gaps, '"{gaps.NO_STEPS}"')
        AND (SELECT avg(contains(gaps, '"{gaps.NO_STEPS}"')::INT) FROM stored.runs) < 0.5"""


def keep_partial_runs(database: Database) -> None:
    """Make `work.partial`, with the run_id of each, and `work.rootless`.

    Those lack both their root span and their answer: they were cut, or else they crashed.
    """
    database.keep("edges", _EDGES)
    database.keep(  # what most runs lack is how their source records
        "rootless",
        "SELECT run_id FROM work.edges "
        "QUALIFY open AND orphaned AND avg((open AND orphaned)::INT) OVER () < 0.5",
    )
    database.keep(
        "partial",
        f"""SELECT run_id FROM work.edges
        WHERE at_end AND (orphaned OR (open AND run_id NOT IN ({_HAS_ROOT})))
        UNION ({_OPENS_MIDWAY})""",
    )
