"""The two narrow tables that most patterns read, so that each payload is scanned once."""

from agentrr.analysis.calls import INPUT_LOST, OUTPUT_LOST, calls_select
from agentrr.diff.noise import MAY_HOLD_NOISE
from agentrr.diff.vocabulary import NOTHING_FOUND
from agentrr.query.database import Database
from agentrr.query.views import literal


def broken_json(text: str) -> str:
    """SQL for text that opens as JSON does and is neither JSON nor lines of it."""
    return rf"""(regexp_matches({text}, '^\s*(\[\s*)?\{{\s*"') AND NOT json_valid({text})
        AND NOT json_valid(split_part(ltrim({text}), chr(10), 1)))"""


# json_structure does not tell "" or {} from their filled forms, so they become null first.
_EMPTY_AS_NULL = r"""CASE WHEN contains(output, '""') OR contains(output, '{}')
    THEN regexp_replace(output, '":\s*(""|\{\})', '":null', 'g') ELSE output END"""
# Only the keys matter, so a string with a quotation mark in it keeps one of its characters.
_PYTHON_STRING = """'([^'"]*)'|"([^"]*)"|'[^']*?([^'"])[^']*'"""
_PYTHON_AS_JSON = rf"""regexp_replace(
    regexp_replace(
        regexp_replace(regexp_replace(output, '\\.', '_', 'g'),
            {literal(_PYTHON_STRING)}, '"\1\2\3"', 'g'),
        '\bNone\b|""|\{{\}}', 'null', 'g'),
    '\b(True|False)\b', 'true', 'g')"""
# A whole repr may hold what JSON lacks, such as a tuple or a date. It is then not judged.
_PYTHON_DICT = r"""(?s)\s*(\[\s*)?\{\s*('|\d+:|"[^"]*'[^"]*":).*[\]}]\s*"""
_SHAPE = rf"""CASE
    WHEN output IS NULL OR failure IS NOT NULL OR {OUTPUT_LOST} THEN NULL
    WHEN strlen(output) < 200 AND regexp_full_match(output, '\s*(""|null|None)?\s*') THEN 'blank'
    WHEN strlen(output) < 200 AND regexp_full_match(output, '\s*[\[{{]\s*[\]}}]\s*')
        THEN 'no_items'
    WHEN strlen(output) < 200 AND regexp_full_match(output, '{NOTHING_FOUND}') THEN 'nothing'
    ELSE coalesce(
        CASE WHEN regexp_matches(output, '^\s*[\[{{]') THEN
            coalesce(try(json_structure({_EMPTY_AS_NULL})), try(json_structure({_PYTHON_AS_JSON})))
        END::VARCHAR,
        CASE WHEN regexp_full_match(output, {literal(_PYTHON_DICT)}) THEN NULL
            WHEN {broken_json("output")} THEN 'broken'
            WHEN regexp_matches(output, '(?i)^\s*<(!doctype html|html)') THEN 'html'
            ELSE 'text' END)
    END"""
_COLUMNS = f"""
    CASE WHEN failure IS NOT NULL THEN input END AS failed_input,
    coalesce(NOT {INPUT_LOST} AND {broken_json("input")}, false) AS broken_arguments,
    regexp_matches(input, '{MAY_HOLD_NOISE}') AS noisy_arguments,
    {_SHAPE} AS shape"""
_CALLS = rf"""
    SELECT * REPLACE (
        -- Objects keyed by ids would otherwise give each result a shape of its own.
        CASE WHEN strlen(shape) > 200 THEN regexp_replace(shape, '\d{{3,}}', '0', 'g')
            ELSE shape END AS shape)
    FROM ({calls_select(more_columns=_COLUMNS)})"""

_MODELS = """
    SELECT run_id, model, response_model, params, min(seq) AS seq, arg_min(step, seq) AS step,
        count(*) AS calls
    FROM stored.spans SEMI JOIN work.known USING (run_id)
    WHERE kind = 'llm' AND step IS NOT NULL GROUP BY ALL"""


def keep_steps(database: Database) -> None:
    """`work.calls` has a row a tool call, and `work.models` a row a run and model setting."""
    database.keep("calls", _CALLS)
    database.keep("models", _MODELS)
