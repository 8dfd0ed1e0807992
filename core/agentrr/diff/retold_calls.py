"""Parallel calls that a framework retells as text, put into one order.

Some frameworks send no call or result blocks. They print a reply's calls as a list in one message,
and the results as lines of the next, in the order of the calls' random ids. Calls that run side by
side match in any order, however they are told.
"""

from msgspec.structs import replace

from agentrr.diff import vocabulary
from agentrr.model import History, Json, Part
from agentrr.text.jsontext import dumps
from agentrr.text.structure import Prose, parse_string

Parts = tuple[Part, ...]


def in_one_order(a: History, b: History) -> tuple[Parts, Parts]:
    """The parts of two messages. If they retell calls in different orders, b's are put in a's."""
    x, y = a.message.parts, b.message.parts
    if order := _order(a, b):
        prose, at = _retelling(y[-1])[:2]
        values = [[v[i] for i in order] if n == at else v for n, v in enumerate(prose.values)]
        pieces = (dumps(value) + text for value, text in zip(values, prose.texts[1:], strict=True))
        return x, _with_text(y, prose.texts[0] + "".join(pieces))
    order = _order(a.previous, b.previous) if a.previous and b.previous and x and y else None
    if not order or any(parts[-1].type != "text" for parts in (x, y)):
        return x, y
    (head_a, lines_a), (head_b, lines_b) = _results(x[-1]), _results(y[-1])
    if len(lines_b) == len(order):
        return x, _with_text(y, head_b + "\n".join(lines_b[at] for at in order))
    # Nothing says where one result ends and the next begins, so the lines match in any order.
    first, second = head_a + "\n".join(sorted(lines_a)), head_b + "\n".join(sorted(lines_b))
    return _with_text(x, first), _with_text(y, second)


def _order(a: History, b: History) -> list[int] | None:
    """For each of a's calls, the place of b's. None unless both retell calls, in two orders."""
    if any(link.message.role != "assistant" or not link.message.parts for link in (a, b)):
        return None
    first, second = (_retelling(link.message.parts[-1])[2] for link in (a, b))
    if len(first) != len(second):
        return None
    ranks = (sorted(range(len(calls)), key=calls.__getitem__) for calls in (first, second))
    order = [place for _, place in sorted(zip(*ranks, strict=True))]
    return None if order == sorted(order) else order


def _retelling(part: Part) -> tuple[Prose, int, list[str]]:
    """A text's structure, which of its values lists calls, and each call less its id."""
    found = parse_string(part.content or "") if part.type == "text" else None
    prose = found if isinstance(found, Prose) else Prose(("", ""), (found,))
    for at, value in enumerate(prose.values):
        if isinstance(value, list) and (calls := [_call(item) for item in value]) and all(calls):
            return prose, at, calls
    return prose, 0, []


def _call(item: Json) -> str:
    call = item.get("function", item) if isinstance(item, dict) and "id" in item else None
    if not isinstance(call, dict) or "name" not in call:
        return ""
    arguments = call.get("arguments", call.get("args"))
    return "" if arguments is None else dumps([call["name"], arguments])


def _results(part: Part) -> tuple[str, list[str]]:
    heading, _, rest = (text := part.content or "").partition("\n")
    if heading == vocabulary.REACT_OBSERVATION:
        return heading + "\n", rest.split("\n")
    return "", text.split("\n")


def _with_text(parts: Parts, text: str) -> Parts:
    return *parts[:-1], replace(parts[-1], content=text)
