"""Find the runs that hold a text. SQL picks the likely ones, which are then loaded and searched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentrr.model import Run
from agentrr.model.times import Window
from agentrr.query.database import Database, open_database
from agentrr.query.matches import RUN_FIELDS, SPAN_FIELDS, Match, holds, matches_in
from agentrr.query.pattern import Pattern
from agentrr.query.scope import count_undated, errors_prefixed, within
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import by_shard, load
from agentrr.workers import Progress

COLUMNS = {"runs": RUN_FIELDS, "spans": SPAN_FIELDS, "messages": ("parts",)}


@dataclass(frozen=True)
class FoundRun:
    id: str
    name: str | None
    trace_id: str
    session_id: str | None
    origin: str
    start_ns: int | None
    matches: list[Match]


@dataclass(frozen=True)
class SearchResult:
    runs: list[FoundRun]  # oldest first
    has_more: bool  # the limit left out older runs that match
    undated: int  # runs that were not searched, since they have no time to hold against the window


def search(
    catalog: Catalog,
    pattern: Pattern,
    where: str | None = None,
    window: Window | None = None,
    limit: int | None = None,
    with_matches: bool = True,
    progress: Progress | None = None,
) -> SearchResult:
    """The runs that match, or the newest `limit` of them."""
    window = window or Window()
    with open_database(catalog) as database:
        if where:
            with errors_prefixed("--where"):
                database.rows(f"FROM runs WHERE {within(window, where)} LIMIT 0")
        pending = _candidates(database, pattern, within(window, where))
        undated = count_undated(database, window, where)
    found: list[FoundRun] = []
    size = len(pending) if limit is None else limit + 1
    while pending and (limit is None or len(found) <= limit):
        batch, pending, size = pending[:size], pending[size:], size * 4
        hits = {}
        for done, run in enumerate(_loaded(catalog, batch)):
            if holds(run, pattern):
                hits[run.run_id] = _found(run, matches_in(run, pattern) if with_matches else [])
            if progress:
                progress("searching", done, len(batch))
        found += [hits[run_id] for run_id in batch if run_id in hits]
    return SearchResult(found[:limit][::-1], len(found[:limit]) < len(found), undated)


def _candidates(database: Database, pattern: Pattern, chosen: str) -> list[str]:
    """The ids of the runs that may match, newest first."""
    scans = " UNION ALL ".join(
        f"SELECT run_id FROM stored.{table} WHERE {' OR '.join(map(pattern.may_match, columns))}"
        for table, columns in COLUMNS.items()
    )
    rows = database.rows(
        f"SELECT run_id FROM runs WHERE {chosen} AND run_id IN ({scans}) "
        "ORDER BY start_ns DESC, name DESC, run_id DESC"
    )
    return [run_id for (run_id,) in rows]


def _loaded(catalog: Catalog, run_ids: Sequence[str]) -> Iterator[Run]:
    """A shard at a time, to bound the memory."""
    for entries in by_shard(stored_entries(catalog, run_ids)).values():
        yield from load(entries.values())


def _found(run: Run, matches: list[Match]) -> FoundRun:
    names = run.run_id, run.name, run.trace_id, run.session_id
    return FoundRun(*names, run.origin, run.start_ns, matches)
