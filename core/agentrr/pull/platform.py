"""What a pull asks of a platform: which traces there are, and then all of each."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from agentrr.pull.client import Client
from agentrr.pull.endpoint import Endpoint


@dataclass(frozen=True)
class Search:
    """The traces of a time span, and of one session if that is named."""

    session: str | None
    since_ns: int | None  # None is as far back as the platform goes
    until_ns: int


@dataclass(frozen=True)
class ReplyPage:
    """A reply to keep, as it was received."""

    body: bytes
    trace_ids: Collection[str]  # of the spans in it; a page of scores has none


class Platform(ABC):
    """One pull's use of one server."""

    name: ClassVar[str]
    reader: ClassVar[str]  # the name of the reader of its pages
    key_advice: ClassVar[str]  # what to do about a 401

    endpoint: Endpoint
    project: str | None  # that is searched, if it is not all that the keys can see
    batch_size = 1  # traces that `fetch` takes at once

    @abstractmethod
    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        """Take from the environment what the options leave open. Nothing is sent yet."""

    def trace_id(self, text: str) -> str:
        """The id that a user typed, as the platform spells it."""
        return text

    async def connect(self, client: Client) -> None:  # noqa: B027
        """Learn what `find` and `fetch` need, such as the project's id or the API's version."""

    @abstractmethod
    def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        """The ids of the traces, a page at a time. An id may come more than once."""

    @abstractmethod
    def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        """All of these traces, whenever their spans started. Pages without rows are left out."""
