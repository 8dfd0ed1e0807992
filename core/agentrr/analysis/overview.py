"""Triage and drift of the same runs, for a report on a whole store."""

from dataclasses import dataclass

from agentrr.analysis.drift.buckets import DriftRequest
from agentrr.analysis.drift.summary import Drift, drift
from agentrr.analysis.triage.groups import TimeSlot, Triage, failures_over_time, find_groups
from agentrr.analysis.triage.patterns import TriageRequest
from agentrr.query.database import open_database
from agentrr.store.catalog import Catalog

_TIME_SLOTS = 60


@dataclass(frozen=True)
class StoreSummary:
    triage: Triage
    over_time: list[TimeSlot]
    drift: Drift


def summarize_store(
    catalog: Catalog, triage_request: TriageRequest, drift_request: DriftRequest
) -> StoreSummary:
    with open_database(catalog) as database:
        triage = find_groups(database, triage_request)
        # Drift replaces `work.chosen`, so it comes last.
        over_time = failures_over_time(database, triage, _TIME_SLOTS)
        return StoreSummary(triage, over_time, drift(database, drift_request))
