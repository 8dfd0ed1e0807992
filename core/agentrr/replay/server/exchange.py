"""HTTP exchanges, and what replay asks of a model API. The APIs themselves are passed in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from agentrr.model.run import Json, Span
from agentrr.text.jsontext import dumps, loads

JSON_TYPE = "application/json"
STREAM_TYPE = "text/event-stream"
SINK_PATH = "/discard"  # takes what trace exporters send, and keeps none of it


class Response(msgspec.Struct, frozen=True):
    status: int
    content_type: str
    body: bytes
    headers: dict[str, str] = {}

    @property
    def is_stream(self) -> bool:
        return self.content_type.startswith(STREAM_TYPE)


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
    return body.decode("utf-8", "surrogateescape")


def body_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")  # in JSON, this is the same string


@dataclass
class Request:
    """What an agent sent. `step` is the same in agentrr's terms, with no answer yet."""

    method: str
    path: str
    body: bytes
    step: Span
    api: "Api | None" = None  # None where it is not a model call
    document: dict[str, Json] = field(default_factory=dict)
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)  # hold keys, so are never stored


class Api(Protocol):
    """One model API's wire protocol."""

    def reply_to(self, request: Request, step: Span) -> Response:
        """The step's answer or error, in the form that the request asks for."""

    def tools_asked(self, response: Response) -> list[str]:
        """Every tool that this response would make a client run."""

    def pinned(self, document: dict[str, Json], values: Mapping[str, Json]) -> dict[str, Json]:
        """The request with those of these parameters that the API has."""

    def with_setting(self, document: dict[str, Json], name: str, value: Json) -> dict[str, Json]:
        """The request with this model or parameter, or without it if `value` is None."""


class Raised(msgspec.Struct, omit_defaults=True):
    """One exception of a recorded chain."""

    type: str
    message: str
    functions: list[str] = []  # those that its stack trace passes through
    arguments: list[Json] | None = None
    attributes: dict[str, Json] = {}


@dataclass(frozen=True)
class Variables:
    """Changes to the agent's environment."""

    set: dict[str, str] = field(default_factory=dict)
    first_in: dict[str, str] = field(default_factory=dict)  # put in front of a search path

    def applied(self, environment: Mapping[str, str], separator: str) -> dict[str, str]:
        paths = {
            name: separator.join(filter(None, [folder, environment.get(name)]))
            for name, folder in self.first_in.items()
        }
        return {**environment, **self.set, **paths}


@dataclass(frozen=True)
class ProtocolAdapter:
    """All that the engine needs to know of vendors."""

    # From method, path and body. Raises ValueError for a model call that is not a JSON object.
    read_request: Callable[[str, str, bytes], Request]
    # Fills in a request's step, and keeps the wire bytes in it.
    read_response: Callable[[Request, Response], None]
    # An error that no SDK retries.
    refusal: Callable[[str], Response]
    # From the server's URL, the present environment, and whether the agent needs its real keys.
    variables: Callable[[str, Mapping[str, str], bool], dict[str, str]]
    # The exceptions that a failed tool step recorded, first cause first.
    raised_in: Callable[[Span], list[Raised]]
    # The inverse: marks a step as having raised this.
    note_raised: Callable[[Span, Raised], None]
