"""W&B Weave's calls, as its UI exports them and its API streams them."""

from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model.run import Draft, Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.flattened import take_tree
from agentrr_formats.conventions.platforms import kind_named
from agentrr_formats.conventions.raw_span import Observed, RawSpan, SpanEvent
from agentrr_formats.conventions.reading import member
from agentrr_formats.messages.bodies import is_request, is_response
from agentrr_formats.messages.chat import word
from agentrr_formats.parsing.literals import structure
from agentrr_formats.readers.otel.rows import Row, RowReader, folded, record_of
from agentrr_formats.readers.otel.traces import draft_of
from agentrr_formats.readers.platforms.merged import merged_rows, object_in, spans_of, times_checked

_REF = "weave:///"
_BOOKKEEPING = ("_type", "_class_name", "_bases", "__class__")
_NESTED = ("inputs", "output", "attributes", "summary")
_MODEL_OPS = ("completions.create", "messages.create", "responses.create", "generate_content")


class Weave(RowReader):
    name = "weave"
    family = "weave"
    what = "a Weave call"

    def holds(self, row: Row) -> bool:
        return {"op_name", "id", "trace_id"} <= row.keys()

    def cut(self, row: Row) -> Iterator[Record]:
        nested = {key: take_tree(row, key) for key in _NESTED}  # a table has `inputs.model`
        fields = times_checked(folded(nested) | folded(row), "startedat", "endedat")
        if (trace_id := word(fields.get("traceid"))) is None:
            raise ValueError("a Weave call with no trace id")
        yield record_of(trace_id, self.name, fields)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        rows = merged_rows(records)
        draft = draft_of(records[0].trace_id, spans_of(rows, _span, refuse))
        threads = (word(row.get("threadid")) for _, row in rows)
        draft.session_id = min(filter(None, threads), default=draft.session_id)
        return [draft]


def _span(row: Row) -> RawSpan:
    op = text_of(row.get("opname", ""))
    name = op.rpartition("/op/")[2].partition(":")[0] if op.startswith(_REF) else op
    attributes = dict(object_in(row.get("attributes")))
    kind = kind_named(member(attributes, "weave").get("kind"))
    attributes.pop("weave", None)
    inputs, output = _plain(structure(row.get("inputs"))), _plain(row.get("output"))
    if isinstance(inputs, dict):
        inputs.pop("self", None)
    is_known = name.lower().endswith(_MODEL_OPS) or is_response(parsed(output))
    if kind is None and is_known and is_request(inputs):
        kind = "llm"
    if kind == "llm" and isinstance(inputs, dict):
        # A reference names an object that the export does not hold.
        attributes |= {key: inputs.pop(key) for key in list(inputs) if _is_ref(inputs[key])}
        inputs = {
            key: parsed(value) if key in ("messages", "tools") else value
            for key, value in inputs.items()
        }
        inputs = inputs if is_request(inputs) else None
        output = None if _is_ref(output) else output
    usages = list(member(object_in(row.get("summary")), "usage").values())
    return RawSpan(
        span_id=word(row.get("id")),
        parent_id=word(row.get("parentid")),
        name=name,
        start_ns=row.get("startedat"),
        end_ns=row.get("endedat"),
        failed=bool(row.get("exception")),
        status_message=word(row.get("exception")),
        attributes=attributes,
        events=_raised(object_in(row.get("exception"))),
        observed=Observed(
            kind=kind, input=inputs, output=output, usage=usages[0] if len(usages) == 1 else None
        ),
    )


def _raised(exception: Row) -> list[SpanEvent]:
    attributes = {f"exception.{key}": value for key, value in exception.items()}
    return [SpanEvent("exception", None, attributes)] if attributes else []


def _is_ref(value: Json) -> bool:
    return isinstance(value, str) and value.startswith(_REF)


def _plain(value: Json) -> Json:
    """Without the fields in which Weave notes an object's class."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if key not in _BOOKKEEPING}
    return [_plain(item) for item in value] if isinstance(value, list) else value
