"""W&B Weave's calls, as its UI exports them and its API streams them.

A call is a model call if Weave marks it as one, or if it takes a model API's request and gives its
response. Outside the messages, a `weave:///` reference is compared as text.
"""

from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.cost import total_of
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.platforms import kind_named
from agentrr_formats.conventions.raw_span import Observed, RawSpan, SpanEvent
from agentrr_formats.messages.bodies import is_request, is_response
from agentrr_formats.parsing.json_values import (
    as_str,
    member,
    object_in,
    objects,
    structure,
    take_tree,
)
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import Row, RowReader, fold_keys, row_record

_REF = "weave:///"
_BOOKKEEPING = ("_type", "_class_name", "_bases", "__class__")
_NESTED = ("inputs", "output", "attributes", "summary")
_MODEL_OPS = ("completions.create", "messages.create", "responses.create", "generate_content")


class Weave(RowReader):
    name = family = "weave"
    row_name = "a Weave call"

    def is_row(self, row: Row) -> bool:
        return {"op_name", "id", "trace_id"} <= row.keys()

    def records_in_row(self, row: Row) -> Iterator[Record]:
        nested = {key: take_tree(row, key) for key in _NESTED}  # a table has `inputs.model`
        fields = parse_times(fold_keys(nested) | fold_keys(row), "startedat", "endedat")
        yield row_record(fields, self.name, "Weave call")

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        rows = merged_rows(records, self.name)
        draft = draft_of(records[0].trace_id, spans_of(rows, _span, refuse))
        threads = (as_str(row.get("threadid")) for _, row in rows)
        draft.session_id = min(filter(None, threads), default=draft.session_id)
        return [draft]


def _span(row: Row) -> RawSpan:
    op = text_of(row.get("opname", ""))
    name = op.rpartition("/op/")[2].partition(":")[0] if op.startswith(_REF) else op
    attributes = dict(object_in(row.get("attributes")))
    kind = kind_named(member(attributes, "weave").get("kind"))
    attributes.pop("weave", None)
    inputs, output = _cleaned(structure(row.get("inputs"))), _cleaned(row.get("output"))
    if isinstance(inputs, dict):
        inputs.pop("self", None)
    is_known = name.lower().endswith(_MODEL_OPS) or is_response(parsed(output))
    if kind is None and is_known and is_request(inputs):
        kind = "llm"
    if kind == "llm" and isinstance(inputs, dict):
        # A reference names an object that the export does not hold.
        attributes |= {key: inputs.pop(key) for key in list(inputs) if _is_ref(inputs[key])}
        inputs |= {key: parsed(inputs[key]) for key in ("messages", "tools") if key in inputs}
        inputs = inputs if is_request(inputs) else None
        output = None if _is_ref(output) else output
    usages = list(member(object_in(row.get("summary")), "usage").values())
    usage = usages[0] if len(usages) == 1 else None
    raised = {f"exception.{key}": value for key, value in object_in(row.get("exception")).items()}
    return RawSpan(
        span_id=as_str(row.get("id")),
        parent_id=as_str(row.get("parentid")),
        name=name,
        start_ns=row.get("startedat"),
        end_ns=row.get("endedat"),
        failed=bool(row.get("exception")),
        status_message=as_str(row.get("exception")),
        attributes=attributes,
        events=[SpanEvent("exception", None, raised)] if raised else [],
        observed=Observed(kind=kind, input=inputs, output=output, usage=usage, cost=_cost(row)),
    )


def _cost(row: Row) -> Json:
    """It is there, by model, if the query had `include_costs`."""
    models = member(member(object_in(row.get("summary")), "weave"), "costs").values()
    amounts = {
        f"{number} {key}": amount
        for number, model in enumerate(objects(list(models)))
        for key, amount in model.items()
        if key.endswith("_total_cost")
    }
    return total_of(amounts)


def _is_ref(value: Json) -> bool:
    return isinstance(value, str) and value.startswith(_REF)


def _cleaned(value: Json) -> Json:
    """Without the fields in which Weave notes an object's class."""
    if isinstance(value, dict):
        return {key: _cleaned(inner) for key, inner in value.items() if key not in _BOOKKEEPING}
    return [_cleaned(item) for item in value] if isinstance(value, list) else value
