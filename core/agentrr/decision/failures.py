"""Whether a step failed. Every command asks here, in Python or in SQL.

A step failed if its span has an error. A tool or a retrieval also failed if its result says so,
as many do instead of raising. A property test holds the two forms to the same answers.
"""

import re
from functools import lru_cache

from agentrr.model import Span, gaps
from agentrr.text.jsontext import parsed, text_of

_NO_ERROR = r"(?i)|false|null|none|ok|\{\}|\[\]|-?[0-9.]+"  # a number may be a measurement
_ERROR_TEXT = r"^\s*(Error|ERROR):"
_CALLS = ("tool", "retrieval")
# Readers note a pause for approval as a gap. Bundles of the first release hold it as an error.
_PAUSE = (
    r"^[\[(]?(\w+\.)*"
    r"((Graph|Node)?Interrupt|InterruptException|ApprovalRequired|CallDeferred)(\(|: |$)"
)


def is_call(step: Span) -> bool:
    return step.kind in _CALLS


def paused(step: Span) -> bool:
    """Whether the step stopped to wait for approval. It then neither failed nor took effect."""
    return gaps.PAUSED in step.gaps or re.match(_PAUSE, step.error or "") is not None


def failure_of(step: Span) -> str | None:
    """What the failure said, or None if the step worked."""
    if step.error is None and step.output is not None and is_call(step):
        return _reported(step.output)
    return None if step.error is None or paused(step) else step.error


def failed(step: Span) -> bool:
    return failure_of(step) is not None


@lru_cache(maxsize=4096)
def _reported(output: str) -> str | None:
    if re.match(_ERROR_TEXT, output):
        return output
    result = parsed(output) if re.search('"(error|success|ok)"', output) else None
    if not isinstance(result, dict):
        return None
    if not re.fullmatch(_NO_ERROR, error := text_of(result.get("error"))):
        return error
    is_refused = result.get("success") is False or result.get("ok") is False
    return output if is_refused or result.get("status") == "error" else None


# Over a row of the spans table, or of the runs table.
PAUSED_SQL = f"""coalesce(
    contains(gaps, '"{gaps.PAUSED}"') OR regexp_matches(error, '{_PAUSE}'), false)"""
# Over a row of the spans table.
FAILURE_SQL = f"""(CASE
    WHEN error IS NOT NULL THEN CASE WHEN NOT {PAUSED_SQL} THEN error END
    WHEN kind NOT IN {_CALLS} THEN NULL
    WHEN regexp_matches(output, '{_ERROR_TEXT}') THEN output
    WHEN NOT regexp_matches(output, '"(error|success|ok)"') THEN NULL
    WHEN NOT regexp_full_match(output->>'$.error', '{_NO_ERROR}') THEN output->>'$.error'
    WHEN try(json_extract(output, '$.success')) = 'false'
        OR try(json_extract(output, '$.ok')) = 'false' OR (output->>'$.status') = 'error'
        THEN output END)"""
