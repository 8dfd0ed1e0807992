"""Many logs write a call and its result as two records. Make one step of them."""

from collections.abc import Iterable

from agentrr_formats.logs.entries import Step
from agentrr_formats.messages import word

_CALLS = ("llm", "tool", "retrieval")
_LOOK_BACK = 256


def join_halves(steps: Iterable[Step]) -> list[Step]:
    joined: list[Step] = []
    waiting: list[tuple[int, Step]] = []
    batch = 0  # calls that were begun one after another are answered in that order
    for step in steps:
        is_call = step["kind"] in _CALLS
        if is_call and not _has_result(step) and step.get("input_hash") is None:
            waiting.append((batch, step))
        elif is_call:
            batch += 1
            del waiting[:-_LOOK_BACK]
            fitting = [at for at, (_, call) in enumerate(waiting) if _answers(step, call)]
            if fitting:
                call = waiting.pop(max(fitting, key=lambda at: waiting[at][0]))[1]
                call["end"] = step.get("end") or step.get("time")
                call["attributes"] = step["attributes"] | call["attributes"]
                call |= {key: value for key, value in step.items() if call.get(key) is None}
                continue
        joined.append(step)
    return joined


def _has_result(step: Step) -> bool:
    has_output = "output" in step and (step["kind"] != "llm" or step["output"] is not None)
    return has_output or bool(step.get("error") or step.get("output_hash"))


def _answers(result: Step, call: Step) -> bool:
    if result["kind"] != call["kind"] or result.get("input_hash") is not None:
        return False
    if word(result.get("call_id")) and word(call.get("call_id")):
        return word(result["call_id"]) == word(call["call_id"])
    return all(
        result.get(key) is None or call.get(key) is None or result[key] == call[key]
        for key in ("name", "input", "agent")
    )
