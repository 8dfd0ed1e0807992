"""The two narrow tables that most patterns read, so that each payload is scanned once."""

from agentrr.decision.failures import FAILURE_SQL
from agentrr.diff.noise import MAY_HOLD_NOISE
from agentrr.diff.vocabulary import NOTHING_FOUND
from agentrr.model import gaps
from agentrr.query.database import Database


def has_gap(*codes: str) -> str:
    """SQL for whether a row's `gaps` has any of the codes."""
    return f"""coalesce(regexp_matches(gaps, '"({"|".join(codes)})"'), false)"""


def broken_json(text: str) -> str:
    """SQL for text that opens as JSON does and is neither JSON nor lines of it."""
    return rf"""(regexp_matches({text}, '^\s*(\[\s*)?\{{\s*"') AND NOT json_valid({text})
        AND NOT json_valid(split_part(ltrim({text}), chr(10), 1)))"""


OUTPUT_LOST = has_gap(gaps.CUT_OUTPUT, gaps.REDACTED, gaps.NO_OUTPUT)
INPUT_LOST = has_gap(gaps.CUT_INPUT, gaps.REDACTED, gaps.NO_INPUT)

# json_structure does not tell "" or {} from their filled forms, so they become null first.
_EMPTY_AS_NULL = r"""CASE WHEN contains(output, '""') OR contains(output, '{}')
    THEN regexp_replace(output, '":\s*(""|\{\})', '":null', 'g') ELSE output END"""
_PYTHON_AS_JSON = r"""regexp_replace(
    regexp_replace(replace(output, '''', '"'), '\bNone\b|""|\{\}', 'null', 'g'),
    '\b(True|False)\b', 'true', 'g')"""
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
        CASE WHEN {broken_json("output")} THEN 'broken'
            WHEN regexp_matches(output, '(?i)^\s*<(!doctype html|html)') THEN 'html'
            ELSE 'text' END)
    END"""
# A bare "exit code 1" leaves the reason to the output.
_WITH_OUTPUT = "CASE WHEN strlen(error) < 20 THEN concat(chr(10), left(output, 2000)) ELSE '' END"

# Every stored run is read: what is usual for a tool does not depend on the runs asked about.
_CALLS = rf"""
    SELECT * REPLACE (
        -- Objects keyed by ids would otherwise give each result a shape of its own.
        CASE WHEN strlen(shape) > 200 THEN regexp_replace(shape, '\d{{3,}}', '0', 'g')
            ELSE shape END AS shape)
    FROM (
        SELECT run_id, seq, step, kind, coalesce(tool, name) AS tool, agent, caller, failure,
            CASE WHEN failure IS NOT NULL THEN input END AS failed_input,
            CASE WHEN coalesce(input, input_digest) IS NOT NULL AND NOT {INPUT_LOST}
                THEN hash(coalesce(try(json_normalize(input)), input, input_digest))
            END AS arguments,
            coalesce(NOT {INPUT_LOST} AND {broken_json("input")}, false) AS broken_arguments,
            regexp_matches(input, '{MAY_HOLD_NOISE}') AS noisy_arguments,
            {_SHAPE} AS shape
        FROM (
            SELECT *, coalesce(error || {_WITH_OUTPUT}, {FAILURE_SQL}) AS failure FROM stored.spans
            WHERE kind IN ('tool', 'retrieval') AND step IS NOT NULL
        ) SEMI JOIN work.known USING (run_id)
    )"""

_MODELS = """
    SELECT run_id, model, response_model, params, min(seq) AS seq, arg_min(step, seq) AS step,
        count(*) AS calls
    FROM stored.spans SEMI JOIN work.known USING (run_id)
    WHERE kind = 'llm' AND step IS NOT NULL GROUP BY ALL"""


def keep_calls(database: Database) -> None:
    """`work.calls` has a row a tool call, and `work.models` a row a run and model setting."""
    database.keep("calls", _CALLS)
    database.keep("models", _MODELS)
