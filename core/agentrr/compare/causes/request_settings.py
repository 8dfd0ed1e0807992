"""Compare what two model calls asked for besides their messages, and who answered."""

from collections.abc import Callable, Iterator

from agentrr.compare.differences import Cause
from agentrr.diff.fields import ONE_SIDED, Change, Differ
from agentrr.diff.ignores import Place
from agentrr.diff.requests import (
    MODEL_FIELDS,
    are_comparable,
    normal_params,
    same_recorder,
    tools_by_name,
    without_schema_details,
)
from agentrr.model import gaps
from agentrr.model.run import Json, Span

_LOSSY = {gaps.DROPPED, gaps.CUT_INPUT}


def compare_settings(differ: Differ, a: Span, b: Span) -> Iterator[tuple[Cause, Change]]:
    """What only one run recorded is a gap, and no difference."""
    place, is_alike = Place((a.step, b.step)), same_recorder(a, b)
    is_whole = _LOSSY.isdisjoint(a.gaps + b.gaps)
    for name in MODEL_FIELDS:
        if _both_have(differ, a, b, place / name):
            changes = differ.values(getattr(a, name), getattr(b, name), place / name)
            yield from (("model_version", change) for change in changes)
    if _both_have(differ, a, b, place / "params"):
        old, new = normal_params(a.params), normal_params(b.params)
        if not (is_alike and is_whole):
            old, new = _comparable(differ, old, new, place / "params", are_comparable)
        yield from (("params", change) for change in differ.values(old, new, place / "params"))
    if _both_have(differ, a, b, place / "tools"):
        old, new = tools_by_name(a.tools), tools_by_name(b.tools)
        if not is_whole:
            old, new = _comparable(differ, old, new, place / "tools", lambda *_: True)
        if not is_alike and old != new:
            old, new = without_schema_details(old), without_schema_details(new)
            if old == new:
                differ.unknown.append((place / "tools" / "schema details", ONE_SIDED))
        yield from (("tools", change) for change in differ.values(old, new, place / "tools"))


def _both_have(differ: Differ, a: Span, b: Span, place: Place) -> bool:
    """Whether both recorded the field, and it may differ."""
    first, second = (getattr(span, str(place.keys[0])) for span in (a, b))
    if (first is None or second is None) and (first or second):
        differ.unknown.append((place, ONE_SIDED))
    return first is not None and second is not None and first != second


def _comparable(
    differ: Differ,
    a: dict[str, Json],
    b: dict[str, Json],
    place: Place,
    test: Callable[[Json, Json], bool],
) -> tuple[dict[str, Json], dict[str, Json]]:
    shared = {key for key in a.keys() & b.keys() if test(a[key], b[key])}
    differ.unknown += [(place / key, ONE_SIDED) for key in sorted((a | b).keys() - shared)]
    return {k: v for k, v in a.items() if k in shared}, {k: v for k, v in b.items() if k in shared}
