"""Whether two stored runs with one trace id are parts of one run, or contradict each other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from agentrr.model import Run, Span, is_global_id
from agentrr.model.times import SECOND
from agentrr.store.entries import CatalogEntry
from agentrr.text.jsontext import dumps

# An id such as "42" may be used again. A run that has no ending yet can go on within this time.
_LONGEST_PAUSE = 3600 * SECOND
_SAID = ("input", "output", "reply")
_CONTENT = (*_SAID, "error", "params", "tools", "model", "response_model")
_identity = attrgetter("derived", "span_id", "parent_id", "name", "start_ns", "end_ns")


class SplitTrace(NamedTuple):
    parts: list[CatalogEntry]  # oldest first
    span_ids: set[str]  # those of all the parts
    is_partial: bool  # each part's export says that there is more

    @property
    def trace_id(self) -> str:
        return self.parts[0].trace_id


# For each trace, the run that its parts' sources give when read together, if they give one.
Joiner: TypeAlias = Callable[[Sequence[SplitTrace]], Iterable[Run | None]]


def candidate_groups(versions: Sequence[CatalogEntry]) -> Iterator[list[CatalogEntry]]:
    """The exports of one trace id that may be one run, by what the catalog knows. Oldest first."""
    versions = sorted(versions, key=lambda entry: (entry.start_ns or 0, entry.run_id))
    if is_global_id(versions[0].trace_id):
        yield versions
        return
    group: list[CatalogEntry] = []
    until = 0
    for entry in versions:
        if entry.start_ns is None or entry.end_ns is None:
            continue
        if group and entry.start_ns > until:
            yield group
            group = []
        end = entry.end_ns + (0 if entry.has_outcome else _LONGEST_PAUSE)
        until = max(until, end) if group and not entry.has_outcome else end
        group.append(entry)
    yield group


def contains(whole: Run, part: Run) -> bool:
    if not is_global_id(whole.trace_id) and not _follow_each_other(whole, part):
        return False
    candidates: dict[object, list[Span]] = {}
    for span in whole.spans:
        candidates.setdefault(_identity(span), []).append(span)
    for span in _exported(part):
        others = candidates.get(_identity(span), [])
        match = next((other for other in others if _adds_nothing(span, other)), None)
        if match is None:
            return False
        others.remove(match)
    return True


def fit_together(a: Run, b: Run) -> bool:
    """Whether nothing in either run speaks against their being parts of one."""
    if any(run.start_ns is None and len(span_ids(run)) < len(_exported(run)) for run in (a, b)):
        return False  # a copy that was edited could not be told from another part
    ours, theirs = _by_key(a), _by_key(b)
    if ours.keys() == theirs.keys() and _ends(a) == _ends(b):
        return False
    for key in ours.keys() & theirs.keys():
        if not any(_agree(x, y) for x in ours[key] for y in theirs[key]):
            return False
    return is_global_id(a.trace_id) or _follow_each_other(a, b)


def span_ids(run: Run) -> set[str]:
    return {span.span_id for span in _exported(run) if span.span_id is not None}


def _by_key(run: Run) -> dict[object, list[Span]]:
    found: dict[object, list[Span]] = {}
    for span in _exported(run):
        found.setdefault(span.span_id or (span.name, span.start_ns), []).append(span)
    return found


def _exported(run: Run) -> list[Span]:
    return [span for span in run.spans if not span.derived]


def _ends(run: Run) -> set[int | None]:
    """A platform may export a span while it is open, and again when it has ended."""
    return {span.end_ns for span in _exported(run)}


def _follow_each_other(a: Run, b: Run) -> bool:
    """Whether each could be a stretch of one log: in the time that they share, they are alike."""
    ours, theirs = (
        {(t, s.span_id, s.name) for s in _exported(run) if (t := s.end_ns or s.start_ns)}
        for run in (a, b)
    )
    if not (ours and theirs):
        return False
    sides: list[set[str]] = []
    for own, other in ((ours, theirs), (theirs, ours)):
        first, last = min(time for time, *_ in other), max(time for time, *_ in other)
        times = [time for time, *_ in own - other]
        sides.append({"before" if t <= first else "after" if t >= last else "in" for t in times})
    return "in" not in sides[0] | sides[1] and sides[0].isdisjoint(sides[1])


def _agree(x: Span, y: Span) -> bool:
    """One may lack what the other has, since a part is assembled without the rest of its run."""
    values = [(getattr(x, name), getattr(y, name)) for name in ("name", "start_ns", *_SAID)]
    values.append((x.history and x.history.messages(), y.history and y.history.messages()))
    return all(not ours or not theirs or ours == theirs for ours, theirs in values)


def _adds_nothing(span: Span, other: Span) -> bool:
    if span.history and (not other.history or span.history.messages() != other.history.messages()):
        return False
    pairs = [(getattr(span, name), getattr(other, name)) for name in _CONTENT]
    pairs += [(value, other.attributes.get(key)) for key, value in span.attributes.items()]
    return all(mine is None or dumps(mine) == dumps(theirs) for mine, theirs in pairs)
