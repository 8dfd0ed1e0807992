"""Compare what two model calls asked for besides their messages, and who answered."""

from collections.abc import Iterator

from agentrr.compare.differences import Cause
from agentrr.diff.fields import ONE_SIDED, Change, Differ
from agentrr.diff.ignores import Place
from agentrr.model import gaps
from agentrr.model.run import Json, Span
from agentrr.text.jsontext import loads

_VERSION = ("model", "response_model", "fingerprint", "region")


def same_recorder(a: Span, b: Span) -> bool:
    """Whether the same instrumentation recorded both, so that what one lacks was not sent."""
    first, second = ((span.scope or "").split(" ")[0] for span in (a, b))
    return first == second and (a.wire is None) == (b.wire is None) and a.derived == b.derived


def compare_settings(differ: Differ, a: Span, b: Span) -> Iterator[tuple[Cause, Change]]:
    place = Place((a.step, b.step))
    is_whole = same_recorder(a, b) and {gaps.DROPPED, gaps.CUT_INPUT}.isdisjoint(a.gaps + b.gaps)
    for name in _VERSION:
        first, second = getattr(a, name), getattr(b, name)
        if first is not None and second is not None:
            yield from (("model_version", c) for c in differ.values(first, second, place / name))
        elif first != second:
            differ.unknown.append((place / name, ONE_SIDED))
    if a.params != b.params:
        params = _shared(differ, _params(a), _params(b), place / "params", is_whole)
        yield from (("params", change) for change in differ.values(*params, place / "params"))
    if a.tools != b.tools:
        lossless = gaps.CUT_INPUT not in a.gaps + b.gaps and gaps.DROPPED not in a.gaps + b.gaps
        tools = _shared(differ, _tools(a), _tools(b), place / "tools", lossless)
        yield from (("tools", change) for change in differ.values(*tools, place / "tools"))


def _shared(
    differ: Differ,
    a: dict[str, Json] | None,
    b: dict[str, Json] | None,
    place: Place,
    is_whole: bool,
) -> tuple[Json, Json]:
    """What both recorded. The rest is a gap."""
    if a is None or b is None:
        if a or b:
            differ.unknown.append((place, ONE_SIDED))
        return {}, {}
    if is_whole:
        return a, b
    differ.unknown += [(place / key, ONE_SIDED) for key in sorted(a.keys() ^ b.keys())]
    return {key: a[key] for key in a if key in b}, {key: b[key] for key in b if key in a}


def _params(call: Span) -> dict[str, Json] | None:
    """Some libraries record {"type": "auto"} as "auto"."""
    if call.params is None:
        return None
    return {
        key: value["type"] if isinstance(value, dict) and value.keys() == {"type"} else value
        for key, value in call.params.items()
    }


def _tools(call: Span) -> dict[str, Json] | None:
    if call.tools is None:
        return None
    return {
        str(tool.get("name", at) if isinstance(tool, dict) else at): tool
        for at, tool in enumerate(loads(call.tools))
    }
