"""Langfuse: the UI's download, the API's answers, the SDK's dumps, and batch and blob exports.

A `GENERATION` is a model call, unless it is an embedding or wraps other generations. Its `model` is
taken as the one that answered, since integrations overwrite the one asked for.
`metadata.attributes` are read by their own convention first, unless the export shortened them.
Cached tokens, which Langfuse counts apart, are added to the input. Langfuse's OpenAI client records
`top_p` and others even when they were not sent; at their defaults they go to the attribute
`default_params`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, is_global_id
from agentrr.model.cost import dollars
from agentrr.text.jsontext import is_cut, loads, parsed, text_of
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.platforms import LANGFUSE
from agentrr_formats.conventions.raw_span import RawSpan, scope_name
from agentrr_formats.conventions.unwrap import outcome_in, run_input_in
from agentrr_formats.messages.bodies import count
from agentrr_formats.parsing.json_values import (
    as_str,
    first,
    json_or_text,
    member,
    object_in,
    objects,
)
from agentrr_formats.readers.otel.span_fields import resource_of
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys, row_record

_TRACE, _OBSERVATION, _SCORE = "langfuse-trace", "langfuse-observation", "langfuse-score"
_NESTED = {"observations": _OBSERVATION, "scores": _SCORE}
_OF_OBSERVATIONS = ("parentobservationid", "usagedetails", "modelparameters", "completionstarttime")
_OF_TRACES = ("htmlpath", "bookmarked", "observations")
_INGESTED = re.compile(r"(trace|span|generation|event|observation|score)-(create|update)")
_ATTRIBUTES = {
    "userid": "user.id",
    **{key: key for key in ("release", "version", "environment", "tags")},
    "promptname": "prompt.name",
    "promptversion": "prompt.version",
}
_MESSAGES = ("llm.input_messages", "llm.output_messages", "gen_ai.prompt", "gen_ai.completion")
_SHORTENED = 200  # characters of a metadata value that the API gives unless asked for more


class Langfuse(RowReader):
    name = family = "langfuse"
    row_name = "a Langfuse trace, observation or score"

    def is_row(self, row: Row) -> bool:
        is_download = _form(member(row, "trace")) is not None and "observations" in row
        return is_download or _form(row) is not None or _ingested(row) is not None

    def records_in_row(self, row: Row) -> Iterator[Record | str]:
        """A program may choose any trace id. It is unique within its project."""
        has_project = "projectid" in fold_keys(member(row, "trace") or row)
        for item in self._records_of(row):
            if isinstance(item, Record):
                item.is_global |= has_project
            yield item

    def _records_of(self, row: Row) -> Iterator[Record | str]:
        if (ingested := _ingested(row)) is not None:
            yield _record(*ingested)
            return
        trace = member(row, "trace") or row
        # A table's row lacks its empty cells, and so perhaps those that its format is known by.
        is_trace = field_names(trace) & {"timestamp", "traceid"} == {"timestamp"}
        form = _form(trace) or (_TRACE if is_trace else _OBSERVATION)
        if form != _TRACE:
            yield _record(form, trace)
            return
        yield _record(_TRACE, {k: v for k, v in trace.items() if k not in _NESTED})
        for holder in (row, trace) if trace is not row else (row,):
            for key, form in _NESTED.items():
                for item in objects(holder.get(key)):  # a list of traces has only their ids
                    try:
                        yield _record(form, {"traceId": trace.get("id")} | item)
                    except ValueError as error:
                        yield str(error)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        return [draft for own in _by_project(records) for draft in self._drafts(own, refuse)]

    def _drafts(self, records: Sequence[Record], refuse: Refuse) -> list[Draft]:
        traces, scores = merged_rows(records, _TRACE), merged_rows(records, _SCORE)
        observations = merged_rows(records, _OBSERVATION)
        trace = traces[0][1] if traces else {}
        spans = spans_of(observations, _span, refuse)
        if not spans and trace:
            spans = [RawSpan(span_id=None, name=_name(trace), start_ns=trace.get("timestamp"))]
        if not spans:
            for record, _ in scores:
                refuse(record, "a score of a trace that is not here")
            return []
        draft = draft_of(records[0].trace_id, spans)
        sessions = (as_str(row.get("sessionid")) for _, row in traces + observations)
        draft.session_id = min(filter(None, sessions), default=draft.session_id)
        if (asked := _content(trace.get("input"))) is not None:
            draft.input = run_input_in(text_of(asked))
        if (answer := _content(trace.get("output"))) is not None:
            draft.outcome = outcome_in(text_of(answer))
        draft.attributes = _run_attributes(trace) | _user_metadata(object_in(trace.get("metadata")))
        if scores:
            rows = [row for _, row in scores]
            values = (row.get("stringvalue") or json_or_text(row.get("value")) for row in rows)
            named = zip(map(_name, rows), values, strict=True)
            draft.attributes["scores"] = dict(sorted(named, key=str))
        return [draft]


def _by_project(records: Sequence[Record]) -> Iterable[Sequence[Record]]:
    """A record that names no project is of the same one as the record before it."""
    if is_global_id(records[0].trace_id):
        return [records]
    projects: dict[str | None, list[Record]] = {}
    project = None
    for record in records:
        project = as_str(loads(record.data).get("projectid")) or project
        projects.setdefault(project, []).append(record)
    return projects.values() if None not in projects else [records]


def _form(row: Row) -> str | None:
    names = field_names(row)
    is_marked = not names.isdisjoint(_OF_OBSERVATIONS) or {"starttime", "projectid"} <= names
    if {"id", "traceid", "type"} <= names and is_marked:
        return _OBSERVATION
    if {"id", "name", "datatype", "source"} <= names:
        return _SCORE
    has_marks = not names.isdisjoint(_OF_TRACES) or {"projectid", "environment"} <= names
    return _TRACE if {"id", "timestamp"} <= names and has_marks and "traceid" not in names else None


def _ingested(row: Row) -> tuple[str, Row] | None:
    """An event of the ingestion API, which the SDKs sent before they took up OpenTelemetry."""
    found = _INGESTED.fullmatch(str(row.get("type")))
    if found is None or not member(row, "body"):
        return None
    form = {"trace": _TRACE, "score": _SCORE}.get(found[1], _OBSERVATION)
    return form, {"type": found[1].upper()} | row["body"]


def _record(form: str, row: Row) -> Record:
    fields = parse_times(fold_keys(row), "starttime", "endtime", "timestamp")
    if form == _SCORE and (subject := fold_keys(object_in(fields.get("subject")))):
        is_of_trace = subject.get("kind") == "trace"
        fields.setdefault("traceid", subject.get("id" if is_of_trace else "traceid"))
    noun = form.replace("-", " ").capitalize()
    return row_record(fields, form, noun, "id" if form == _TRACE else "traceid")


def _name(row: Row) -> str:
    return text_of(row.get("name", ""))


def _content(value: Json) -> Json:
    """Exports encode content as JSON once, twice or not at all."""
    if isinstance(value, str) and value.startswith('"'):
        value = json_or_text(value)
    return None if value in ("", "null") else value


def _run_attributes(row: Row) -> Row:
    facts = {name: parsed(row.get(key)) for key, name in _ATTRIBUTES.items()}
    return {name: value for name, value in facts.items() if value}


def _user_metadata(metadata: Row) -> Row:
    kept_apart = ("attributes", "resourceAttributes", "scope")
    return {key: value for key, value in metadata.items() if key.split(".")[0] not in kept_apart}


def _part(metadata: Row, key: str) -> Row:
    """Nested in the UI's download and the API, and under dotted keys in newer exports."""
    start = key + "."
    flat = {name.removeprefix(start): v for name, v in metadata.items() if name.startswith(start)}
    return object_in(metadata.get(key)) | flat


def _original_attributes(metadata: Row) -> Row:
    """The span's OpenTelemetry attributes. Where they were shortened, `input` and `output` win."""
    attributes = _part(metadata, "attributes")
    texts = {key: value for key, value in attributes.items() if isinstance(value, str)}
    cut = [key for key, text in texts.items() if len(text) == _SHORTENED or is_cut(text)]
    unsafe = (*cut, *_MESSAGES) if cut else ()
    return {f"metadata.{k}" if k.startswith(unsafe) else k: v for k, v in attributes.items()}


def _total_cost(row: Row) -> Row | None:
    """Zero stands where Langfuse knew no price."""
    total = dollars(first(row, "totalcost", "calculatedtotalcost", "totalprice"))
    return {"total": total} if total else None


def _span(row: Row) -> RawSpan:
    metadata = object_in(row.get("metadata"))
    counted = {"input": first(row, "inputusage", "prompttokens")}
    counted["output"] = first(row, "outputusage", "completiontokens")
    usage = object_in(row.get("usagedetails")) or object_in(row.get("usage")) or counted
    stated = {
        "type": text_of(row.get("type", "span")).lower(),
        "input": _content(row.get("input")),
        "output": _content(row.get("output")),
        "model.name": first(row, "model", "providedmodelname"),
        "model.parameters": object_in(row.get("modelparameters")) or None,
        # Zero is what the API gives where nothing was counted.
        "usage_details": usage if any(map(count, usage.values())) else None,
        "cost_details": object_in(row.get("costdetails")) or _total_cost(row),
    }
    scope = _part(metadata, "scope")
    return RawSpan(
        span_id=as_str(row.get("id")),
        parent_id=as_str(row.get("parentobservationid")),
        name=_name(row),
        start_ns=row.get("starttime"),
        end_ns=row.get("endtime"),
        failed=row.get("level") == "ERROR",
        status_message=as_str(row.get("statusmessage")),
        attributes=_run_attributes(row)
        | _user_metadata(metadata)
        | _original_attributes(metadata)
        | {LANGFUSE + key: value for key, value in stated.items() if value is not None},
        resource=resource_of(_part(metadata, "resourceAttributes")),
        scope=scope_name(scope.get("name"), scope.get("version")),
    )
