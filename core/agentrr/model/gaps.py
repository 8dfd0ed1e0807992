"""What a trace failed to record. The codes are stored in bundles, so they are only added to."""

from collections.abc import Collection

NO_INPUT = "no_input"
NO_OUTPUT = "no_output"
CUT_INPUT = "cut_input"
CUT_OUTPUT = "cut_output"
REDACTED = "redacted"
DROPPED = "dropped_attributes"
MISSING_PARENT = "missing_parent"
PARENT_CYCLE = "parent_cycle"
DUPLICATE_ID = "duplicate_id"
MISSING_SPAN = "missing_span"
UNANSWERED_CALL = "unanswered_call"
PAUSED = "paused"
NO_OUTCOME = "no_outcome"
NO_STEPS = "no_steps"
UNREAD = "unread"
PARTIAL = "partial"

OF_THE_SOURCE = (UNREAD, PARTIAL)  # a run has these though none of its spans does

# Attributes of a run.
UNREAD_FIELDS = "agentrr.unread"  # each field's name, with a digest of what it holds
MARKERS = "agentrr.markers"  # another tool's, in whose place the run has REDACTION_MARK

REDACTION_MARK = "__REDACTED__"

_NAMED = 5
_DESCRIPTIONS = {
    NO_INPUT: "input not recorded",
    NO_OUTPUT: "output not recorded",
    CUT_INPUT: "input cut short",
    CUT_OUTPUT: "output cut short",
    REDACTED: "content redacted",
    DROPPED: "attributes or events dropped by the exporter",
    MISSING_PARENT: "parent span missing",
    PARENT_CYCLE: "span is its own ancestor",
    DUPLICATE_ID: "different spans share one id",
    MISSING_SPAN: "log records whose span is missing",
    UNANSWERED_CALL: "tool call with no recorded result",
    PAUSED: "paused for approval or input, so no result yet",
    NO_OUTCOME: "final answer not recorded",
    NO_STEPS: "no model or tool call recognised",
    UNREAD: "content not read",
    PARTIAL: "the export is only a part of what was recorded",
}

CAPTURE_HINT = (
    "To record content, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true "
    "(OpenTelemetry; export the logs too) or TRACELOOP_TRACE_CONTENT=true (OpenLLMetry), or unset "
    "OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS (OpenInference)."
)


def describe(gap: str, fields: Collection[str] = ()) -> str:
    """`fields` are those that were not read."""
    text = _DESCRIPTIONS.get(gap, gap)
    return f"{text}: {list_fields(fields)}" if gap == UNREAD and fields else text


def list_fields(fields: Collection[str]) -> str:
    more = len(fields) - _NAMED
    return ", ".join(list(fields)[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")
