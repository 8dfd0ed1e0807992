"""Helicone's requests, as its API, its export scripts and its dashboard give them."""

from agentrr.model import Json, Kind, Span, gaps
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.bodies import count
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, objects, structure
from agentrr_formats.protocols.steps import api_for
from agentrr_formats.readers.gateways.call_log import Call, CallLog, with_values
from agentrr_formats.readers.row_reader import Row, field_names, fold_keys

_LOGGED_KINDS: dict[str, Kind] = {"tool": "tool", "vector_db": "retrieval", "data": "other"}
_OTHER_APIS = ("embed", "moderations", "images", "audio", "rerank")
# The dashboard's rows have the API's fields under other names.
_DASHBOARD = {
    "createdAt": "requestcreatedat",
    "customProperties": "requestproperties",
    "latency": "delayms",
    "path": "requestpath",
    "user": "requestuserid",
}


class Helicone(CallLog):
    name = family = "helicone"
    row_name = "a Helicone request"
    not_content = frozenset(["helicone_message"])  # a note that stands in for a body

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        return "heliconemetadata" in names or {"requestcreatedat", "responsestatus"} <= names

    def call_in(self, row: Row) -> Call:
        fields = _api_fields(fold_keys(row))
        stored = object_in(fields.get("signedbodycontent"))
        request = _body(stored.get("request") or fields.get("requestbody"))
        response = _body(stored.get("response") or fields.get("responsebody"))
        path = text_of(fields.get("targeturl") or fields.get("requestpath", "")).partition("?")[0]
        kind: Kind = "other" if any(f"/{word}" in path for word in _OTHER_APIS) else "llm"
        name = "chat" if kind == "llm" else path.rpartition("/")[2]
        if isinstance(request, dict) and str(request.get("_type")) in _LOGGED_KINDS:
            kind, request = _LOGGED_KINDS[request["_type"]], _without(request, "_type")
            name = text_of(first(request, "toolName", "databaseName", "name") or kind)
            request = request.get("input", _without(request, "toolName"))
            response = _without(response, "_type", "toolName")
        properties = object_in(fields.get("properties")) | object_in(
            fields.get("requestproperties")
        )
        named = {key.lower(): value for key, value in properties.items()}
        start, delay = time_of(fields.get("requestcreatedat")), count(fields.get("delayms"))
        end = start + delay * 10**6 if start and delay and delay < 10**9 else None
        facts = {"user": fields.get("requestuserid"), "path": path}
        return Call(
            id=as_str(first(fields, "requestid", "responseid")),
            name=name,
            kind=kind,
            start_ns=start,
            end_ns=end or time_of(fields.get("responsecreatedat")),
            request=request,
            response=None
            if (error := _error(fields.get("responsestatus"), response))
            else response,
            error=error,
            model=fields.get("requestmodel") or fields.get("model"),
            provider=text_of(fields.get("provider", "")).lower(),
            usage={"input": fields.get("prompttokens"), "output": fields.get("completiontokens")},
            cost=first(fields, "costusd", "cost"),
            caller=facts["user"],
            session=as_str(named.get("helicone-session-id")),
            attributes=properties
            | with_values(facts | {"scores": structure(fields.get("scores"))}),
        )

    def span_of(self, call: Call, trace: Trace) -> Span:
        """Helicone's own sum of a stream may lack the tool calls, so the events are added up."""
        streamed = call.response.get("streamed_data") if isinstance(call.response, dict) else None
        # A line that is not JSON, such as the last, is logged as a parsing error.
        events = [event for event in objects(streamed) if event.keys() != {"data", "error"}]
        is_whole = True
        if events and (api := api_for("POST", text_of(call.attributes.get("path", "")))):
            call.response, is_whole = api.from_events(events)
        span = super().span_of(call, trace)
        if not is_whole:
            span.add_gap(gaps.CUT_OUTPUT)
        return span


def _api_fields(fields: Row) -> Row:
    if not (facts := object_in(fields.get("heliconemetadata"))):
        return fields
    raw = object_in(fields.get("raw"))
    bodies = {"requestbody": raw.get("request"), "responsebody": raw.get("response")}
    renamed = fold_keys({_DASHBOARD.get(key, key): value for key, value in facts.items()})
    return fields | renamed | bodies | {"responsestatus": member(facts, "status").get("code")}


def _body(value: Json) -> Json:
    """None for the note that stands where a body was too large, omitted or not fetched."""
    if isinstance(value, str) and value.startswith('{""'):
        value = value.replace('""', '"')  # the export script's CSV escapes quotes twice
    body = structure(value)
    is_note = isinstance(body, dict) and "helicone_message" in body
    return None if is_note else body or None


def _without(body: Json, *keys: str) -> Json:
    return {k: v for k, v in body.items() if k not in keys} if isinstance(body, dict) else body


def _error(status: Json, response: Json) -> str | None:
    code = text_of(status).removesuffix(".0")
    if code in ("-1", "-3", "-4"):
        return {"-1": "timed out", "-3": "cancelled", "-4": "blocked as a threat"}[code]
    if (count(code) or 0) < 400:
        return None
    said = member(response, "error").get("message") or response
    return f"{code} {text_of(said)}" if said else code
