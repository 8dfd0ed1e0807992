"""Tell ordinary variation, such as a server's name or a file's date, from a possible cause."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

from agentrr.compare.differences import Difference
from agentrr.diff import vocabulary
from agentrr.diff.fields import Change
from agentrr.diff.noise import looks_random
from agentrr.diff.wording import differs_in_date
from agentrr.model import Json, Span
from agentrr.model.paths import select
from agentrr.text.structure import parse_payload

# Whether a field of this call's result also varies between stored runs that decided alike.
VariesElsewhere: TypeAlias = Callable[[Span, Change], bool]

_MONTH = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_CLOCK = re.compile(
    rf"(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:\b(?:{_MONTH}) +\d\d?|\b\d\d? +(?:{_MONTH}))"
    r" +(?:\d\d:\d\d(?::\d\d)?|\d{4})"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
    r"|\bin \d+(?:\.\d+)? ?m?s\b"
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{6,}")
_CODE = re.compile(r"[A-Za-z][\w.-]*\d[\w.-]*")  # such as a server's name


class Variation:
    """Judges changes whose values nothing took up. It labels and ranks, and hides none."""

    def __init__(
        self,
        origins: Sequence[Difference],
        steps: Sequence[Span],
        is_reworded: bool,
        elsewhere: VariesElsewhere | None,
    ) -> None:
        self._results = {s.title: s.output for s in steps if s.kind == "tool" and s.output}
        self._is_reworded, self._elsewhere = is_reworded, elsewhere
        self._tools: dict[object, set[str]] = defaultdict(set)  # in whose results a path changed
        for origin in origins:
            for change in origin.changes if origin.cause == "tool_result" else ():
                if origin.pair and len(change.path) > 1:
                    self._tools[change.path].add(origin.pair.step.title)

    def is_ordinary(self, origin: Difference, change: Change) -> bool:
        if is_routine(change) and (origin.cause != "model_version" or self._is_reworded):
            return True
        if self._is_reworded and change.path == ("params", "seed"):
            return True
        if origin.cause != "tool_result" or change.op != "changed":
            return False
        a, b = change.a, change.b
        if isinstance(a, str) and isinstance(b, str):
            # Alone, a time may be a deadline. Among other text, it says when a thing was done.
            rest = _CLOCK.sub("", a)
            if (rest == _CLOCK.sub("", b) and " " in rest) or (looks_random(a) and looks_random(b)):
                return True
            # Where the conversations differ anyway, a code that nobody used is no lead.
            if self._is_reworded and _OPAQUE.fullmatch(a) and _OPAQUE.fullmatch(b):
                return True
            if _CODE.fullmatch(a) and _CODE.fullmatch(b) and self._is_in_envelope(change):
                return True
        # A field that changes in the results of different tools is about how they are served.
        return len(self._tools[change.path]) > 1

    def _is_in_envelope(self, change: Change) -> bool:
        """Whether three tools give the field, or two that do not agree on it."""
        keys = change.path[1:]
        found = [v for result in self._parsed_results for _, v in select(result, keys)]
        return bool(keys) and (len(found) > 2 or len(set(map(str, found))) > 1)

    @cached_property
    def _parsed_results(self) -> list[Json]:
        return [parse_payload(text) for text in self._results.values()]

    def varies_elsewhere(self, origin: Difference, change: Change) -> bool:
        """The store is asked only about the origin that would otherwise be blamed."""
        if self._elsewhere is None or origin.pair is None or origin.cause != "tool_result":
            return False
        return self._elsewhere(origin.pair.step, change)


def is_routine(change: Change) -> bool:
    """What changes all the time, and mostly to no effect: a cache flag, or today's date."""
    if vocabulary.ROUTINE_KEY.fullmatch(str(change.path[-1])):
        return True
    return differs_in_date(change)
