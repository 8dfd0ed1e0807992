"""What replay is handed by the formats package, since core knows no vendor's field names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agentrr.ingest.reader import Reader
from agentrr.model import Span
from agentrr.replay.server.exchange import Request, Response
from agentrr.replay.tools.hook.messages import RecordedException

# replay: dummy keys, and traces are discarded. live_model: the same, with the real model keys.
# record: keys and trace exporters stay as they are.
RunMode: TypeAlias = Literal["replay", "live_model", "record"]


@dataclass(frozen=True)
class Redirection:
    """What decides the variables that an agent is given."""

    url: str  # of the server
    environment: Mapping[str, str]  # what the agent would have had
    mode: RunMode
    providers: frozenset[str]  # as the recorded run names them
    is_sealed: bool  # nothing can pass the server, so fewer variables need to change
    has_live_calls: bool  # tools or --allow may need the agent's real credentials


@dataclass(frozen=True)
class ProtocolAdapter:
    # From method, path and body. Raises ValueError for a model call that is not a JSON object.
    read_request: Callable[[str, str, bytes], Request]
    # Fills in a request's step, and keeps the wire bytes in it.
    read_response: Callable[[Request, Response], None]
    # From a request's path and a message: an error that the SDK does not retry.
    refusal: Callable[[str, str], Response]
    # The variables to set for the agent, or with None to remove.
    agent_variables: Callable[[Redirection], dict[str, str | None]]
    # From a provider as a trace names it, and the environment: whether those variables steer it.
    can_redirect: Callable[[str, Mapping[str, str]], bool]
    # From method and path: whether a request only sends traces or other telemetry.
    is_export: Callable[[str, str], bool]
    # Where a request goes live, under the URL given with --upstream if there is one.
    upstream_url: Callable[[Request, str | None], str]
    # From the URL, headers and body that go live: the headers, signed again if they need to be.
    upstream_headers: Callable[[Request, str, dict[str, str], bytes], dict[str, str]]
    # The exceptions that a failed tool step recorded, first cause first; and the inverse.
    read_exceptions: Callable[[Span], list[RecordedException]]
    write_exception: Callable[[Span, RecordedException], None]
    # Reads the file that `record` writes.
    capture_reader: Reader
    # From text, and a set to which it adds what it finds: the text without its credentials.
    remove_credentials: Callable[[str, set[str]], str]
