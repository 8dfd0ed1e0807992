"""From the ids that a query gives to the runs of the store."""

from collections.abc import Sequence

from agentrr.store.catalog import Catalog
from agentrr.store.entries import Entry


def stored_entries(catalog: Catalog, run_ids: Sequence[str]) -> list[Entry]:
    """One entry for each id, although several bundles may hold the run."""
    return list({entry.run_id: entry for entry in catalog.among("run_id", run_ids)}.values())
