"""The base class of a model API. To add one, subclass it and list it in `registry.py`.

A reply is one JSON body, or the events that stream it. The abstract methods convert between a
step, a body and events. The others do what OpenAI and Anthropic do; override those that differ.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from agentrr.model import Json, Message, Part, Span, gaps
from agentrr.replay.server import exchange
from agentrr.replay.server.exchange import JSON_TYPE, STREAM_TYPE, Request, Response, Wire
from agentrr.text.jsontext import dump_bytes, loads, text_of
from agentrr_formats.messages import bodies
from agentrr_formats.parsing.json_values import as_str
from agentrr_formats.protocols.errors import recorded_error
from agentrr_formats.protocols.events import Object, fields, read_events

_PARAMETER_ALIASES = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "stop": ("stop_sequences",),
}


@dataclass(frozen=True)
class Provider:
    """A vendor's server, and the environment variables through which its SDKs find it."""

    name: str
    default_url: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]  # a replay always sets these, since SDKs insist on a key
    path_prefix: str  # a live request goes to the provider with the longest prefix of its path
    request_header: str | None = None  # or to the one whose SDK sends this header
    token_variables: tuple[str, ...] = ()  # other credentials, replaced only where they are set
    base_path: str = ""  # the start of each path, if the base URL includes it
    response_headers: tuple[str, ...] = ()  # recorded, because the SDK reads them

    def url_for(self, path: str, environment: Mapping[str, str], upstream: str | None) -> str:
        """Where a request goes: to `upstream`, or else where it would go without agentrr."""
        if upstream is None:
            base = next(filter(None, map(environment.get, self.url_variables)), self.default_url)
        elif self.base_path and urlsplit(upstream).path.strip("/"):
            base = upstream
        else:
            base = upstream.rstrip("/").removesuffix("/v1") + self.base_path
        return base.rstrip("/") + path.removeprefix(self.base_path)


class ModelApi(ABC):
    title: str
    provider: Provider
    path: str  # how the path of a model call ends
    other_paths: tuple[str, ...] = ()  # not model calls, but recorded because agents need them
    pinnable: tuple[str, ...]  # the parameters that `record` can override
    stream_type = STREAM_TYPE

    @abstractmethod
    def build_body(self, step: Span, request: Object) -> Object:
        """Rebuild a response body from what a trace recorded."""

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
        return path.endswith(self.path)

    def read_request(self, request: Request) -> list[Message]:
        """Set the model, parameters and tools of `request.step`, and return the messages."""
        return bodies.read_request(request.step, request.document) or []

    def set_parameter(self, request: Request, name: str, value: Json) -> None:
        """Give `request` a new `document` or `path` with this model or parameter. None drops it."""
        document = request.document
        key = next((key for key in _PARAMETER_ALIASES.get(name, ()) if key in document), name)
        request.document = document | {key: value}
        if value is None:
            del request.document[key]

    def wants_stream(self, request: Request) -> bool:
        return request.document.get("stream") is True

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
        step.reply = bodies.read_response(step, body)
        if not is_whole:
            step.add_gap(gaps.CUT_OUTPUT)

    def requested_tools(self, response: Response) -> list[str]:
        return [str(name) for name in self.tools_in(self._body_of(response)[0])]

    def reply_to(self, request: Request, step: Span) -> Response:
        wire = Wire.of(step)
        if wire is not None and self.serves(wire.path):
            recorded = wire.reply()
            if recorded.status >= 300:
                # The SDK retries as it did then, since each attempt was recorded, but at once.
                headers = recorded.headers | {"retry-after-ms": "1"}
                return Response(recorded.status, recorded.content_type, recorded.body, headers)
            if self.is_stream(recorded) == self.wants_stream(request):
                return recorded
            body, is_whole = self._body_of(recorded)
            if step.error is None and is_whole:
                return self._response_with(body, request)
            if step.error is None:
                message = "agentrr: the recorded answer broke off"
                return self.error_response(502, "api_error", message)
        if step.error is not None and not step.reply:
            status, error = recorded_error(step)
            return self.error_response(status, "api_error", error)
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


def response_id(step: Span, prefix: str) -> str:
    return step.response_id or f"{prefix}agentrr{step.seq or 0}"


def call_id(step: Span, part: Part, index: int, prefix: str) -> str:
    return part.id or f"{prefix}agentrr{step.seq or 0}_{index}"


def model_name(step: Span, request: Object) -> Json:
    return step.response_model or step.model or request.get("model", "")
