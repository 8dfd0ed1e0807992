"""From a trace's records to its runs, with all that they lack noted."""

from collections.abc import Sequence
from operator import attrgetter

from agentrr.assembly.run import assemble
from agentrr.ingest.reader import Reader, Record, Refuse
from agentrr.ingest.unread.account import Coverage, account_for, documents_of, has_only_steps
from agentrr.ingest.unread.markers import Markers, drop_placeholders, may_have_markers
from agentrr.ingest.unread.rejected import documents_in
from agentrr.model import Run

_ORIGINAL = attrgetter("original")


def read_runs(
    reader: Reader, records: Sequence[Record], refuse: Refuse, rejected: Sequence[str] = ()
) -> tuple[list[Run], Coverage]:
    """`rejected` has the trace's records that the reader could not even cut out."""
    refused = []

    def note(record: Record, reason: str) -> None:
        refused.append(record)
        refuse(record, reason)

    runs, is_verbatim, has_clues = [], True, may_have_markers(records)
    for draft in reader.build(records, note):
        if draft.spans:
            drop_placeholders(draft)
            if has_clues:
                Markers().mark(draft)
            runs.append(run := assemble(draft))
            is_verbatim = is_verbatim and draft.is_verbatim and has_only_steps(run)
    if is_verbatim and not (refused or rejected) and not any(map(_ORIGINAL, records)):
        return runs, Coverage.whole(records)  # as for most OTLP traffic
    return runs, account_for(runs, documents_of(records), documents_in(rejected), reader)
