"""Model output that is invalid or cut off, and the model version behind an alias."""

from agentrr.analysis.calls import OUTPUT_LOST, has_gap
from agentrr.analysis.triage.calls import broken_json
from agentrr.analysis.triage.reproducibility import is_pinned
from agentrr.model import gaps

_BROKEN_ARGUMENTS = "'wrote tool arguments that are not valid JSON'"
_PARTS = """'[{"type": "VARCHAR", "content": "VARCHAR"}]'"""
_WANTS_JSON = """coalesce(
    params->>'$.response_format.type', params->>'$.response_format', params->>'$.text.format.type',
    '') LIKE 'json%'"""

# Most replies only ask for tools. Their arguments are checked on the tools' steps, at less cost.
REPLIES = rf"""
    WITH replies AS (
        SELECT run_id, seq, step, coalesce(model, response_model) AS subject, finish_reason, params,
            CASE WHEN NOT {OUTPUT_LOST} THEN try(from_json(output, {_PARTS})) END AS parts
        FROM stored.spans SEMI JOIN work.chosen USING (run_id)
        WHERE kind = 'llm' AND step IS NOT NULL AND error IS NULL AND (
            finish_reason IN ('length', 'content_filter') OR {has_gap(gaps.UNANSWERED_CALL)}
            OR NOT contains(output, '"type":"tool_call"') OR contains(output, '"final":true'))
    ), read AS (
        SELECT *, [p.content FOR p IN parts IF p.type = 'tool_call'] AS calls,
            trim(array_to_string([p.content FOR p IN parts IF p.type = 'text'], ''), E' \n') AS text
        FROM replies
    ), checked AS (
        SELECT run_id, seq, step, subject, CASE
            WHEN finish_reason = 'length' THEN ['cut_off_output', 'stopped at the token limit']
            WHEN finish_reason = 'content_filter'
                THEN ['guardrail', 'refused, or was stopped by the provider''s filter']
            WHEN len([c FOR c IN calls IF {broken_json("c")}]) > 0
                THEN ['invalid_output', {_BROKEN_ARGUMENTS}]
            WHEN len(calls) > 0 THEN NULL
            WHEN finish_reason = 'stop' AND coalesce(text, '') = ''
                AND len([p FOR p IN parts IF p.type <> 'text']) = 0
                THEN ['invalid_output', 'gave an empty reply']
            WHEN text <> '' AND NOT json_valid(text) AND ({_WANTS_JSON} OR {broken_json("text")})
                THEN ['invalid_output', 'gave an answer that is not valid JSON']
            END AS problem
        FROM read
    )
    SELECT run_id, seq, step, problem[1] AS pattern, subject, problem[2] AS detail
    FROM checked WHERE problem IS NOT NULL
    UNION
    SELECT s.run_id, coalesce(asker.seq, s.seq), coalesce(asker.step, s.step), 'invalid_output',
        coalesce(model, response_model), {_BROKEN_ARGUMENTS}
    FROM (FROM work.calls WHERE broken_arguments AND kind = 'tool') s
    LEFT JOIN stored.spans asker ON asker.run_id = s.run_id AND asker.pos = s.caller
    WHERE finish_reason IS DISTINCT FROM 'length'"""

# A response that merely echoes the alias does not say which version answered.
VERSIONS = f"""
    WITH answers AS (
        FROM work.models WHERE response_model <> model
            OR (response_model = model AND {is_pinned("model")})
    ), commonest AS (
        SELECT model, response_model AS most_common
        FROM answers JOIN work.known USING (run_id) GROUP BY model, response_model
        QUALIFY row_number() OVER (PARTITION BY model
            ORDER BY count(DISTINCT run_id) DESC, min(start_ns), response_model) = 1
    )
    SELECT run_id, seq, step, calls, 'model_changed' AS pattern, model AS subject,
        'answered by ' || response_model || ', not the usual ' || most_common AS detail
    FROM answers JOIN commonest USING (model) WHERE response_model <> most_common"""
