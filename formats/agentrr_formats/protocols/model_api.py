"""The base class of a model API. To add one, subclass it and list it in `registry.py`.

A reply is one JSON body, or the events that stream it. The abstract methods convert between a
step, a body and events. The others do what OpenAI and Anthropic do; override those that differ.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote

from agentrr.model import Json, Message, Part, Span, gaps
from agentrr.replay.server import exchange
from agentrr.replay.server.exchange import (
    JSON_TYPE,
    NO_ANSWER,
    STREAM_TYPE,
    Request,
    Response,
    Wire,
)
from agentrr.text.jsontext import dump_bytes, loads, parsed, text_of
from agentrr_formats.messages import bodies
from agentrr_formats.parsing.json_values import as_str
from agentrr_formats.protocols.errors import no_answer, recorded_error
from agentrr_formats.protocols.events import Object, fields, read_events
from agentrr_formats.protocols.provider import Provider

_LATER_ATTEMPT = re.compile(r"attempt=(?!1\b)")
_PARAMETER_ALIASES = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "stop": ("stop_sequences",),
}


class ModelApi(ABC):
    title: str
    provider: Provider
    path: str  # how the path of a model call ends
    stream_path: str | None = None  # how that of a streamed call ends, if it is another
    model_in_path: re.Pattern[str] | None = None  # its group is the model, if the body has none
    other_paths: tuple[str, ...] = ()  # not model calls, but recorded because agents need them
    pinnable: tuple[str, ...]  # the parameters that `record` can override
    stream_type = STREAM_TYPE

    @abstractmethod
    def build_body(self, step: Span, request: Object) -> Object:
        """Rebuild a response body from what a trace recorded. Raises Unservable."""

    @abstractmethod
    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        """The events that stream this body."""

    @abstractmethod
    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        """The body that these events add up to, and whether the stream reached its end."""

    @abstractmethod
    def tools_in(self, body: Object) -> list[Json]:
        """The name of each tool that the client is asked to run."""

    def serves(self, path: str) -> bool:
        return path.endswith((self.path, self.stream_path or self.path))

    def kept_as(self, path: str) -> str | None:
        """For a request that is no model call and is recorded all the same, what names it."""
        return next((ending for ending in self.other_paths if path.endswith(ending)), None)

    def read_request(self, request: Request) -> list[Message]:
        """Set the model, parameters and tools of `request.step`, and return the messages."""
        if self.model_in_path and (named := self.model_in_path.search(request.path)):
            request.step.model = unquote(named[1])
        return bodies.read_request(request.step, request.document) or []

    def set_parameter(self, request: Request, name: str, value: Json) -> None:
        """Give `request` a new `document` or `path` with this model or parameter. None drops it."""
        path = request.path
        if name == "model" and self.model_in_path and (named := self.model_in_path.search(path)):
            request.path = path[: named.start(1)] + quote(str(value), "@") + path[named.end(1) :]
        else:
            request.document = self.with_parameter(request, name, value)

    def with_parameter(self, request: Request, name: str, value: Json) -> Object:
        document = request.document
        key = next((key for key in _PARAMETER_ALIASES.get(name, ()) if key in document), name)
        return with_value(document, (key,), value)

    def wants_stream(self, request: Request) -> bool:
        if self.stream_path:
            return request.path.endswith(self.stream_path)
        return request.document.get("stream") is True

    def is_retry(self, request: Request) -> bool:
        headers = request.headers
        is_aws_retry = _LATER_ATTEMPT.search(headers.get("amz-sdk-request", ""))
        return headers.get("x-stainless-retry-count", "0") != "0" or bool(is_aws_retry)

    def update_tools(self, step: Span) -> None:
        wire = Wire.of(step)
        if wire is not None and step.tools and self.serves(wire.path):
            bodies.read_request(sent := Span(name=step.name), fields(parsed(wire.request)))
            step.tools = sent.tools

    def is_as_asked(self, recorded: Response, request: Request) -> bool:
        """Whether the recorded bytes are in the form that this request asks for."""
        return self.is_stream(recorded) == self.wants_stream(request)

    def is_stream(self, response: Response) -> bool:
        return response.content_type.startswith(self.stream_type)

    def decode_stream(self, stream: bytes) -> list[Object]:
        return read_events(stream)

    def encode_stream(self, events: Iterable[Object], request: Request) -> Response:
        """Server-sent events, each named by its type."""
        lines = (b"event: %b\ndata: %b\n\n" % (e["type"].encode(), dump_bytes(e)) for e in events)
        return Response(200, self.stream_type, b"".join(lines))

    def error_response(self, status: int, kind: str, error: str | Object) -> Response:
        """An error that the SDK does not retry. `error` is a message, or a whole recorded body."""
        if isinstance(error, str):
            details = {"type": kind, "message": error, "param": None, "code": None}
            error = {"type": "error", "error": details}
        return Response(status, JSON_TYPE, dump_bytes(error), {"x-should-retry": "false"})

    def rebuild_error(self, step: Span) -> Response:
        status, error = recorded_error(step)
        return no_answer(step) or self.error_response(status, "api_error", error)

    def read_reply(self, step: Span, body: Object) -> tuple[Part, ...] | None:
        return bodies.read_response(step, body)

    def read_error(self, step: Span, response: Response, body: Object) -> None:
        error = body.get("error")
        message = fields(error).get("message") or error or exchange.body_text(response.body[:2000])
        status = f"{response.status} " if response.status >= 300 else ""
        step.error = (status + text_of(message)).strip()
        step.error_type = as_str(fields(error).get("type") or fields(error).get("code"))

    def read_response(self, step: Span, response: Response) -> None:
        """Set the step's reply or error."""
        body, is_whole = self._body_of(response)
        if response.status >= 300 or body.get("error"):
            self.read_error(step, response, body)
            return
        step.reply = self.read_reply(step, body)
        if not is_whole:
            step.add_gap(gaps.CUT_OUTPUT)

    def requested_tools(self, response: Response) -> list[str]:
        return [str(name) for name in self.tools_in(self._body_of(response)[0])]

    def reply_to(self, request: Request, step: Span) -> Response:
        wire = Wire.of(step)
        if wire is not None and wire.status != NO_ANSWER and self.serves(wire.path):
            recorded = wire.reply()
            if recorded.status >= 300:
                # The SDK retries as it did then, since each attempt was recorded, but at once.
                headers = recorded.headers | {"retry-after-ms": "1"}
                return Response(recorded.status, recorded.content_type, recorded.body, headers)
            if self.is_as_asked(recorded, request):
                return recorded
            body, is_whole = self._body_of(recorded)
            if step.error is None and is_whole:
                return self._response_with(body, request)
            if step.error is None:
                message = "agentrr: the recorded answer broke off"
                return self.error_response(502, "api_error", message)
        if step.error is not None and not step.reply:
            return self.rebuild_error(step)
        return self._response_with(self.build_body(step, request.document), request)

    def _body_of(self, response: Response) -> tuple[Object, bool]:
        """The body, streamed or not, and whether it is whole."""
        if self.is_stream(response):
            return self.from_events(self.decode_stream(response.body))
        try:
            body = loads(response.body)
        except ValueError:
            return {}, False
        return (body, True) if isinstance(body, dict) else ({}, False)

    def _response_with(self, body: Object, request: Request) -> Response:
        if self.wants_stream(request):
            return self.encode_stream(self.to_events(body, request.document), request)
        return Response(200, JSON_TYPE, dump_bytes(body))


def with_value(document: Object, keys: Sequence[str], value: Json) -> Object:
    """A copy with the value under these keys, or without them if it is None."""
    key, *inner = keys
    if inner:
        value = with_value(fields(document.get(key)), inner, value) or None
    return {k: v for k, v in (document | {key: value}).items() if k != key or v is not None}
