"""The words for the way in which two steps differ."""

from agentrr.compare.differences import Difference, Reason
from agentrr.decision.failures import failed, failure_of

_WORDS = {
    Reason.INPUT: "another input",
    Reason.PARTICULARS: "another case: other particulars",
    Reason.OUTCOME: "another outcome",
    Reason.OUTCOME_ALONE: "the same recorded steps, another outcome",
    Reason.USER_MESSAGE: "another user message",
    Reason.PROMPT: "another system prompt",
    Reason.TOOL_DEFINITIONS: "other tool definitions",
    Reason.PARAMS: "other parameters",
    Reason.MODEL: "another model",
    Reason.OBSERVATION: "another observation",
    Reason.HISTORY: "the application changed the history",
    Reason.REQUEST_HASH: "another request; only its hash was recorded",
    Reason.ANSWER: "another answer",
    Reason.ACTION_IN_TEXT: "another action",
    Reason.NO_CALL: "a turn with no tool call",
    Reason.EXTRA_CALLS: "calls {tools}",
    Reason.OTHER_CALLS: "other tool calls ({tools})",
    Reason.CALL_ARGUMENTS: "other arguments to {tools}",
    Reason.CALLS_MOVED: "the same calls, at another turn",
    Reason.CALLS_RESPELLED: "the same calls, put differently",
    Reason.FIGURES: "other wording, with other figures or a negation",
    Reason.WORDING: "wording only",
    Reason.WORDING_SAME_CALL: "wording only; same tool call",
    Reason.WORDING_SAME_CALLS: "wording only; same tool calls",
    Reason.WORDING_IN_ARGUMENT: "wording only, in an argument",
    Reason.WORDING_PASSED_ON: "other wording, which was passed on",
    Reason.ARGUMENTS: "other arguments",
    Reason.RESULT: "another result",
    Reason.RESULT_SAME_ARGUMENTS: "same arguments, another result",
    Reason.CASE_DATA: "each case's own data",
    Reason.QUERY: "another query",
    Reason.RESULT_SAME_QUERY: "same query, another result",
    Reason.STATE_BEFORE: "another state before it",
    Reason.STATE: "another state",
    Reason.GUARDRAIL_INPUT: "something else to check",
    Reason.GUARDRAIL_VERDICT: "another verdict",
    Reason.ERROR: "another error",
    Reason.FAILED: "{failed} in {run} only",
    Reason.FAILED_THEN_WORKED: "{failed} in {run}, then worked on a retry",
    Reason.FAILED_MORE_OFTEN: "{failed} in both, and more often in {run}",
    Reason.EXTRA_STEP: "only in {run}",
    Reason.GOES_ON: "only {run} goes on",
    Reason.ORDER: "in another order",
    Reason.RACE: "ran side by side, in another order",
}
_REQUESTS = {None: "", "same": "same request, ", "similar": "much the same request, "}
_MOST_TOOLS = 3


def reason_text(difference: Difference) -> str:
    reason, step = difference.reason, difference.pair.step if difference.pair else None
    text = _REQUESTS[difference.request] + _WORDS[reason].format(
        tools=", ".join(difference.tools[:_MOST_TOOLS]),
        run=difference.only_in or difference.failed_in,
        failed="rejected" if step and step.kind in ("state", "guardrail") else "failed",
    )
    if reason is Reason.EXTRA_STEP and step and step.kind != "llm" and failed(step):
        return f"{text}; error: {failure_of(step)}"
    if difference.only_in and reason not in (Reason.EXTRA_STEP, Reason.GOES_ON):
        return f"only in {difference.only_in}: {text}"
    return text
