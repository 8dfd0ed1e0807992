"""Find the bundles whose logs were ingested again after they had grown."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle.findings import Damage
from agentrr.bundle.lineage import OriginalIngest, original_ingests
from agentrr.bundle.manifest import Source
from agentrr.bundle.reader import Bundle
from agentrr.errors import AgentrrError
from agentrr.store.entries import in_bundles


def find_outgrown(entries: pa.Table, folder: Path, changed: Collection[str]) -> dict[str, str]:
    """Each such bundle with the one that replaces it, where either is among the `changed` ones."""
    opened = cache(lambda name: Bundle(folder / name))
    size = cache(lambda name: sum(source.size for source in opened(name).manifest.sources))
    outgrown: dict[str, str] = {}
    for group in _sharing_a_start(entries, changed):
        with suppress(Damage, AgentrrError):  # all stay, and `verify` names the damage
            for later, name in combinations(sorted(group, key=lambda n: (-size(n), n)), 2):
                is_open = name not in outgrown and later not in outgrown
                is_open &= size(name) < size(later) and (name in changed or later in changed)
                if is_open and _has_grown_into(opened(name), opened(later)):
                    outgrown[name] = later
    return outgrown


def _sharing_a_start(entries: pa.Table, changed: Collection[str]) -> set[frozenset[str]]:
    """Bundles with runs that began at one time in files of one name."""
    new = entries.filter(in_bundles(entries, changed))
    for column in ("source", "start_ns"):
        entries = entries.filter(pc.is_in(entries[column], new[column].unique()))
    if len(entries["bundle"].unique()) < 2:
        return set()
    groups = entries.group_by(["source", "start_ns"]).aggregate([("bundle", "distinct")])
    lists = groups["bundle_distinct"]
    return set(map(frozenset, lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist()))


def _has_grown_into(earlier: Bundle, later: Bundle) -> bool:
    """Whether each ingest of `earlier` was repeated in `later`, on files that begin the same."""
    ingests, repeated = original_ingests(earlier.manifest), original_ingests(later.manifest)
    return bool(ingests) and all(
        any(
            one.options == other.options and holds(later, other, earlier, one) for other in repeated
        )
        for one in ingests
    )


def holds(later: Bundle, theirs: OriginalIngest, earlier: Bundle, ours: OriginalIngest) -> bool:
    """Whether each of our sources is the beginning, or all, of one of theirs with its name."""
    by_name: dict[str, list[Source]] = {}
    for source in (later.manifest.sources[place] for place in theirs.sources):
        by_name.setdefault(source.name, []).append(source)
    return all(
        any(_begins_with(later, long, earlier, short) for long in by_name.get(short.name, ()))
        for short in (earlier.manifest.sources[place] for place in ours.sources)
    )


def _begins_with(later: Bundle, long: Source, earlier: Bundle, short: Source) -> bool:
    if long.size <= short.size:
        return long.blake3 == short.blake3
    blocks = zip(later.source_blocks(long), earlier.source_blocks(short), strict=False)
    return all(block.startswith(start) for block, start in blocks)
