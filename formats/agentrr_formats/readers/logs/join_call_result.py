"""Many logs write a call and its result as two records. Make one step of them."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from agentrr_formats.parsing.json_values import as_str
from agentrr_formats.readers.logs.entries import Step

_CALLS = ("llm", "tool", "retrieval")
_LOOK_BACK = 256


class _OpenCall(NamedTuple):
    batch: int  # calls that were begun one after another are answered in that order
    event: str | None
    step: Step


def join_calls_and_results(steps: Iterable[tuple[str | None, Step]]) -> list[Step]:
    """Each step comes with the name of its record's event."""
    joined: list[Step] = []
    waiting: deque[_OpenCall] = deque(maxlen=_LOOK_BACK)
    batch = 0
    for event, step in steps:
        if step["kind"] in _CALLS and step.get("input_hash") is None:
            is_done = any(step.get(key) is not None for key in ("output", "error", "output_hash"))
            # A null is a tool's result, or an empty column of a record that only begins a call.
            may_answer = is_done or ("output" in step and step.get("input") is None)
            fitting = [
                at
                for at, call in enumerate(waiting if may_answer else ())
                if _answers(step, call.step, event == call.event)
                and (is_done or event != call.event)
            ]
            batch += is_done or bool(fitting)
            if fitting:
                at = max(fitting, key=lambda each: waiting[each].batch)
                _complete(waiting[at].step, step)
                del waiting[at]
                continue
            if not is_done:
                waiting.append(_OpenCall(batch, event, step))
        joined.append(step)
    return joined


def _answers(result: Step, call: Step, same_event: bool) -> bool:
    if result["kind"] != call["kind"]:
        return False
    if as_str(result.get("call_id")) and as_str(call.get("call_id")):
        return as_str(result["call_id"]) == as_str(call["call_id"])
    if same_event and result.get("input") is not None:
        return False  # a whole call of its own, such as a second refund
    return all(
        result.get(key) is None or call.get(key) is None or result[key] == call[key]
        for key in ("name", "input", "agent")
    )


def _complete(call: Step, result: Step) -> None:
    call.pop("output", None)
    call |= {key: value for key, value in result.items() if call.get(key) is None}
    call["end"] = result.get("end") or result.get("time")
    call["attributes"] = result["attributes"] | call["attributes"]
