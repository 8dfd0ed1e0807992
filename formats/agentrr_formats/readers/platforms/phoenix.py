"""Arize Phoenix: its spans dataframe, however it was saved, and the spans of its REST API.

Only the `context.*`, `parent_id`, `name`, time and `attributes.*` columns are read. Phoenix adds
its own OpenInference copies of `gen_ai.*` attributes, which can lose tool results, so the originals
are read.
"""

from collections.abc import Iterator

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr_formats.parsing.json_values import member, object_in, objects, structure, without_nulls
from agentrr_formats.readers.otel.span_dump import dumped_span
from agentrr_formats.readers.otel.span_fields import SpanRowReader, attributes_of, raw_record
from agentrr_formats.readers.row_reader import Row, fold_keys

_PREFIX = "attributes."
_SPAN_ID, _TRACE_ID = "context.span_id", "context.trace_id"
_FIELDS = ("name", "parent_id", "start_time", "end_time", "status_code", "status_message", "events")
# Phoenix nests the attributes that OpenInference numbers, and these are the lists that it makes.
_NUMBERED = (
    *("llm.input_messages", "llm.output_messages", "llm.tools", "documents", ".embeddings"),
    *(".tool_calls", ".contents", "gen_ai.prompt", "gen_ai.completion", "llm.request.functions"),
)
# The program's own values, which must not be taken apart.
_WHOLE = (
    *(".value", "metadata", "parameters", ".json_schema", ".arguments", ".variables", ".result"),
    *(".content", ".text", ".messages", "_instructions", ".definitions", ".args"),
)
# On arrival Phoenix converts each of these GenAI attributes to OpenInference, and keeps both.
_CONVERTED = {
    "gen_ai.input.messages": ("llm.input_messages.",),
    "gen_ai.system_instructions": ("llm.input_messages.",),
    "gen_ai.output.messages": ("llm.output_messages.",),
    "gen_ai.tool.definitions": ("llm.tools.",),
    "gen_ai.request.model": ("llm.model_name", "llm.invocation_parameters"),
    "gen_ai.response.finish_reasons": ("llm.finish_reason",),
    "gen_ai.usage.input_tokens": ("llm.token_count.",),
    "gen_ai.tool.call.arguments": ("tool.parameters",),
    "gen_ai.tool.call.result": ("output.",),
}


class Phoenix(SpanRowReader):
    name = "phoenix"
    version = 3
    row_name = "a Phoenix span"

    def is_row(self, row: Row) -> bool:
        is_listed = "span_kind" in row and "span_id" in member(row, "context")
        return is_listed or (_TRACE_ID in row and "name" in row)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        row = {key: value for key, value in row.items() if not _is_absent(value)}
        context = member(row, "context")
        span_id = context.get("span_id") or row.get(_SPAN_ID) or row.get(f"{_SPAN_ID}.1")
        span = dumped_span(fold_keys({key: row.get(key) for key in _FIELDS}) | {"spanid": span_id})
        for key, value in attributes_of(row.get("attributes")).items():
            _flatten(key, value, span.attributes)
        for column, value in row.items():
            if column.startswith(_PREFIX):
                key = column.removeprefix(_PREFIX)
                _flatten(key, value if key.endswith(_WHOLE) else structure(value), span.attributes)
        if row.get("span_kind", "UNKNOWN") != "UNKNOWN":
            span.attributes.setdefault("openinference.span.kind", row["span_kind"])
        for event in span.events:  # Parquet gives each event the attributes of all
            event.attributes = without_nulls(event.attributes)
        span.attributes = dict(sorted(_without_conversions(span.attributes).items()))
        yield raw_record(context.get("trace_id") or row.get(_TRACE_ID), span, self.name)


def _without_conversions(attributes: Row) -> Row:
    """The conversions can lose tool results, and would be read in place of the originals."""
    if "input.value" in attributes:  # so the program wrote OpenInference itself
        return attributes
    copies = [copy for key, made in _CONVERTED.items() if key in attributes for copy in made]
    response = {key: attributes.get(f"gen_ai.response.{key}") for key in ("id", "model")}
    if any(response.values()) and object_in(attributes.get("output.value")) == without_nulls(
        response
    ):
        copies.append("output.")
    starts = tuple(copies)
    return {key: value for key, value in attributes.items() if not key.startswith(starts)}


def _is_absent(value: Json) -> bool:
    """pandas has NaN wherever a span lacks a column."""
    return value is None or value != value


def _flatten(key: str, value: Json, attributes: Row) -> None:
    if isinstance(value, dict) and not key.endswith(_WHOLE):
        for name, inner in value.items():
            _flatten(f"{key}.{name}", inner, attributes)
    elif key.endswith(_NUMBERED) and objects(value):
        for number, item in enumerate(value):
            _flatten(f"{key}.{number}", item, attributes)
    elif not _is_absent(value):
        attributes[key] = value
