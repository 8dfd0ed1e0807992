"""What a trace failed to record. The codes are stored in bundles, so they are only added to."""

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
PARTIAL = "partial"

REDACTION_MARK = "__REDACTED__"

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
    PARTIAL: "the export is only a part of what was recorded",
}

CAPTURE_HINT = (
    "To record content, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true "
    "(OpenTelemetry; export the logs too) or TRACELOOP_TRACE_CONTENT=true (OpenLLMetry), or unset "
    "OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS (OpenInference)."
)


def describe(gap: str) -> str:
    return _DESCRIPTIONS.get(gap, gap)
