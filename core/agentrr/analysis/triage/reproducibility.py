"""What keeps a run from being reproduced. None of it is a failure."""

from agentrr.decision.failures import PAUSED_SQL
from agentrr.diff.vocabulary import PINNED_MODEL
from agentrr.model import gaps
from agentrr.query.views import literal

_LOST = {
    "lost_spans": (gaps.MISSING_PARENT, gaps.MISSING_SPAN, gaps.UNANSWERED_CALL, gaps.NO_STEPS),
    "lost_content": (
        *(gaps.NO_INPUT, gaps.NO_OUTPUT, gaps.CUT_INPUT, gaps.CUT_OUTPUT),
        *(gaps.REDACTED, gaps.DROPPED, gaps.NO_OUTCOME),
    ),
}


def is_pinned(model: str) -> str:
    """SQL for whether a model's name stands for one version."""
    return f"(regexp_matches({model}, '{PINNED_MODEL}') AND NOT contains({model}, 'latest'))"


SETTINGS = f"""
    WITH settings AS (
        SELECT *, try_cast(params->>'temperature' AS DOUBLE) AS temperature
        FROM (SELECT DISTINCT model, params FROM work.models)
    ), problems AS (
        SELECT model, params, unnest([
            CASE WHEN temperature > 0 THEN ['temperature', 'temperature ' || round(temperature, 3)]
                WHEN temperature IS NULL THEN ['temperature', 'no temperature recorded'] END,
            CASE WHEN (params->>'seed') IS NULL THEN ['no_seed', 'no seed recorded'] END,
            CASE WHEN NOT {is_pinned("model")}
                THEN ['unpinned_model', 'requested by a name with no date or revision'] END
        ]) AS problem FROM settings
    )
    SELECT run_id, seq, step, calls, problem[1] AS pattern,
        coalesce(m.model, response_model) AS subject, problem[2] AS detail
    FROM work.models m JOIN problems f
        ON m.model IS NOT DISTINCT FROM f.model AND m.params IS NOT DISTINCT FROM f.params
    WHERE problem IS NOT NULL"""

_CODES = ", ".join(
    f"('{pattern}', '\"{code}\"', {literal(gaps.describe(code))})"
    for pattern, codes in _LOST.items()
    for code in codes
)
GAPS = f"""
    SELECT run_id, pattern, detail
    FROM (FROM work.chosen WHERE gaps <> '[]')
    JOIN (VALUES {_CODES}) AS codes(pattern, code, detail) ON contains(gaps, code)
    WHERE NOT ({PAUSED_SQL} AND code = '"{gaps.NO_OUTCOME}"')"""
