"""Messages, spans and runs. Throughout, None means "not recorded", which is not "empty"."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import msgspec

from agentrr.model.gaps import UNREAD_FIELDS

Json: TypeAlias = Any
Kind: TypeAlias = Literal[
    "llm", "tool", "retrieval", "state", "guardrail", "agent", "outcome", "other"
]
STEP_KINDS: tuple[Kind, ...] = ("llm", "tool", "retrieval", "state", "guardrail")

Origin: TypeAlias = Literal["exported", "recorded", "forked", "redacted"]
PartType: TypeAlias = Literal["text", "tool_call", "tool_result", "reasoning", "other", "missing"]

_GLOBAL_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One piece of a message.

    `content` is the text, a call's arguments, a tool's result, or the JSON of a block of another
    type, such as an image. A `missing` part stands where the exporter lost or cut content.
    """

    type: PartType
    content: str | None = None
    id: str | None = None
    name: str | None = None
    signature: str | None = None
    error: bool = False
    final: bool = False  # a call that only delivers the final answer
    details: str | None = None  # JSON: what else the API said of it, such as citations


class Message(msgspec.Struct, frozen=True, gc=False):
    """The role is system, user, assistant or tool. A tool message holds one result."""

    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return text_in(self.parts)


class History(msgspec.Struct, frozen=True, eq=False):
    """A chain of messages. Requests that share a prefix share its links, so storage is linear."""

    previous: "History | None"
    message: Message
    length: int

    def messages(self) -> list[Message]:
        found = []
        link: History | None = self
        while link is not None:
            found.append(link.message)
            link = link.previous
        return found[::-1]


def extend(history: History | None, messages: Iterable[Message]) -> History | None:
    for message in messages:
        history = History(history, message, history.length + 1 if history else 1)
    return history


def unseen_links(link: History | None, seen: Container[History]) -> list[History]:
    """The links at the end of a history that are not in `seen`, oldest first."""
    found = []
    while link is not None and link not in seen:
        found.append(link)
        link = link.previous
    return found[::-1]


class Span(msgspec.Struct, kw_only=True, eq=False, gc=False):
    """One exported record, in agentrr's own terms. docs/bundle-format.md describes each field."""

    name: str
    kind: Kind = "other"
    span_id: str | None = None
    parent_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    agent: str | None = None
    tool: str | None = None
    call_id: str | None = None
    input: str | None = None
    output: str | None = None  # a model call has `reply` instead
    error: str | None = None
    error_type: str | None = None

    history: History | None = None
    reply: tuple[Part, ...] | None = None
    params: dict[str, Json] | None = None
    tools: str | None = None
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    fingerprint: str | None = None
    region: str | None = None
    response_id: str | None = None
    finish_reason: str | None = None
    logprobs: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    input_digest: str | None = None  # hashes that the producer logged in place of content
    output_digest: str | None = None
    wire: str | None = None
    provenance: str | None = None

    gaps: tuple[str, ...] = ()
    attributes: dict[str, Json] = {}
    events: list[Json] = []
    resource: str | None = None
    scope: str | None = None

    # Set by assembly.
    pos: int = 0
    step: str | None = None
    seq: int | None = None
    derived: bool = False
    caller: int | None = None  # pos of the model call that asked for this tool

    hash: bytes = b""  # set when read from a bundle

    @property
    def title(self) -> str:
        return self.name if self.tool is None else self.tool

    @property
    def label(self) -> str:
        return self.step or self.name

    @property
    def calls(self) -> list[Part]:
        """The tool calls that a model's reply asks for."""
        return calls_in(self.reply or ())

    def add_gap(self, gap: str) -> None:
        if gap not in self.gaps:
            self.gaps += (gap,)


class Draft(msgspec.Struct, kw_only=True):
    """What a reader knows of one run. Spans without times are in the order they happened."""

    trace_id: str
    spans: list[Span]
    name: str | None = None  # used unless the run's file or the user names it
    session_id: str | None = None
    input: str | None = None
    outcome: str | None = None
    attributes: dict[str, Json] = {}
    origin: Origin = "exported"
    parent_run: str | None = None
    fork_point: str | None = None
    listed_in_order: bool = False  # the order of `spans` settles ties in time
    gaps: tuple[str, ...] = ()  # besides those of the spans
    # The spans hold all that the records did, so only they are searched for unread content.
    is_verbatim: bool = False


class Run(msgspec.Struct, kw_only=True, eq=False):
    trace_id: str
    spans: list[Span]
    session_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    input: str | None = None
    outcome: str | None = None
    error: str | None = None
    attributes: dict[str, Json] = {}
    gaps: tuple[str, ...] = ()
    origin: Origin = "exported"
    parent_run: str | None = None
    fork_point: str | None = None

    # Outside the run's hash.
    name: str | None = None
    source: str | None = None
    run_id: str = ""
    hash: bytes = b""

    def __repr__(self) -> str:
        return f"<run {self.title!r}, {len(self.steps)} steps>"

    @property
    def steps(self) -> list[Span]:
        return [span for span in self.spans if span.step is not None]

    @property
    def title(self) -> str:
        return self.name or short_id(self.run_id)

    @property
    def unread(self) -> dict[str, Json]:
        """The source's fields whose content no step shows, each with a digest of that content."""
        fields = self.attributes.get(UNREAD_FIELDS)
        return fields if isinstance(fields, dict) else {}

    def add_gap(self, gap: str) -> None:
        self.gaps = tuple(sorted({*self.gaps, gap}))


def short_id(run_id: str) -> str:
    """A run id's first digits. An id with a suffix such as -2 stays whole, to be unique."""
    return run_id if "-" in run_id else run_id[:12]


def is_global_id(trace_id: str) -> bool:
    """Whether two records with this id belong together, whichever files they are in."""
    return _GLOBAL_ID.fullmatch(trace_id) is not None


def text_in(parts: Iterable[Part]) -> str:
    return "\n".join(part.content or "" for part in parts if part.type == "text")


def message_text(parts: Sequence[Part]) -> str:
    """The text of a message, or the result in it, or the answer that it delivers through a call."""
    final = [part.content or "" for part in parts if part.final]
    texts = [part.content or "" for part in parts if part.type in ("text", "tool_result")]
    return final[-1] if final else "\n".join(texts)


def calls_in(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.type == "tool_call" and not part.final]
