"""One trace may be in several bundles. Decide which copy answers queries, and what is to join."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, permutations

import msgspec

from agentrr.errors import AgentrrError
from agentrr.model import Run, gaps, is_global_id
from agentrr.store import parts
from agentrr.store.entries import CatalogEntry, load

_LOADED_AT_ONCE = 1000


class Overlap(msgspec.Struct):
    hidden: dict[str, list[str]] = {}  # by bundle, the runs that another bundle has as well
    fuller: dict[str, str] = {}  # run id to that of a fuller export of its trace, or the joined run
    conflicts: list[str] = []  # trace ids with exports that disagree
    pending: list[str] = []  # trace ids that could not be judged or joined, and are tried again

    def without(self, entries: Collection[CatalogEntry], bundles: Collection[str]) -> "Overlap":
        """Less what it says of these runs and their traces, and of bundles other than these."""
        ids, traces = {entry.run_id for entry in entries}, {entry.trace_id for entry in entries}
        hidden = {
            name: [id_ for id_ in self.hidden[name] if id_ not in ids] for name in self.hidden
        }
        return Overlap(
            {name: left for name, left in hidden.items() if left and name in bundles},
            {part: whole for part, whole in self.fuller.items() if part not in ids},
            [trace_id for trace_id in self.conflicts if trace_id not in traces],
        )

    def hide(self, entry: CatalogEntry, behind: str | None = None) -> None:
        self.hidden.setdefault(entry.stored_as, []).append(entry.run_id)
        if behind not in (None, entry.run_id):
            self.fuller[entry.run_id] = str(behind)

    def note_conflict(self, trace_id: str) -> None:
        if is_global_id(trace_id):
            self.conflicts.append(trace_id)


def judge_traces(
    overlap: Overlap, entries: Sequence[CatalogEntry], originals: Mapping[str, list[str]]
) -> list[parts.SplitTrace]:
    """Add what holds for these runs, which are all those of their traces. Returns parts to join.

    `originals` has, for each redacted bundle, the bundles with the root that it came from.
    """
    by_trace: dict[str, list[CatalogEntry]] = defaultdict(list)
    for entry in _distinct(overlap, entries, originals):
        if entry.origin == "exported":
            by_trace[entry.trace_id].append(entry)
    groups = [
        group
        for versions in by_trace.values()
        for group in (parts.candidate_groups(versions) if len(versions) > 1 else ())
        if len({entry.stored_as for entry in group}) > 1
    ]
    to_join = []
    for group, runs in _loaded(overlap, groups):
        inside: dict[str, str] = {}
        for part, whole in permutations(runs, 2):
            is_free = part.run_id not in inside and whole.run_id not in inside
            if is_free and parts.contains(whole, part):
                inside[part.run_id] = whole.run_id
        for entry in group:
            if entry.run_id in inside:
                overlap.hide(entry, behind=inside[entry.run_id])
        left = [run for run in runs if run.run_id not in inside]
        if not all(parts.fit_together(a, b) for a, b in combinations(left, 2)):
            overlap.note_conflict(group[0].trace_id)
        elif len(left) > 1:
            spans = {span_id for run in left for span_id in parts.span_ids(run)}
            members = [entry for entry in group if entry.run_id not in inside]
            is_partial = all(gaps.PARTIAL in run.gaps for run in left)
            to_join.append(parts.SplitTrace(members, spans, is_partial))
    return to_join


def _distinct(
    overlap: Overlap, entries: Sequence[CatalogEntry], originals: Mapping[str, list[str]]
) -> list[CatalogEntry]:
    """Hide further copies of a run, and redactions of one that is here. Returns the rest."""
    distinct: dict[str, CatalogEntry] = {}
    places = {(e.stored_as, e.trace_id, e.start_ns): e.run_id for e in entries}
    for entry in sorted(entries, key=lambda entry: (entry.name is None, entry.stored_as)):
        bundles = originals.get(entry.stored_as, ())
        unredacted = (places.get((name, entry.trace_id, entry.start_ns)) for name in bundles)
        if original := next((id_ for id_ in unredacted if id_ not in (None, entry.run_id)), None):
            overlap.hide(entry, behind=original)
        elif distinct.setdefault(entry.run_id, entry) is not entry:
            overlap.hide(entry)
    return list(distinct.values())


def _loaded(
    overlap: Overlap, groups: list[list[CatalogEntry]]
) -> Iterator[tuple[list[CatalogEntry], list[Run]]]:
    groups.sort(key=lambda group: (group[0].stored_as, group[0].shard))
    for start in range(0, len(groups), _LOADED_AT_ONCE):
        batch = groups[start : start + _LOADED_AT_ONCE]
        try:
            runs = iter(load([entry for group in batch for entry in group]))
        except AgentrrError:  # all stay; whoever loads the damaged one gets the error
            overlap.pending += [group[0].trace_id for group in batch]
        else:
            yield from ((group, [next(runs) for _ in group]) for group in batch)
