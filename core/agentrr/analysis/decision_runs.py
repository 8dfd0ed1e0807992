"""Fetch just enough of each chosen run for `agentrr.decision` to read its decision.

Loading every run of a store would take minutes. SQL cuts each down to the parts that the rule
reads, and runs that are equal in those parts are read once.
"""

from collections.abc import Iterator

import pyarrow as pa

from agentrr.bundle.to_tables import text_array
from agentrr.decision.failures import FAILURE_SQL
from agentrr.decision.read import JOINED_SPAN_ID, is_attribute
from agentrr.diff.noise import ID_KEYS, MAY_HOLD_TIME
from agentrr.model import Json, Run, Span
from agentrr.model.paths import FieldPath
from agentrr.query.database import Database
from agentrr.text.jsontext import load_parts, loads

_STEP_COLUMNS = ("input", "output", "attributes", "model", "response_model", "params")
_ID_VALUES = rf"(?i)(?:{ID_KEYS})\W{{1,8}}([\w.:+-]{{8,}})"

# Those that may hold an earlier turn's answer, as `turn_answers` finds them.
_ANSWERS = f"""
    SELECT run_id, list({{'kind': kind, 'step': step, 'span_id': '1/', 'output': output}}
        ORDER BY pos) AS spans
    FROM stored.spans
    WHERE kind = 'outcome' OR (kind = 'llm' AND step IS NOT NULL
        AND (regexp_matches(span_id, '{JOINED_SPAN_ID}')
            OR run_id IN (SELECT run_id FROM stored.runs WHERE trace_id = session_id)))
    GROUP BY run_id HAVING count(*) > 1"""

# Those whose fresh ids the decision repeats.
_ID_SOURCES = f"""
    SELECT run_id, list({{'kind': kind, 'tool': coalesce(tool, name), 'call_id': call_id,
        'response_id': response_id, 'output': CASE WHEN kind = 'tool' THEN output END}}
        ORDER BY pos) AS id_sources
    FROM stored.spans JOIN (SELECT run_id, text FROM work.parts WHERE has_id) USING (run_id)
    WHERE contains(text, call_id) OR contains(text, response_id) OR (kind = 'tool' AND
        len([v FOR v IN regexp_extract_all(output, '{_ID_VALUES}', 1) IF contains(text, v)]) > 0)
    GROUP BY run_id"""


def reduced_runs(database: Database, path: FieldPath | None) -> Iterator[tuple[int, Run, int]]:
    """Each distinct reduced run of `work.chosen`, between its key and how many runs it stands for.

    `work.reduced` is left with each run_id's key.
    """
    columns, spans = "outcome", _ANSWERS
    if path is not None and path.label is not None:
        columns, spans = "gaps", _named_steps(database, path)
    elif is_attribute(path):
        columns, spans = "attributes", "SELECT NULL::VARCHAR AS run_id, NULL AS spans"
    database.keep(
        "parts",
        rf"""SELECT *, len([word FOR word IN regexp_extract_all(text, '[\w-]{{8,}}')
            IF regexp_matches(word, '\d')]) > 0 AS has_id
        FROM (
            SELECT run_id, start_ns, end_ns, trace_id, {columns}, spans,
                concat({columns}, spans::VARCHAR) AS text
            FROM (SELECT * EXCLUDE (spans) FROM stored.runs) SEMI JOIN work.chosen USING (run_id)
                LEFT JOIN ({spans}) USING (run_id))""",
    )
    has_ids = database.rows("SELECT 1 FROM work.parts WHERE has_id LIMIT 1")
    id_sources = _ID_SOURCES if has_ids else "SELECT NULL::VARCHAR AS run_id, NULL AS id_sources"
    database.keep(
        "reduced",
        f"""SELECT *, hash(parts) AS key FROM (
            SELECT run_id, {{'{columns}': {columns}, 'spans': spans, 'id_sources': id_sources,
                'trace_id': CASE WHEN contains(text, trace_id) THEN trace_id ELSE '' END,
                'times': CASE WHEN regexp_matches(text, '{MAY_HOLD_TIME}')
                    THEN [start_ns, end_ns] END}} AS parts
            FROM work.parts LEFT JOIN ({id_sources}) USING (run_id))""",
    )
    distinct = "SELECT key, any_value(parts), count(*) FROM work.reduced GROUP BY key ORDER BY key"
    for key, parts, count in database.select(distinct).rows:
        yield key, _run(parts), count


def _named_steps(database: Database, path: FieldPath) -> str:
    labels = database.rows("SELECT DISTINCT step FROM stored.spans WHERE step IS NOT NULL")
    named = [label for (label,) in labels if path.names(label) or path.names(label.split("#")[0])]
    database.keep_table("labels", pa.table({"step": text_array(named)}))
    first = str(path.keys[0]).replace("calls", "output") if path.keys else None
    wanted = [name for name in _STEP_COLUMNS if name == first or first not in _STEP_COLUMNS]
    fields = ", ".join(f"'{name}': {name}" for name in ("step", "kind", "gaps", *wanted))
    return f"""
        SELECT run_id, list({{{fields}, 'error': {FAILURE_SQL}}} ORDER BY seq) AS spans
        FROM stored.spans SEMI JOIN work.labels USING (step) GROUP BY run_id"""


def _run(parts: dict[str, Json]) -> Run:
    start, end = parts["times"] or (None, None)
    return Run(
        trace_id=parts["trace_id"],
        spans=[_span(row) for row in (*(parts["spans"] or ()), *(parts["id_sources"] or ()))],
        start_ns=start,
        end_ns=end,
        outcome=parts.get("outcome"),
        attributes=loads(parts.get("attributes") or "{}"),
        gaps=tuple(loads(parts.get("gaps") or "[]")),
    )


def _span(row: dict[str, Json]) -> Span:
    for name in ("gaps", "attributes", "params"):
        if (text := row.pop(name, None)) is not None:
            row[name] = loads(text)
    if row["kind"] == "llm" and row.get("output") is not None:
        row["reply"] = load_parts(row.pop("output"))
    return Span(name=row.get("step") or "", **row)
