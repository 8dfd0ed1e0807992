"""Build a run from one trace's raw spans and log records, whichever containers they came in."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec

from agentrr import gaps
from agentrr.ingest.reader import Record, Refuse
from agentrr.jsontext import dumps
from agentrr.model import Draft
from agentrr_formats.containers import otlp_records
from agentrr_formats.conventions.interpret import interpret
from agentrr_formats.conventions.reading import Trace
from agentrr_formats.raw import RawLog, RawSpan

_DECODERS: dict[str, Callable[[Record], RawSpan | RawLog]] = {
    otlp_records.SPAN: otlp_records.decode_span,
    otlp_records.LOG: otlp_records.decode_log,
}


class SpanContainer:
    """The part of a reader that all containers of OpenTelemetry spans share."""

    family = "spans"

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        spans: list[RawSpan] = []
        logs: list[tuple[Record, RawLog]] = []
        for record in records:
            try:
                item = _DECODERS[record.form](record)
            except (ValueError, msgspec.DecodeError) as error:
                refuse(record, f"unreadable span or log record: {error}")
                continue
            if isinstance(item, RawSpan):
                spans.append(item)
            else:
                logs.append((record, item))
        spans = _distinct(spans)
        orphans = _join_logs(spans, logs) if logs else []
        trace = Trace()
        draft = Draft(trace_id=records[0].trace_id, spans=[interpret(raw, trace) for raw in spans])
        kept = [interpret(raw, trace) for raw in orphans]
        for span in kept:
            span.derived = True
            span.add_gap(gaps.MISSING_SPAN)
        if not spans and all(span.kind == "other" for span in kept):
            for record, _ in logs:
                refuse(record, "a log record of a trace that has no span here")
            return []
        draft.spans += kept
        draft.session_id = trace.session_id
        return [draft]


def _distinct(spans: list[RawSpan]) -> list[RawSpan]:
    """Each span once, in an order that does not depend on the export's."""
    uses = Counter(span.span_id for span in spans)
    keyed = {}
    for number, span in enumerate(spans):
        content = dumps(span) if uses[span.span_id] > 1 else ""
        copy = number if span.span_id is None else 0  # without an id, equal is not the same
        keyed[span.start_ns or 0, span.span_id or "", content, copy] = span
    return [keyed[key] for key in sorted(keyed)]


def _join_logs(spans: list[RawSpan], logs: list[tuple[Record, RawLog]]) -> list[RawSpan]:
    """Make log records events of their spans. Returns stand-ins for spans that are missing."""
    placed: dict[tuple[str | None, str, int], tuple[int, RawLog]] = {}
    seen: Counter[object] = Counter()
    for record, log in logs:
        # Equal records in one batch are two events; in two batches, one event exported twice.
        batch, content = (record.source, record.offset, log.span_id), dumps(log.event)
        seen[batch] += 1
        seen[batch, content] += 1
        key = log.span_id, content, seen[batch, content]
        if key not in placed or seen[batch] > placed[key][0]:
            placed[key] = seen[batch], log
    owners = {span.span_id: span for span in reversed(spans)}
    orphans = []
    for _, (_, log) in sorted(
        placed.items(), key=lambda item: (item[1][1].event.time_ns or 0, item[1][0], item[0][1])
    ):
        if log.span_id not in owners:
            owners[log.span_id] = RawSpan(
                span_id=log.span_id,
                name="(span not exported)",
                start_ns=log.event.time_ns,
                resource=log.resource,
                scope=log.scope,
            )
            orphans.append(owners[log.span_id])
        owners[log.span_id].events.append(log.event)
    return orphans
