"""One run may be in several bundles. Decide which copy answers queries."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import permutations
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from agentrr.errors import AgentrrError
from agentrr.jsontext import dumps
from agentrr.model import Run, Span, is_global_id
from agentrr.store.entries import Entry, as_entries, load

_CONTENT = ("input", "output", "error", "reply", "params", "tools", "model", "response_model")


class Overlap(msgspec.Struct):
    hidden: dict[str, list[str]] = {}  # by bundle, the runs that another bundle has as well
    fuller: dict[str, str] = {}  # run id to that of a fuller export of its trace
    conflicts: list[str] = []  # trace ids with exports that disagree


def find_overlap(
    entries: pa.Table,
    folder: Path,
    replaced: Collection[str],
    originals: Mapping[str, Collection[str]],
) -> Overlap:
    """`originals` has, for each redacted bundle, the bundles with the root that it came from."""
    overlap = Overlap()
    live = entries.filter(pc.invert(pc.is_in(entries["bundle"], pa.array(replaced, pa.string()))))
    counts = live.group_by("trace_id").aggregate([("bundle", "count_distinct")])
    shared = counts.filter(pc.greater(counts["bundle_count_distinct"], 1))["trace_id"]
    rows = live.filter(pc.is_in(live["trace_id"], shared.combine_chunks()))
    distinct: dict[str, Entry] = {}
    found = sorted(as_entries(rows, folder), key=lambda e: (e.name is None, e.bundle))
    places = {(e.stored_as, e.trace_id, e.start_ns): e.run_id for e in found}
    for entry in found:
        for bundle in originals.get(entry.stored_as, ()):
            original = places.get((bundle, entry.trace_id, entry.start_ns))
            if original not in (None, entry.run_id):
                overlap.fuller[entry.run_id] = str(original)
        if entry.run_id in overlap.fuller or distinct.setdefault(entry.run_id, entry) is not entry:
            overlap.hidden.setdefault(entry.stored_as, []).append(entry.run_id)
    exports = Counter(entry.trace_id for entry in distinct.values())
    rivals = [e for e in distinct.values() if exports[e.trace_id] > 1 and is_global_id(e.trace_id)]
    try:
        runs = load(rivals)
    except AgentrrError:
        return overlap  # both stay; whoever loads the damaged one is told
    traces: dict[str, list[Run]] = {}
    for run in runs:
        if run.origin == "exported":
            traces.setdefault(run.trace_id, []).append(run)
    for trace_id, versions in traces.items():
        for part, whole in permutations(versions, 2):
            free = part.run_id not in overlap.fuller and whole.run_id not in overlap.fuller
            if free and _contains(whole, part):
                overlap.fuller[part.run_id] = whole.run_id
                overlap.hidden.setdefault(distinct[part.run_id].stored_as, []).append(part.run_id)
        if sum(run.run_id not in overlap.fuller for run in versions) > 1:
            overlap.conflicts.append(trace_id)
    return overlap


def _contains(whole: Run, part: Run) -> bool:
    candidates: dict[object, list[Span]] = {}
    for span in whole.spans:
        candidates.setdefault(_identity(span), []).append(span)
    for span in part.spans:
        if not span.derived:
            others = candidates.get(_identity(span), [])
            match = next((other for other in others if _says_no_more(span, other)), None)
            if match is None:
                return False
            others.remove(match)
    return True


def _identity(span: Span) -> object:
    return span.derived, span.span_id, span.parent_id, span.name, span.start_ns, span.end_ns


def _says_no_more(span: Span, other: Span) -> bool:
    if span.history and (not other.history or span.history.messages() != other.history.messages()):
        return False
    pairs = [(getattr(span, name), getattr(other, name)) for name in _CONTENT]
    pairs += [(value, other.attributes.get(key)) for key, value in span.attributes.items()]
    return all(mine is None or dumps(mine) == dumps(theirs) for mine, theirs in pairs)
