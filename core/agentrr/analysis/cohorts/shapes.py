"""Group the runs that took the same course, so that Python reads only one of each group.

Runs of one shape have the same steps, settings, failures and gaps, and the same links between
calls, results and messages. They differ in their payloads, ids and times. So where only a payload
tells which tool a sub-agent ran in, or that a call delivered the answer, the first run decides.
"""

from agentrr.decision.failures import FAILURE_SQL
from agentrr.diff.requests import MODEL_FIELDS
from agentrr.query.database import Database

_PARTS = """'[{"type": "VARCHAR", "content": "VARCHAR", "id": "VARCHAR", "name": "VARCHAR",
    "final": "BOOLEAN"}]'"""
# What a message has in common with the step that it repeats, as in `IndexedRun`.
_REPLY_KEY = """coalesce(
    nullif(list_sort([coalesce(p.id, p.name) FOR p IN parts IF p.type = 'tool_call']), []),
    [p.content FOR p IN parts IF p.type = 'text'])"""


def _places(wanted: str, among: str) -> str:
    """SQL for where each item of a list first stands in another: what is equal, not what it is."""
    return f"[list_position({among}, item) FOR item IN {wanted}]"


_SPANS = f"""
    SELECT run, sum(course) AS course,
        list(hash(span_id) ORDER BY pos) AS ids, list(hash(parent_id) ORDER BY pos) AS parents,
        list(hash(input) ORDER BY pos) AS inputs, list(key ORDER BY pos) AS keys
    FROM (
        SELECT run, pos, span_id, parent_id, input,
            hash(CASE WHEN kind = 'llm' THEN {_REPLY_KEY} ELSE [coalesce(call_id, tool, name)] END)
                AS key,
            hash([pos, caller, history], [input IS NULL, output IS NULL, call_id IS NULL],
                CASE WHEN step IS NOT NULL THEN [step, kind, agent, gaps, {FAILURE_SQL},
                    output_digest, params, tools, {", ".join(MODEL_FIELDS)}] END,
                [(p.name, p.final) FOR p IN parts IF p.type = 'tool_call']) AS course
        FROM (
            SELECT *, CASE WHEN kind = 'llm' THEN from_json(output, {_PARTS}) END AS parts
            FROM stored.spans JOIN work.members USING (run_id)))
    GROUP BY run"""

_MESSAGES = f"""
    SELECT run, sum(hash(pos, previous, role)) AS course, list(content ORDER BY pos) AS contents,
        list(hash(CASE WHEN role = 'tool' THEN [coalesce(parts[1].id, parts[1].name)]
            WHEN role = 'assistant' THEN {_REPLY_KEY} END) ORDER BY pos) AS keys
    FROM (
        SELECT run, pos, previous, role, hash(parts) AS content, from_json(parts, {_PARTS}) AS parts
        FROM stored.messages JOIN work.members USING (run_id))
    GROUP BY run"""

_SHAPES = f"""
    SELECT run, min(run) OVER (PARTITION BY shape) AS shape FROM (
        SELECT run, hash(r.gaps, r.input IS NULL, s.course, m.course,
            {_places("s.parents", "s.ids")}, {_places("s.inputs", "s.inputs")},
            {_places("s.keys || m.keys", "s.keys")}, {_places("m.contents", "m.contents")}) AS shape
        FROM work.members JOIN stored.runs r USING (run_id)
            LEFT JOIN ({_SPANS}) s USING (run) LEFT JOIN ({_MESSAGES}) m USING (run))"""


def keep_shapes(database: Database) -> list[int]:
    """Make `work.shapes`, and return it: for each of `work.members`, the first run of its shape."""
    database.keep("shapes", _SHAPES)
    shapes: list[int] = database.table("SELECT shape FROM work.shapes ORDER BY run")[0].to_pylist()
    return shapes
