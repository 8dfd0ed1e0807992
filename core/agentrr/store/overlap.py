"""One run may be in several bundles. Decide which copy answers queries."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import permutations
from operator import attrgetter
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle.files import BundleFiles, reading
from agentrr.bundle.findings import Damage
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.schema import SPANS, shard_file
from agentrr.errors import AgentrrError
from agentrr.model import Run, Span, is_global_id
from agentrr.store.entries import CatalogEntry, as_entries, by_shard, load
from agentrr.text.jsontext import dumps

_LOADED_AT_ONCE = 1000
_CONTENT = ("input", "output", "error", "reply", "params", "tools", "model", "response_model")
_identity = attrgetter("derived", "span_id", "parent_id", "name", "start_ns", "end_ns")


class Overlap(msgspec.Struct):
    hidden: dict[str, list[str]] = {}  # by bundle, the runs that another bundle has as well
    fuller: dict[str, str] = {}  # run id to that of a fuller export of its trace
    conflicts: list[str] = []  # trace ids with exports that disagree
    # By a digest of one trace's run ids, its part of `fuller`. An id stands for the run's content,
    # so this holds for ever, and a new bundle costs only its own traces.
    judged: dict[str, dict[str, str]] = {}


def find_overlap(
    rows: pa.Table, folder: Path, replaced: list[str], originals: dict[str, list[str]], old: Overlap
) -> Overlap:
    """`originals` has, for each redacted bundle, the bundles with the root that it came from."""
    overlap = Overlap()
    live = rows.filter(pc.invert(pc.is_in(rows["bundle"], pa.array(replaced, pa.string()))))
    counts = live.group_by("trace_id").aggregate([("bundle", "count_distinct")])
    shared = counts.filter(pc.greater(counts["bundle_count_distinct"], 1))["trace_id"]
    rows = live.filter(pc.is_in(live["trace_id"], shared.combine_chunks()))
    distinct: dict[str, CatalogEntry] = {}
    found = sorted(as_entries(rows, folder), key=lambda e: (e.name is None, e.stored_as))
    places = {(e.stored_as, e.trace_id, e.start_ns): e.run_id for e in found}
    for entry in found:
        for bundle in originals.get(entry.stored_as, ()):
            original = places.get((bundle, entry.trace_id, entry.start_ns))
            if original not in (None, entry.run_id):
                overlap.fuller[entry.run_id] = str(original)
        if entry.run_id in overlap.fuller or distinct.setdefault(entry.run_id, entry) is not entry:
            overlap.hidden.setdefault(entry.stored_as, []).append(entry.run_id)
    exports: dict[str, list[CatalogEntry]] = {}
    for entry in distinct.values():
        if entry.origin == "exported":
            exports.setdefault(entry.trace_id, []).append(entry)
    groups = {
        blake3(" ".join(entry.run_id for entry in versions).encode()).hexdigest(12): versions
        for trace_id, versions in exports.items()
        if len(versions) > 1 and is_global_id(trace_id)
    }
    overlap.judged = {key: old.judged[key] for key in groups if key in old.judged}
    overlap.judged |= _containments({key: groups[key] for key in groups if key not in old.judged})
    for key, versions in groups.items():
        if (fuller := overlap.judged.get(key)) is None:
            continue  # all stay; whoever loads the damaged one gets the error
        overlap.fuller |= fuller
        for part in fuller:
            overlap.hidden.setdefault(distinct[part].stored_as, []).append(part)
        if len(versions) - len(fuller) > 1:
            overlap.conflicts.append(versions[0].trace_id)
    return overlap


def _containments(groups: Mapping[str, list[CatalogEntry]]) -> dict[str, dict[str, str]]:
    """For each trace that can be read, which of its exports are contained in which."""
    spans = _span_keys([entry for versions in groups.values() for entry in versions])
    # Most such exports are the pieces of a trace that a log's rotation cut, and need not be loaded.
    pairs_of = {
        key: [(a, b) for a, b in permutations(versions, 2) if spans[a.run_id] <= spans[b.run_id]]
        for key, versions in groups.items()
        if all(entry.run_id in spans for entry in versions)
    }
    judged: dict[str, dict[str, str]] = {key: {} for key, pairs in pairs_of.items() if not pairs}
    keys = sorted(pairs_of.keys() - judged, key=lambda k: (groups[k][0].bundle, groups[k][0].shard))
    for start in range(0, len(keys), _LOADED_AT_ONCE):
        batch = keys[start : start + _LOADED_AT_ONCE]
        with suppress(AgentrrError):
            wanted = {entry for key in batch for pair in pairs_of[key] for entry in pair}
            runs = {run.run_id: run for run in load(list(wanted))}
            for key in batch:
                fuller = judged[key] = {}
                for part, whole in ((a.run_id, b.run_id) for a, b in pairs_of[key]):
                    is_free = part not in fuller and whole not in fuller
                    if is_free and _contains(runs[whole], runs[part]):
                        fuller[part] = whole
    return judged


def _span_keys(entries: Iterable[CatalogEntry]) -> dict[str, set[int]]:
    """By run, a number for each exported span's id and start."""
    spans: dict[str, set[int]] = {}
    for (path, shard), ids in by_shard(entries).items():
        name = shard_file("spans", shard)
        with suppress(Damage, AgentrrError), reading(name):
            file = TableFile(name, BundleFiles(path).read(name), SPANS)
            rows = file.read(["run_id", "span_id", "derived", "start_ns"], ids).to_pydict()
            spans |= {run_id: set() for run_id in ids}
            for run_id, span_id, derived, start_ns in zip(*rows.values(), strict=True):
                if not derived:
                    spans[run_id].add(hash((span_id, start_ns)))
    return spans


def _contains(whole: Run, part: Run) -> bool:
    candidates: dict[object, list[Span]] = {}
    for span in whole.spans:
        candidates.setdefault(_identity(span), []).append(span)
    for span in part.spans:
        if not span.derived:
            others = candidates.get(_identity(span), [])
            match = next((other for other in others if _adds_nothing(span, other)), None)
            if match is None:
                return False
            others.remove(match)
    return True


def _adds_nothing(span: Span, other: Span) -> bool:
    if span.history and (not other.history or span.history.messages() != other.history.messages()):
        return False
    pairs = [(getattr(span, name), getattr(other, name)) for name in _CONTENT]
    pairs += [(value, other.attributes.get(key)) for key, value in span.attributes.items()]
    return all(mine is None or dumps(mine) == dumps(theirs) for mine, theirs in pairs)
