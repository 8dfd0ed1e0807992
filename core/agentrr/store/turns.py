"""The turns of a session that came before one of its runs."""

from collections.abc import Sequence
from pathlib import Path

from agentrr.model import Run
from agentrr.store.catalog import Catalog
from agentrr.store.entries import load
from agentrr.store.references import entries_in, matches


def earlier_turns(catalog: Catalog, run: Run, bundles: Sequence[Path]) -> list[Run]:
    """Oldest first, from the store, or else from `bundles`, which hold the run."""
    if run.session_id is None or run.start_ns is None or run.run_id.startswith("session:"):
        return []
    entries = matches(catalog, f"session:{run.session_id}")
    entries = entries or [entry for bundle in bundles for entry in entries_in(bundle)]
    before = [
        entry
        for entry in entries
        if (entry.session_id, entry.origin) == (run.session_id, run.origin)
        and entry.start_ns is not None
        and entry.start_ns < run.start_ns
    ]
    # One that ends no sooner is the whole session, joined at ingest.
    turns = [turn for turn in load(before) if (turn.end_ns or 0) < (run.end_ns or 0)]
    return sorted(turns, key=lambda turn: turn.start_ns or 0)
