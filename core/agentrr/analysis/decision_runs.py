"""Fetch just enough of each chosen run for `agentrr.decision` to read its decision.

Loading every run of a store would take minutes. SQL cuts each down to the parts that the rule
reads, and runs that are equal in those parts are read once.
"""

from collections.abc import Iterator

import pyarrow as pa

from agentrr.bundle.to_tables import text_array
from agentrr.decision.failures import FAILURE_SQL, PAUSED_SQL
from agentrr.decision.identity import EMAIL, LABELLED_ID, MAY_NAME_CASE
from agentrr.decision.read import JOINED_SPAN_ID, is_attribute
from agentrr.decision.writes import READ_ONLY_HINT, ToolEffects
from agentrr.diff.noise import ID_KEYS, MAY_HOLD_ID, MAY_HOLD_TIME
from agentrr.diff.options import CompareOptions
from agentrr.diff.vocabulary import ID_WORDS, PERSON_WORDS
from agentrr.model import Json, Message, Part, Run, Span, extend, gaps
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


# The calls that do not only read. A result is needed only for the id of what a write made.
_ACTIONS = f"""
    SELECT run_id, list({{'kind': kind, 'step': step, 'tool': coalesce(tool, name), 'gaps': gaps,
        'input': input, 'input_digest': input_digest,
        'output': CASE WHEN writes AND seq < last THEN output END}} ORDER BY seq) AS actions
    FROM (
        SELECT *, max(seq) OVER (PARTITION BY run_id) AS last
        FROM stored.spans JOIN work.acting ON title = coalesce(tool, name)
        WHERE kind = 'tool' AND step IS NOT NULL AND {FAILURE_SQL} IS NULL AND NOT {PAUSED_SQL})
    GROUP BY run_id"""

# Where `case_ids` looks. Of prompts and arguments, only the pieces that may hold an id.
_OPENINGS = f"""
    SELECT run_id, list_prepend(
        arg_min(array_to_string(regexp_extract_all(content, '{EMAIL}|{LABELLED_ID}'), ', '), pos)
            FILTER (role = 'system'),
        list(content ORDER BY pos)
            FILTER (role = 'user' AND regexp_matches(content, '{MAY_NAME_CASE}'))
    ) AS opening
    FROM messages SEMI JOIN (FROM work.parts WHERE names_case) USING (run_id)
        LEFT JOIN (SELECT run_id, min(pos) AS first_result FROM stored.messages
            WHERE role = 'tool' GROUP BY run_id) USING (run_id)
    WHERE role IN ('system', 'user') AND pos < coalesce(first_result, pos + 1) GROUP BY run_id"""
_USED_IDS = f"""
    SELECT run_id, list_sort(list(DISTINCT {{'kind': kind, 'tool': coalesce(tool, name),
        'input': array_to_string([piece FOR piece IN regexp_split_to_array(input, '[,:]')
            IF regexp_matches(piece, '{MAY_NAME_CASE}')], ',')}})) AS used_ids
    FROM stored.spans SEMI JOIN (FROM work.parts WHERE names_case) USING (run_id)
    WHERE kind = 'tool' AND regexp_matches(input, '{MAY_NAME_CASE}') GROUP BY run_id"""
_NAMES_CASE = rf"{MAY_NAME_CASE}|(?i:(?:{'|'.join(sorted(ID_WORDS | PERSON_WORDS))})\W*:)"


def stored_effects(database: Database, options: CompareOptions) -> ToolEffects:
    hinted = f"SELECT DISTINCT tools FROM stored.spans WHERE contains(tools, '{READ_ONLY_HINT}')"
    return ToolEffects(options.tools, (tools for (tools,) in database.rows(hinted)))


def reduced_runs(
    database: Database, path: FieldPath | None, effects: ToolEffects
) -> Iterator[tuple[int, Run, int]]:
    """Each distinct reduced run of `work.chosen`, between its key and how many runs it stands for.

    `work.reduced` is left with each run_id's key.
    """
    column, spans, actions = "outcome", _ANSWERS, _nothing("actions")
    if path is None:
        names = "SELECT DISTINCT coalesce(tool, name) FROM stored.spans WHERE kind = 'tool'"
        acting = [name for (name,) in database.rows(names) if not effects.reads(name)]
        if any(writes := list(map(effects.writes, acting))):  # or else no call bears on a decision
            database.keep_table("acting", pa.table({"title": text_array(acting), "writes": writes}))
            actions = _ACTIONS
    elif path.label is not None:
        column, spans = "gaps", _named_steps(database, path)
    elif is_attribute(path):
        column, spans = "attributes", _nothing("spans")
    # An answer that lacks the id field equals one in which that field is left out.
    database.keep(
        "parts",
        rf"""SELECT *, {path is None} AND (regexp_matches(text, '{_NAMES_CASE}')
                OR contains(value, '{{') AND bool_or(regexp_matches(value, '{_NAMES_CASE}')) OVER ()
            ) AS names_case,
            regexp_matches(text, '{MAY_HOLD_ID}') AS has_id
        FROM (
            SELECT run_id, start_ns, end_ns, trace_id, input, gaps AS run_gaps, tool_calls,
                {column} AS value, spans, actions,
                concat({column}, spans::VARCHAR, [a.input FOR a IN actions]::VARCHAR) AS text
            FROM (SELECT * EXCLUDE (spans) FROM stored.runs) SEMI JOIN work.chosen USING (run_id)
                LEFT JOIN ({spans}) USING (run_id) LEFT JOIN ({actions}) USING (run_id))""",
    )
    [(has_ids, names_case)] = database.rows(
        "SELECT bool_or(has_id), bool_or(names_case) FROM work.parts"
    )
    database.keep(
        "reduced",
        f"""SELECT *, hash(parts) AS key FROM (
            SELECT run_id, {{'{column}': value, 'spans': spans, 'actions': actions,
                'run_gaps': run_gaps, 'has_calls': tool_calls > 0, 'id_sources': id_sources,
                'input': CASE WHEN names_case THEN input END, 'opening': opening,
                'used_ids': used_ids,
                'trace_id': CASE WHEN contains(text, trace_id) THEN trace_id ELSE '' END,
                'times': CASE WHEN regexp_matches(text, '{MAY_HOLD_TIME}')
                    THEN [start_ns, end_ns] END}} AS parts
            FROM work.parts
                LEFT JOIN ({_ID_SOURCES if has_ids else _nothing("id_sources")}) USING (run_id)
                LEFT JOIN ({_OPENINGS if names_case else _nothing("opening")}) USING (run_id)
                LEFT JOIN ({_USED_IDS if names_case else _nothing("used_ids")}) USING (run_id))""",
    )
    distinct = "SELECT key, any_value(parts), count(*) FROM work.reduced GROUP BY key ORDER BY key"
    for key, parts, count in database.select(distinct).rows:
        yield key, _run(parts), count


def _nothing(column: str) -> str:
    return f"SELECT NULL::VARCHAR AS run_id, NULL::STRUCT(input VARCHAR)[] AS {column}"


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
    spans = [
        _span(row)
        for name in ("spans", "actions", "id_sources", "used_ids")
        for row in parts[name] or ()
    ]
    if parts["opening"]:
        prompt, *said = parts["opening"]
        texts = [("system", prompt), *(("user", text) for text in said)]
        messages = (Message(role, (Part("text", text),)) for role, text in texts if text)
        spans.append(Span(name="", history=extend(None, messages)))
    run_gaps = tuple(loads(parts["run_gaps"]))
    if parts["has_calls"] and "outcome" in parts:  # so the calls that are not here only read
        run_gaps = tuple(gap for gap in run_gaps if gap != gaps.NO_OUTPUT)
    return Run(
        trace_id=parts["trace_id"],
        spans=spans,
        start_ns=start,
        end_ns=end,
        input=parts["input"],
        outcome=parts.get("outcome"),
        attributes=loads(parts.get("attributes") or "{}"),
        gaps=run_gaps,
    )


def _span(row: dict[str, Json]) -> Span:
    for name in ("gaps", "attributes", "params"):
        if (text := row.pop(name, None)) is not None:
            row[name] = loads(text)
    if row["kind"] == "llm" and row.get("output") is not None:
        row["reply"] = load_parts(row.pop("output"))
    return Span(name=row.get("step") or "", **row)
