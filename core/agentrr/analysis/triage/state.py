"""Guardrails that rejected something, and writes to one state key that overlapped in time.

A state step writes the `key` that its input, output or attributes name; or else the top-level
fields of its output that differ from its input; or else the key that the step is named after.
"""

from agentrr.analysis.triage.errors import headline, template
from agentrr.decision.failures import PAUSED_SQL
from agentrr.diff.vocabulary import REJECTION
from agentrr.query.database import Database

_REASON = """coalesce(
    nullif(error, 'rejected'), output->>'rule', output->>'reason', output->>'message', '')"""

_GUARDRAILS = f"""
    SELECT run_id, seq, step, 'guardrail' AS pattern, subject, nullif(example, '') AS example,
        concat_ws(': ', 'rejected', nullif({template("example")}, '')) AS detail
    FROM (
        SELECT run_id, seq, step, name AS subject, {headline("reason")} AS example
        FROM (
            SELECT *, {_REASON} AS reason FROM stored.spans SEMI JOIN work.chosen USING (run_id)
            WHERE kind = 'guardrail' AND step IS NOT NULL AND NOT {PAUSED_SQL}
                AND (error IS NOT NULL OR regexp_matches(output, '{REJECTION}'))))"""

# A step writes the key that it names; or the fields of its output that differ from its input's;
# or else the key that it is named after. The runs of one session share their state.
_OVERLAPS = """
    WITH steps AS (
        SELECT run_id, seq, step, name, input, output, attributes, span_id, parent_id, start_ns,
            coalesce(end_ns, start_ns) AS end_ns, coalesce(session_id, run_id) AS owner
        FROM stored.spans JOIN (SELECT run_id, session_id FROM work.known) USING (run_id)
        WHERE kind = 'state' AND step IS NOT NULL AND start_ns IS NOT NULL AND error IS NULL
            AND output IS NOT NULL
    ), writes AS (
        SELECT run_id, seq, step, owner, start_ns, end_ns, unnest(CASE
            WHEN named IS NOT NULL THEN [named]
            WHEN len(fields) > 0 THEN [k FOR k IN fields IF (output->>('/' || k))
                IS DISTINCT FROM (CASE WHEN json_valid(input) THEN input END->>('/' || k))]
            ELSE [name] END) AS key
        FROM (
            SELECT *, coalesce(input->>'key', output->>'key', attributes->>'key') AS named,
                try(json_keys(output)) AS fields
            FROM steps s
            ANTI JOIN steps child ON child.run_id = s.run_id AND child.parent_id = s.span_id)
    )
    SELECT run_id, seq, step, 'overlapping_writes' AS pattern, key AS subject,
        'written by steps that overlapped in time' AS detail
    FROM writes
    WINDOW by_time AS (PARTITION BY owner, key ORDER BY start_ns, end_ns, run_id, seq)
    QUALIFY start_ns < max(end_ns) OVER (by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        OR end_ns > lead(start_ns) OVER by_time"""


def state_hits(database: Database) -> list[str]:
    """SELECTs for the kinds of step that the store has. Most have neither, and read nothing."""
    selects = {"guardrail": _GUARDRAILS, "state": _OVERLAPS}
    kinds = database.rows(f"SELECT DISTINCT kind FROM stored.spans WHERE kind IN {tuple(selects)}")
    return [selects[kind] for (kind,) in kinds]
