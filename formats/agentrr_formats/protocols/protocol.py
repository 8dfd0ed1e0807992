"""What the model APIs have in common: a reply is one JSON body, or the events that spell it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from agentrr.model.run import Json, Part, Span
from agentrr.model.times import SECOND
from agentrr.replay.server.exchange import JSON_TYPE, STREAM_TYPE, Request, Response, Wire
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.protocols.errors import error_response, recorded_error
from agentrr_formats.protocols.events import read_events, write_events

_SPELLINGS = {
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "stop": ("stop_sequences",),
}


class ModelApi(ABC):
    provider: str
    path: str  # how its URLs end
    pins: tuple[str, ...]  # the parameters that `record` can pin
    names_events = True

    @abstractmethod
    def body(self, step: Span, request: dict[str, Json]) -> dict[str, Json]:
        """Rebuild a response from what a trace recorded."""

    @abstractmethod
    def unfold(self, body: dict[str, Json], request: dict[str, Json]) -> Iterator[dict[str, Json]]:
        """The events that stream this body."""

    @abstractmethod
    def fold(self, events: list[dict[str, Json]]) -> tuple[dict[str, Json], bool]:
        """The body that these events spell, and whether the stream reached its end."""

    @abstractmethod
    def tools_in(self, body: dict[str, Json]) -> list[Json]:
        """The name of each tool that the client is asked to run."""

    def read(self, response: Response) -> tuple[dict[str, Json], bool]:
        """The body, streamed or not, and whether it is whole."""
        if response.is_stream:
            return self.fold(read_events(response.body))
        try:
            body = loads(response.body)
        except ValueError:
            return {}, False
        return (body, True) if isinstance(body, dict) else ({}, False)

    def tools_asked(self, response: Response) -> list[str]:
        return [str(name) for name in self.tools_in(self.read(response)[0])]

    def pinned(self, document: dict[str, Json], values: Mapping[str, Json]) -> dict[str, Json]:
        return document | {name: values[name] for name in self.pins if name in values}

    def with_setting(self, document: dict[str, Json], name: str, value: Json) -> dict[str, Json]:
        key = next((key for key in _SPELLINGS.get(name, ()) if key in document), name)
        return {k: v for k, v in (document | {key: value}).items() if k != key or v is not None}

    def reply_to(self, request: Request, step: Span) -> Response:
        wants_stream = request.document.get("stream") is True
        wire = Wire.of(step)
        if wire is not None and wire.path.endswith(self.path):
            recorded = wire.reply()
            if recorded.status >= 300:
                # The SDK retries as it did then, since each attempt was recorded, but at once.
                headers = recorded.headers | {"retry-after-ms": "1"}
                return Response(recorded.status, recorded.content_type, recorded.body, headers)
            if recorded.is_stream == wants_stream:
                return recorded
            body, is_whole = self.read(recorded)
            if step.error is None and not is_whole:
                return error_response(502, "api_error", "agentrr: the recorded answer broke off")
            if step.error is None:
                return self._framed(body, request.document, wants_stream)
        if step.error is not None and not step.reply:
            return recorded_error(step)
        return self._framed(self.body(step, request.document), request.document, wants_stream)

    def _framed(self, body: dict[str, Json], request: dict[str, Json], stream: bool) -> Response:
        if not stream:
            return Response(200, JSON_TYPE, dump_bytes(body))
        events = write_events(self.unfold(body, request), self.names_events)
        return Response(200, STREAM_TYPE, events)


def response_id(step: Span, prefix: str) -> str:
    return step.response_id or f"{prefix}agentrr{step.seq or 0}"


def call_id(step: Span, part: Part, index: int, prefix: str) -> str:
    return part.id or f"{prefix}agentrr{step.seq or 0}_{index}"


def model_name(step: Span, request: dict[str, Json]) -> Json:
    return step.response_model or step.model or request.get("model", "")


def created(step: Span) -> int:
    return (step.start_ns or 0) // SECOND


def has_calls(step: Span) -> bool:
    return any(part.type == "tool_call" for part in step.reply or ())
