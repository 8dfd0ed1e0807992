"""Repeated calls, loops, and tools called far more often than in other runs.

A read is no repeat if other calls lie between, and its result changed or the first is over 10 calls
back. Retries that ended in success or were the application's own are no loop, and nor is polling
that got news. Far more often is 10 times as often as three in four of the runs that use the tool,
of which there must be 5.
"""

import pyarrow as pa

from agentrr.analysis.triage import names
from agentrr.bundle.to_tables import text_array
from agentrr.decision.writes import ToolEffects
from agentrr.diff.canonical import fingerprint
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.model import Run
from agentrr.query.database import Database

_ROUNDS = 3
_LONGEST_CYCLE = 6
_RECENT = 10  # calls; a longer run may fairly read something again
_RUNAWAY_TIMES, _RUNAWAY_PEERS = 10, 5

_REPEATABLE = """
    SELECT run_id, seq, step, tool, agent, caller, failure IS NOT NULL AS failed,
        coalesce(masked, arguments) AS arguments
    FROM work.calls SEMI JOIN work.chosen USING (run_id)
        LEFT JOIN work.masked_input USING (run_id, seq)"""

# The calls whose arguments, or whose results, may differ from each other in noise alone.
_VARYING_ARGUMENTS = """
    FROM work.calls SEMI JOIN work.chosen USING (run_id) WHERE arguments IS NOT NULL AND {}
    WINDOW same_tool AS (PARTITION BY run_id, tool)
    QUALIFY min(arguments) OVER same_tool <> max(arguments) OVER same_tool"""
_VARYING_RESULTS = """
    FROM work.results WINDOW same_call AS (PARTITION BY run_id, tool, arguments)
    QUALIFY min(result) OVER same_call <> max(result) OVER same_call"""

# Few runs make any call twice, and only their results are read again.
_RESULTS = f"""
    WITH runs_with_repeats AS (
        SELECT DISTINCT run_id FROM (
            SELECT run_id FROM work.repeatable WHERE arguments IS NOT NULL
            GROUP BY run_id, tool, arguments
            HAVING count(*) FILTER (NOT failed) > 1 OR count(*) >= {_ROUNDS})
    )
    SELECT c.*, hash(coalesce(output, output_digest)) AS result
    FROM work.repeatable c SEMI JOIN runs_with_repeats USING (run_id)
        JOIN stored.spans USING (run_id, seq)"""

# A tool and the retrieval that does its work may share a name and a query, and are no repeat.
_AGAIN = """
    SELECT r.* REPLACE (coalesce(masked, result) AS result), polls, writes, runs_commands,
        CASE WHEN arguments IS NULL THEN hash(seq)
            ELSE hash(tool, arguments, starts_with(step, 'retrieval:')) END AS call
    FROM work.results r LEFT JOIN work.masked_output USING (run_id, seq)
        JOIN work.tools USING (tool)"""

# After other calls, the world may have changed: a read that gives a new result was worth making.
_REPEATS = f"""
    SELECT run_id, seq, step, 'repeated_call' AS pattern, tool AS subject,
        'called again with the same arguments' AS detail
    FROM (
        SELECT *, place - lag(place) OVER same_call AS distance,
            result <> lag(result) OVER same_call AS changed
        FROM (
            SELECT *, row_number() OVER (PARTITION BY run_id, agent ORDER BY seq) AS place
            FROM work.again)
        WHERE NOT failed
        WINDOW same_call AS (PARTITION BY run_id, agent, call ORDER BY seq)
    )
    WHERE CASE WHEN polls THEN false WHEN runs_commands THEN distance = 1 AND NOT changed
        WHEN writes THEN distance IS NOT NULL
        ELSE distance = 1 OR (distance <= {_RECENT} AND NOT changed) END"""

# Retries that end well, the application's own retries and polling that gets news are no loop.
_LOOPS = f"""
    WITH counted AS (
        SELECT * FROM work.again
        WINDOW same_call AS (PARTITION BY run_id, agent, call)
        QUALIFY NOT (failed AND seq < coalesce(max(seq) FILTER (NOT failed) OVER same_call, 0))
            AND NOT (failed AND caller IS NOT NULL
                AND seq > min(seq) OVER (PARTITION BY run_id, call, caller))
            AND NOT (polls AND min(result) OVER same_call <> max(result) OVER same_call)
    ), lagged AS (
        SELECT run_id, agent, seq, step, period,
            (mark = lag(mark, period::INT) OVER in_order)::INT AS is_repeat,
            list(tool) OVER (in_order ROWS period - 1 PRECEDING) AS tools
        FROM (SELECT *, CASE WHEN runs_commands THEN hash(call, result) ELSE call END AS mark
            FROM counted), range(1, {_LONGEST_CYCLE + 1}) AS periods(period)
        WINDOW in_order AS (PARTITION BY run_id, agent, period ORDER BY seq)
    )
    SELECT run_id, min(seq) AS seq, arg_min(step, seq) AS step, 'loop' AS pattern, subject,
        'went round {_ROUNDS} times or more with the same arguments' AS detail
    FROM (
        SELECT *, array_to_string(list_sort(list_distinct(tools)), ', ') AS subject FROM lagged
        QUALIFY sum(is_repeat) OVER (PARTITION BY run_id, agent, period ORDER BY seq
            ROWS {_ROUNDS - 1} * period - 1 PRECEDING) = {_ROUNDS - 1} * period)
    GROUP BY run_id, subject"""

_RUNAWAYS = f"""
    WITH counts AS (
        SELECT run_id, tool, count(*) AS calls, max(seq) AS seq FROM work.calls GROUP BY ALL
    ), typical AS (
        SELECT tool, quantile_disc(calls, 0.75) AS most FROM counts
        GROUP BY tool HAVING count(*) >= {_RUNAWAY_PEERS}
    )
    SELECT run_id, seq, step, 'loop' AS pattern, tool AS subject,
        'called at least {_RUNAWAY_TIMES} times as often as in most runs' AS detail
    FROM counts JOIN typical USING (tool) JOIN work.tools USING (tool)
        JOIN (SELECT run_id, seq, step FROM work.calls) USING (run_id, seq)
    WHERE calls >= {_RUNAWAY_TIMES} * most AND NOT (polls OR runs_commands)"""


def repeat_hits(database: Database, ignores: Ignores, effects: ToolEffects) -> list[str]:
    tools = [tool for (tool,) in database.rows("SELECT DISTINCT tool FROM work.calls")]
    traits = {
        trait.__name__: pa.array(map(trait, tools), pa.bool_())
        for trait in (names.polls, effects.writes, names.runs_commands)
    }
    database.keep_table("tools", pa.table({"tool": text_array(tools), **traits}))
    varying = _VARYING_ARGUMENTS.format("true" if ignores.rules else "noisy_arguments")
    _keep_masked(database, "input", varying, ignores)
    database.keep("repeatable", _REPEATABLE)
    database.keep("results", _RESULTS)
    _keep_masked(database, "output", _VARYING_RESULTS, ignores)
    database.keep("again", _AGAIN)
    database.keep("cycles", _LOOPS)
    runaways = f"FROM ({_RUNAWAYS}) ANTI JOIN work.cycles USING (run_id, subject)"
    return [_REPEATS, "FROM work.cycles", runaways]


def _keep_masked(database: Database, column: str, calls: str, ignores: Ignores) -> None:
    """Make `work.masked_input` or `_output`: for these calls, a hash of it less its noise."""
    database.keep(f"varying_{column}", f"SELECT run_id, seq {calls}")
    rows = []
    if database.rows(f"FROM work.varying_{column} LIMIT 1"):
        rows = database.rows(f"""
            SELECT run_id, seq, step, {column}, r.start_ns, r.end_ns, r.trace_id
            FROM stored.spans SEMI JOIN work.varying_{column} USING (run_id, seq)
            JOIN (SELECT run_id, start_ns, end_ns, trace_id FROM stored.runs) r USING (run_id)
            WHERE {column} IS NOT NULL""")
    texts = []
    for _, _, step, text, start, end, trace_id in rows:
        noise = Noise.of(Run(trace_id=trace_id, spans=[], start_ns=start, end_ns=end))
        texts.append(fingerprint(text, noise, Place((step,), (column,)), ignores))
    columns = {
        "run_id": text_array([row[0] for row in rows]),
        "seq": pa.array([row[1] for row in rows], pa.int64()),
        "masked": pa.array([hash(text) % 2**64 for text in texts], pa.uint64()),
    }
    database.keep_table(f"masked_{column}", pa.table(columns))
