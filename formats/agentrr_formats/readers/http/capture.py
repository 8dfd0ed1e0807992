"""Read the capture file that `record` writes."""

from collections.abc import Iterable, Sequence

import msgspec
from blake3 import blake3

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Span
from agentrr.model.times import SECOND, check_time_range
from agentrr.replay.capture import CAPTURE_FORMAT, TOOL_FIELDS, CaptureLine
from agentrr.replay.server.exchange import NO_ANSWER, body_bytes
from agentrr.text.jsontext import loads, to_bytes
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.parsing.framing import Document, samples
from agentrr_formats.protocols.errors import HUNG_UP
from agentrr_formats.protocols.events import fields
from agentrr_formats.protocols.steps import span_of
from agentrr_formats.readers.line_reader import LineReader

_NOTICED_WITHIN = SECOND // 10  # the next request may be seen before the hang-up is


class Capture(LineReader):
    name = family = "capture"
    version = 2

    def score(self, head: bytes) -> float:
        return 1.0 if any("agentrr_capture" in fields(line) for line in samples(head)) else 0.0

    def by_line(self, head: bytes) -> bool:
        return True

    def record_in(self, document: Document) -> Record:
        return Record(_line(document.data).run, True, self.name, document.data, document.offset)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        trace, spans, unanswered = Trace(), [], []
        for record in {record.data: record for record in records}.values():
            try:
                spans.append(span := _span(line := _line(record.data), trace))
            except ValueError as error:
                refuse(record, str(error))
                continue
            if span.kind == "llm" and line.wire and line.wire.status == NO_ANSWER:
                unanswered.append((span, line.wire))
        # If the agent went on after a call without its answer, it gave up, and was not killed.
        last_start = max((span.start_ns or 0 for span in spans), default=0)
        for span, wire in unanswered:
            if span.end_ns and last_start > max(span.start_ns or 0, span.end_ns - _NOTICED_WITHIN):
                span.error, span.wire = HUNG_UP, wire.dump()
        root = next((span for span in spans if span.kind == "agent"), None)
        for span in spans:
            span.parent_id = root.span_id if root and span is not root else None
        trace_id = records[0].trace_id
        return [Draft(trace_id=trace_id, spans=spans, origin="recorded", listed_in_order=True)]


def _line(data: bytes) -> CaptureLine:
    line = msgspec.convert(loads(data), CaptureLine)
    if line.agentrr_capture != CAPTURE_FORMAT:
        raise ValueError(f"capture format {line.agentrr_capture} needs a newer agentrr")
    return line


def _span(line: CaptureLine, trace: Trace) -> Span:
    if line.method and line.wire:
        span = span_of(line.method, line.wire, trace)
        if span.wire is not None:
            span.attributes |= _hashes(
                body_bytes(line.wire.request), body_bytes(line.wire.response)
            )
    elif (title := line.exchange or line.tool) is not None:
        span = Span(name=title, kind="other" if line.exchange else "tool", tool=line.tool)
        for name in TOOL_FIELDS:
            setattr(span, name, getattr(line, name))
        span.attributes = line.attributes | (
            {} if line.exchange else _hashes(line.input, line.output)
        )
    else:
        span = Span(name="agent", kind="agent", span_id="agent", error=line.error)
        span.attributes = line.attributes
    span.start_ns, span.end_ns = (t and check_time_range(t) for t in (line.start_ns, line.end_ns))
    return span


def _hashes(sent: str | bytes | None, got: str | bytes | None) -> dict[str, Json]:
    sides = {"input_blake3": sent, "output_blake3": got}
    return {k: blake3(to_bytes(data)).hexdigest() for k, data in sides.items() if data is not None}
