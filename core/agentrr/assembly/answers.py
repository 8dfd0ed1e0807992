"""Find the tool calls that only deliver an answer, as a structured-output tool does.

Such a tool has whatever name the program gave its schema, and nothing runs it, so it looks like a
real call whose result was lost. Replay lets an answer through without a mock, so a call counts as
one only on evidence: the program returned the call's arguments, or the framework said so.
"""

import re
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from agentrr.assembly.calls import ToolCall
from agentrr.assembly.tree import Tree
from agentrr.model import Json, Span
from agentrr.text.jsontext import parsed
from agentrr.text.words import name_words

# What frameworks give as the result of a call that only delivered the answer.
is_receipt = re.compile(
    r"Returning structured response: |Final result processed\."
    r"|Successfully validated \S+ structured output"
).match
# The last word of a field that holds the answer, among the other fields of a program's state.
_ANSWER_FIELDS = {"response", "answer", "output"}
_VALIDATED = {"structured", "parsed"}  # such a field is never a tool's result, and may add defaults
_EMPTY: tuple[Json, ...] = (None, "", [], {})


def mark_answers(calls: Sequence[ToolCall], spans: Sequence[Span], tree: Tree) -> None:
    """Set `final` on each such call, in its reply."""
    for span in spans:
        if span.kind == "outcome" and span.tool is not None:  # a reader knew it by its result
            asked = (call for call in reversed(calls) if _is_recorded_by(call, span))
            if (call := next(asked, None)) is not None:
                call.spans.append(span)
                _mark(call)
    if lacking := [call for call in calls if not call.spans and not call.part.final]:
        ran = {call.part.name for call in calls if call.spans}
        stated = [span.output for span in spans if span.kind == "outcome" and span.output]
        read = cache(parsed)
        for call in lacking:
            outputs = _outputs_round(call.asker, tree) or stated[-1:]
            if call.part.name not in ran and any(_is_returned(call, read(o)) for o in outputs):
                _mark(call)


def answer_in(output: str, answer: str) -> bool:
    """Whether a program's output is a state with this answer in a field that is meant for one."""
    state, value = parsed(output), parsed(answer)
    return any(_holds(words, field, value) for words, field in _fields(state))


def _fields(state: Json) -> list[tuple[Sequence[str], Json]]:
    items = state.items() if isinstance(state, dict) else ()
    return [(name_words(key), field) for key, field in items if isinstance(field, dict)]


def _holds(words: Sequence[str], field: dict[str, Json], answer: Json) -> bool:
    if isinstance(answer, dict) and not _VALIDATED.isdisjoint(words):
        return _is_same({key: field.get(key) for key in answer}, answer)
    return not _ANSWER_FIELDS.isdisjoint(words[-1:]) and _is_same(field, answer)


def _is_recorded_by(call: ToolCall, span: Span) -> bool:
    is_earlier = (call.asker.start_ns or 0) <= (span.start_ns or 0)
    is_same = call.part.name == span.tool and span.call_id in (None, call.part.id)
    return is_same and is_earlier and not call.spans


def _outputs_round(step: Span, tree: Tree) -> list[str]:
    outputs, above = [], tree.parent.get(step)
    while above is not None:
        outputs += [above.output] if above.output else []
        above = tree.parent.get(above)
    return outputs


def _is_returned(call: ToolCall, output: Json) -> bool:
    """A call with a result may be a real one that echoes, so it needs the stronger evidence."""
    if not isinstance(output, dict):
        return False
    arguments, fields = parsed(call.part.content), _fields(output)
    if call.result is not None:
        fields = [(words, field) for words, field in fields if not _VALIDATED.isdisjoint(words)]
    elif _is_same(output, arguments):
        return True
    return any(_holds(words, field, arguments) for words, field in fields)


def _is_same(returned: Json, answer: Json) -> bool:
    """Validation may add empty fields. Any other, such as a status, makes it a tool's result."""
    if not isinstance(returned, dict) or not isinstance(answer, dict) or not answer:
        return False
    return answer == {k: v for k, v in returned.items() if k in answer or v not in _EMPTY}


def _mark(call: ToolCall) -> None:
    reply = call.asker.reply or ()
    call.part = replace(call.part, final=True)
    call.asker.reply = (*reply[: call.index], call.part, *reply[call.index + 1 :])
