"""MLflow's traces, in schemas 2 and 3, alone or as rows of `search_traces`.

Types `CHAT_MODEL`, `LLM`, `TOOL`, `RETRIEVER`, `RERANKER` and `GUARDRAIL` are steps.
`mlflow.trace.session` is the session.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json
from agentrr.text.jsontext import loads
from agentrr_formats.parsing.json_values import (
    as_str,
    first,
    json_or_text,
    member,
    object_in,
    objects,
    structure,
)
from agentrr_formats.readers.otel.span_dump import dumped_span
from agentrr_formats.readers.otel.span_fields import SpanRowReader, raw_record
from agentrr_formats.readers.row_reader import Row, fold_keys, record_of

_INFO = "mlflow-info"
_METADATA = ("trace_metadata", "request_metadata")
_SESSION = "mlflow.trace.session"
# Copies of what the spans hold, or facts about the store.
_NOT_ATTRIBUTES = (
    *("mlflow.traceInputs", "mlflow.traceOutputs", "mlflow.trace.size", "mlflow.trace.spans"),
    *("mlflow.trace.infoFinalized", "mlflow.trace.tokenUsage", "mlflow.artifactLocation"),
)


class Mlflow(SpanRowReader):
    name = family = "mlflow"
    row_name = "an MLflow trace"

    def is_row(self, row: Row) -> bool:
        info = member(row, "info") or row
        has_id = "trace_id" in info or "request_id" in info
        is_trace = has_id and not info.keys().isdisjoint((*_METADATA, "trace_location"))
        return is_trace or "mlflow.traceRequestId" in member(row, "attributes")

    def records_in_row(self, row: Row) -> Iterator[Record | str]:
        if "mlflow.traceRequestId" in (attributes := member(row, "attributes")):
            info, spans = {"trace_id": json_or_text(attributes["mlflow.traceRequestId"])}, [row]
        else:
            row = object_in(row.get("trace")) or row
            info = member(row, "info") or row
            spans = objects(structure((member(row, "data") or row).get("spans")))
        if (trace_id := as_str(first(info, "trace_id", "request_id"))) is None:
            raise ValueError("an MLflow trace with no id")
        if not spans:
            raise ValueError(f"MLflow trace {trace_id[:40]} was exported without its spans")
        yield record_of(trace_id, _INFO, _run_attributes(info))
        for span in spans:
            try:
                yield _span_record(trace_id, span)
            except ValueError as error:
                yield str(error)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        spans = [record for record in records if record.form != _INFO]
        drafts = list(super().build(spans, refuse)) if spans else []
        for draft in drafts:
            for facts in sorted(record.data for record in records if record.form == _INFO):
                draft.attributes |= loads(facts)
            draft.session_id = as_str(draft.attributes.get(_SESSION)) or draft.session_id
        return drafts


def _span_record(trace_id: str, row: Row) -> Record:
    span = dumped_span(fold_keys(row))
    # Every value is JSON. The convention decodes MLflow's own, since they are so in OTLP too.
    others = {k: json_or_text(v) for k, v in span.attributes.items() if not k.startswith("mlflow.")}
    span.attributes = span.attributes | others
    return replace(raw_record(trace_id, span, "mlflow"), trace_id=trace_id)


def _run_attributes(info: Row) -> Row:
    stated = object_in(first(info, *_METADATA)) | object_in(info.get("tags"))
    facts = {key: value for key, value in stated.items() if not key.startswith(_NOT_ATTRIBUTES)}
    assessments: dict[str, Json] = {
        str(first(item, "assessment_name", "name")): member(item, "feedback").get("value")
        for item in objects(structure(info.get("assessments")))
        if "feedback" in item
    }
    return dict(sorted(facts.items())) | ({"assessments": assessments} if assessments else {})
