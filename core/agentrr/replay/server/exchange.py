"""HTTP requests and responses, and the form in which a step keeps their bytes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from agentrr.model import Json, Span
from agentrr.text.decoding import reversible_text
from agentrr.text.jsontext import dumps, loads

JSON_TYPE = "application/json"
STREAM_TYPE = "text/event-stream"
NO_ANSWER = 0  # the status of a request that got no response
SINK_PATH = "/discard"  # takes what trace exporters send, and keeps none of it


class Response(msgspec.Struct, frozen=True):
    status: int
    content_type: str
    body: bytes
    headers: dict[str, str] = {}
    silence: float = 0  # with NO_ANSWER, the seconds until the connection is dropped


class Wire(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `Span.wire` holds, as JSON. Bodies are decompressed, and otherwise as they were sent."""

    path: str
    request: str
    status: int
    content_type: str
    response: str
    headers: dict[str, str] = {}  # the few of the response's that an SDK acts on

    @classmethod
    def of(cls, step: Span) -> "Wire | None":
        try:
            return None if step.wire is None else msgspec.convert(loads(step.wire), cls)
        except (ValueError, msgspec.ValidationError):
            return None

    def dump(self) -> str:
        return dumps(self)

    def reply(self) -> Response:
        return Response(self.status, self.content_type, body_bytes(self.response), self.headers)


def body_text(body: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, which `body_bytes` turns back."""
    return reversible_text(body)


def body_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")  # in JSON, this is the same string


class Unservable(Exception):
    """A step's answer cannot be given in the form that is asked for and keep its meaning."""


@dataclass
class Request:
    """What an agent sent. `step` is the same request as a span, with no answer yet."""

    method: str
    path: str
    body: bytes
    step: Span
    api: "ServedApi | None" = None  # None where it is not a model call
    document: dict[str, Json] = field(default_factory=dict)
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)  # hold keys, so are never stored
    origin: str | None = None  # scheme, host and port, where it was meant for another server


class ServedApi(Protocol):
    """What replay asks of a model API."""

    pinnable: tuple[str, ...]

    def reply_to(self, request: Request, step: Span) -> Response:
        """The step's answer or error, in the form that the request asks for. Raises Unservable."""

    def is_retry(self, request: Request) -> bool:
        """Whether the SDK says that it has sent this request before."""

    def update_tools(self, step: Span) -> None:
        """Read a step's tools again from its wire bytes, of which an older reader kept less."""

    def requested_tools(self, response: Response) -> list[str]:
        """Every tool that this response would make a client run."""

    def set_parameter(self, request: Request, name: str, value: Json) -> None:
        """Give `request` a new `document` or `path` with this model or parameter. None drops it."""
