"""An HTTP exchange that is no model call, and the span in which a run keeps it."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import parse_qs, unquote

from agentrr.model import Json, Run, Span
from agentrr.model.gaps import REDACTION_MARK
from agentrr.replay.network.policy import Destination
from agentrr.replay.network.traffic import Attempt
from agentrr.replay.server.exchange import Response, body_bytes, body_text
from agentrr.text.jsontext import dumps, parsed

# From text, and a set to which it adds what it finds: the text without its credentials.
RemoveCredentials: TypeAlias = Callable[[str, set[str]], str]

HTTP_RUN = "record.http"  # the attribute of a run whose exchanges were all kept
_STATUS, _HEADERS, _COOKIES = "exchange.status", "exchange.headers", "exchange.cookie_names"
LARGEST_BODY = 16 * 2**20
_BOUNDARY = re.compile(r'boundary="?([^";]+)')


@dataclass(frozen=True)
class HttpCall:
    """A request that the agent sent to another server. Any part of it may hold a credential."""

    attempt: Attempt
    is_tls: bool
    query: str
    headers: Mapping[str, str]
    body: bytes


def is_exchange(span: Span) -> bool:
    return span.kind == "other" and _STATUS in span.attributes


def has_http(run: Run) -> bool:
    """Whether it was recorded with --http, or is a fork of a run that was."""
    return run.attributes.get(HTTP_RUN) is True or any(map(is_exchange, run.spans))


def request_span(call: HttpCall, clean: Callable[[str], str]) -> Span:
    """The request, without its headers. `clean` takes the credentials out of a text."""
    parts = {"query": _form(call.query), "body": _body(call)}
    sent = dumps({name: part for name, part in parts.items() if part})
    name = clean(unquote(str(call.attempt)))
    return Span(name=name, input=clean(sent), start_ns=time.time_ns(), attributes={_STATUS: 0})


def _form(text: str) -> dict[str, Json]:
    fields = parse_qs(text, keep_blank_values=True, errors="surrogateescape")
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _body(call: HttpCall) -> Json:
    if len(call.body) > LARGEST_BODY:
        return f"{len(call.body):,} bytes"
    text, kind = body_text(call.body), call.headers.get("Content-Type", "")
    if boundary := _BOUNDARY.search(kind):  # which is new for every request
        return text.replace(boundary[1], "boundary")
    value = parsed(text)  # before the type is believed: curl and urllib call everything a form
    return _form(text) if isinstance(value, str) and "form-urlencoded" in kind else value


def set_response(span: Span, head: Response, body: str | None) -> None:
    """`body` is None where it was not kept. Of cookies, only the names are."""
    span.output, span.end_ns = body, time.time_ns()
    headers = {"content-type": head.content_type, **head.headers}
    cookies = [line.partition("=")[0] for line in headers.pop("set-cookie", "").splitlines()]
    span.attributes = {_STATUS: head.status, _HEADERS: headers}
    span.attributes |= {_COOKIES: cookies} if cookies else {}


def response_of(span: Span) -> Response:
    """A run is untrusted, so its attributes may be of any type."""
    status, kept = span.attributes[_STATUS], span.attributes.get(_HEADERS)
    headers = {name: str(value) for name, value in kept.items()} if isinstance(kept, dict) else {}
    if isinstance(cookies := span.attributes.get(_COOKIES), list):
        headers["set-cookie"] = "\n".join(f"{name}={REDACTION_MARK}; Path=/" for name in cookies)
    status = status if isinstance(status, int) and 200 <= status < 1000 else 0
    return Response(status, headers.pop("content-type", ""), body_bytes(span.output or ""), headers)


def attempts_of(span: Span) -> list[Attempt]:
    """What an exchange's name may stand for: it leaves out port 80 and port 443."""
    method, _, address = span.name.partition(" ")
    place, slash, path = address.partition("/")
    host, colon, port = place.rpartition(":")
    host, ports = (host, [int(port)]) if colon and port.isdecimal() else (place, [80, 443])
    return [Attempt(Destination(host.strip("[]"), p), "http", method, slash + path) for p in ports]
