"""The step log: agentrr's own JSONL, one step a line. docs/step-log.md describes it."""

from collections.abc import Iterable, Sequence
from typing import get_args

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Kind, Origin, Span, gaps, is_global_id
from agentrr.text.jsontext import dumps, loads, payload, text_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages import bodies
from agentrr_formats.messages.chat import read_messages, read_reply
from agentrr_formats.parsing.dates import read_time
from agentrr_formats.parsing.framing import Document, samples
from agentrr_formats.parsing.json_values import as_str
from agentrr_formats.readers.line_reader import LineReader
from agentrr_formats.readers.logs.mapping import kind_of_event

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_STRING_COLUMNS = {
    "id": "span_id",
    "parent": "parent_id",
    "call_id": "call_id",
    "agent": "agent",
    "input_hash": "input_digest",
    "output_hash": "output_digest",
}
_CONTENT = {"input", "output", "input_hash", "output_hash"}
_OTHER_CONTENT = {"args", "arguments", "result", "prompt", "messages", "response", "completion"}
_MODEL_COLUMNS = ("model", "response_model", "provider", "fingerprint", "region", "response_id")
ORIGIN, PROVENANCE = "agentrr.origin", "agentrr.provenance"
# A log may claim a weaker origin than `exported`, but never a stronger one.
_ORIGINS: dict[str, Origin] = {"forked": "forked", "redacted": "redacted"}


class StepLog(LineReader):
    name = family = "step-log"
    is_generic = True

    def score(self, head: bytes) -> float:
        steps = [step for step in samples(head) if _run_id(step) and "kind" in step]
        # An application's own log may have these two keys by chance, and its content under others.
        is_step_log = 2 * sum(_is_step_log_line(step) for step in steps) > len(steps)
        return (0.9 if is_step_log else 0.3) if steps else 0

    def record_in(self, document: Document) -> Record:
        step = loads(document.data)
        if (run_id := _run_id(step)) is None:
            raise ValueError("a step needs a run_id")
        if not isinstance(step.get("kind"), str):
            raise ValueError("a step needs a kind")
        return Record(run_id, is_global_id(run_id), self.name, document.data, document.offset)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        trace, spans = Trace(), []
        seen: set[str] = set()
        for record in records:
            step = loads(record.data)
            if step.get("id") is not None:  # without an id, an equal line may be a second refund
                if (text := dumps(step)) in seen:
                    continue
                seen.add(text)
            try:
                spans.append(read_step(step, trace))
            except ValueError as error:
                refuse(record, str(error))
        return [draft_of(records[0].trace_id, spans, trace)]


def _run_id(step: Json) -> str | None:
    run_id = step.get("run_id") if isinstance(step, dict) else None
    return as_str(run_id) if isinstance(run_id, str | int) else None


def _is_step_log_line(step: dict[str, Json]) -> bool:
    kind = str(step["kind"]).lower()
    if kind not in _KINDS:
        return kind_of_event(kind) in (None, "input")
    return not _CONTENT.isdisjoint(step) or _OTHER_CONTENT.isdisjoint(step)


def draft_of(run_id: str, spans: list[Span], trace: Trace) -> Draft:
    """A run's attributes are those on which all its lines that have them agree."""
    values: dict[str, dict[str, Json]] = {}
    for span in spans:
        for key, value in span.attributes.items():
            values.setdefault(key, {})[dumps(value)] = value
    agreed = {key: next(iter(found.values())) for key, found in values.items() if len(found) == 1}
    return Draft(
        trace_id=run_id,
        spans=spans,
        name=None if is_global_id(run_id) else run_id,
        session_id=trace.session_id,
        attributes=agreed,
        origin=_ORIGINS.get(str(next(iter(values.get(ORIGIN, {}).values()), None)), "exported"),
        listed_in_order=True,
    )


def read_step(step: dict[str, Json], trace: Trace) -> Span:
    """One line's span. Takes the keys it knows out of `step`. Raises ValueError for a bad time."""
    step.pop("run_id", None)
    kind = step.pop("kind")
    name = as_str(step.pop("name", None)) or kind
    span = Span(name=name, kind=_KINDS.get(kind.lower(), "other"))
    times = step.pop("time", None), step.pop("end", None)
    span.start_ns, span.end_ns = (None if time is None else read_time(time) for time in times)
    session_id = as_str(step.pop("session_id", None))
    trace.session_id = trace.session_id or session_id
    for key, column in _STRING_COLUMNS.items():
        setattr(span, column, as_str(step.pop(key, None)))
    if error := step.pop("error", None):
        span.error = text_of(error)
    if span.kind == "llm":
        _read_model_call(step, span, trace)
    else:
        span.input = payload(step.pop("input")) if "input" in step else None
        span.output = payload(step.pop("output")) if "output" in step else None
        if any(gaps.REDACTION_MARK in (text or "") for text in (span.input, span.output)):
            span.add_gap(gaps.REDACTED)
    stated = step.pop("attributes") if isinstance(step.get("attributes"), dict) else {}
    span.attributes = span.attributes | step | stated
    span.provenance = as_str(span.attributes.pop(PROVENANCE, None))
    return span


def _read_model_call(step: dict[str, Json], span: Span, trace: Trace) -> None:
    for key in _MODEL_COLUMNS:
        setattr(span, key, as_str(step.pop(key, None)))
    span.finish_reason = bodies.finish_reason(step.pop("finish_reason", None))
    span.logprobs = bodies.log_probabilities(step.pop("logprobs", None))
    span.tools = bodies.tool_definitions(step.pop("tools", None))
    bodies.read_usage(span, step.pop("usage", None))
    if isinstance(step.get("params"), dict):
        bodies.add_params(span, step.pop("params"))
    asked, answer = step.pop("input", None), step.pop("output", None)
    if isinstance(asked, dict) and "messages" in asked:
        span.history = trace.history(bodies.read_request(span, asked) or ())
    elif asked is not None:
        span.history = trace.history(read_messages(asked))
    if answer is not None:
        span.reply = bodies.read_response(span, answer) or read_reply(answer)
    parts = (*(span.history.message.parts if span.history else ()), *(span.reply or ()))
    if any(part.content == gaps.REDACTION_MARK for part in parts):
        span.add_gap(gaps.REDACTED)
