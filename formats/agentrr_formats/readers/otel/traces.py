"""Build a run from one trace's raw spans and log records, whichever containers they came in.

A span that comes in several containers counts once, and the OTLP copy is used.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, gaps
from agentrr.text.jsontext import dumps
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan
from agentrr_formats.readers.otel import otlp_records

# A record in these forms is decoded already, and its context names the container that it was in.
RAW_SPAN, RAW_LOG = "raw-span", "raw-log"
OTLP = "otlp"

_raw_span, _raw_log = otlp_records.tolerant(RawSpan), otlp_records.tolerant(RawLog)
_DECODERS: dict[str, Callable[[Record], RawSpan | RawLog]] = {
    otlp_records.SPAN: otlp_records.decode_span,
    otlp_records.LOG: otlp_records.decode_log,
    RAW_SPAN: lambda record: _raw_span(record.data),
    RAW_LOG: lambda record: _raw_log(record.data),
}
_Item = TypeVar("_Item", RawSpan, RawLog)
_Logs = list[tuple[Record, RawLog]]


class SpanContainer:
    """The part of a reader that all containers of OpenTelemetry spans share."""

    family = "spans"

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        spans, logs = _decoded(records, refuse)
        spans = _distinct(spans)
        orphans = _join_logs(spans, logs) if logs else []
        draft = draft_of(records[0].trace_id, spans + orphans)
        for span in draft.spans[len(spans) :]:
            span.derived = True
            span.add_gap(gaps.MISSING_SPAN)
        if not spans and all(span.kind == "other" for span in draft.spans):
            for record, _ in logs:
                refuse(record, "a log record of a trace that has no span here")
            return []
        return [draft]


def _decoded(records: Sequence[Record], refuse: Refuse) -> tuple[list[RawSpan], _Logs]:
    if {record.form for record in records} == {otlp_records.SPAN}:  # as most traces are
        with suppress(ValueError, msgspec.DecodeError):
            return [otlp_records.decode_span(record) for record in records], []
    found: list[tuple[Record, RawSpan]] = []
    logs: _Logs = []
    for record in records:
        try:
            item = _DECODERS[record.form](record)
        except (ValueError, msgspec.DecodeError) as error:
            refuse(record, f"unreadable span or log record: {error}")
            continue
        if isinstance(item, RawSpan):
            found.append((record, item))
        else:
            logs.append((record, item))
    if any(record.form in (RAW_SPAN, RAW_LOG) for record in records):
        found, logs = _most_exact(found), _most_exact(logs)
    return [span for _, span in found], logs


def _container(record: Record) -> str:
    return record.context.decode() if record.form in (RAW_SPAN, RAW_LOG) else OTLP


def _most_exact(found: list[tuple[Record, _Item]]) -> list[tuple[Record, _Item]]:
    """Of a span in several containers keep one copy, OTLP's if any: the others round and rename."""
    if len({record.context for record, _ in found}) == 1:
        return found
    best: dict[str | None, str] = {}
    ranked = sorted(found, key=lambda pair: (_container(pair[0]) != OTLP, pair[0].context))
    for record, item in ranked:
        best.setdefault(item.span_id, _container(record))
    return [(r, raw) for r, raw in found if not raw.span_id or best[raw.span_id] == _container(r)]


def _distinct(spans: list[RawSpan]) -> list[RawSpan]:
    """Each span once, in an order that does not depend on the export's."""
    if halves := [span for span in spans if span.shared]:
        clients = {span.span_id for span in spans if not span.shared}
        for half in halves:
            if half.span_id in clients:
                half.span_id, half.parent_id = f"{half.span_id}-shared", half.span_id
    if len({span.span_id for span in spans}) == len(spans):
        return sorted(spans, key=lambda span: (span.start_ns or 0, span.span_id or ""))
    uses = Counter(span.span_id for span in spans)
    keyed = {}
    for number, span in enumerate(spans):
        content = dumps(span) if uses[span.span_id] > 1 else ""
        copy = number if span.span_id is None else 0  # without an id, equal is not the same
        keyed[span.start_ns or 0, span.span_id or "", content, copy] = span
    return [keyed[key] for key in sorted(keyed)]


def _join_logs(spans: list[RawSpan], logs: _Logs) -> list[RawSpan]:
    """Make log records events of their spans. Returns placeholders for spans that are missing."""
    placed: dict[tuple[str | None, str, int], tuple[int, RawLog]] = {}
    seen: Counter[object] = Counter()
    for record, log in logs:
        # Equal records in one batch are two events; in two batches, one event exported twice.
        offset = record.offset if _container(record) == OTLP else 0  # the others have no batches
        batch, content = (record.source, offset, log.span_id), dumps(log.event)
        seen[batch] += 1
        seen[batch, content] += 1
        key = log.span_id, content, seen[batch, content]
        if key not in placed or seen[batch] > placed[key][0]:
            placed[key] = seen[batch], log
    owners = {span.span_id: span for span in reversed(spans)}
    orphans = []
    timed = [(log.event.time_ns or 0, rank, key[1], log) for key, (rank, log) in placed.items()]
    for *_, log in sorted(timed, key=lambda item: item[:3]):
        if log.span_id not in owners:
            orphan = RawSpan(span_id=log.span_id, name="(span not exported)")
            orphan.start_ns = log.event.time_ns
            orphan.resource, orphan.scope = log.resource, log.scope
            owners[log.span_id] = orphan
            orphans.append(orphan)
        owners[log.span_id].events.append(log.event)
    return orphans
