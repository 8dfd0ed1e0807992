"""What ingest asks of a format. Readers are passed in; the core knows none of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import msgspec

from agentrr.ingest.attachments import Attachments
from agentrr.model import Draft
from agentrr.text.decoding import Buffer

MAX_RECORD = 256 * 2**20


class Chunk(msgspec.Struct, frozen=True):
    """Whole lines of one input, or all of it: decompressed, and in UTF-8 if it is text."""

    data: Buffer
    start: int  # where `data` begins in the file at `path`
    path: Path
    name: str  # the input's name
    attachments: Attachments = msgspec.field(default_factory=Attachments)


class Record(msgspec.Struct, gc=False):
    """A span, log line or row of one run, cut out of a chunk and not yet interpreted."""

    trace_id: str
    is_global: bool  # whether records of other files with this id belong to the same run
    form: str  # tells `build` what `data` is
    data: bytes
    offset: int  # in the chunk; ingest makes it the offset in the file
    context: bytes = b""  # what many records share, such as their resource
    source: int = 0  # set by ingest
    # If `data` leaves something out: the JSON that it was made from, to check the steps against.
    original: bytes = b""


class Reject(msgspec.Struct, gc=False):
    """Bytes of a chunk that could not be read."""

    offset: int
    size: int
    reason: str


Refuse: TypeAlias = Callable[[Record, str], None]


class Reader(Protocol):
    """Ingest checks the steps against the records, and notes what a reader left unread.

    A reader may also set:

    - `is_binary = True`, and its files are not converted to UTF-8;
    - `is_generic = True`, if it goes by a file's shape and by no signature;
    - `not_content`, the keys under which its format has text that was no part of the run.
      With a dot before it, a key is meant only at the top of a record.
    """

    @property
    def name(self) -> str:
        """As `--format` takes it."""

    @property
    def version(self) -> int:
        """Increased when the same input would give another run."""

    @property
    def family(self) -> str:
        """Readers of one family can build each other's records, so their files merge into runs."""

    def score(self, head: bytes) -> float:
        """From 0 to 1: how sure it is that a file that begins like this is in its format."""

    def by_line(self, head: bytes) -> bool:
        """Whether such a file can be cut at any line end and the pieces split apart."""

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        """Account for all that the chunk holds. Raises AgentrrError to refuse the whole file."""

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        """Turn one trace's records, in file order, into drafts. Refuse those that make no sense."""


class ReaderSetup(msgspec.Struct, frozen=True):
    """How one file will be read."""

    reader: Reader
    notes: tuple[str, ...] = ()  # what was assumed, for the user to check
    link_ids: frozenset[str] = frozenset()  # files that share one are built as one trace
    is_supplement: bool = False  # it adds to another file's run, so it does not name the run


@runtime_checkable
class Configurable(Protocol):
    """A reader that adapts itself to a file before the file is split."""

    def configure(self, head: bytes) -> ReaderSetup:
        """Raises AgentrrError to decline the file. Lines after the first give advice."""


@runtime_checkable
class KnowsOthers(Protocol):
    """A reader that can tell products whose files it, or another reader, would get wrong."""

    def other_product(self, head: bytes) -> str | None:
        """What the file is, with an article."""


@runtime_checkable
class Mappable(Protocol):
    """A reader that takes a `--map` file."""

    def with_mapping(self, text: str) -> Reader:
        """Raises AgentrrError for a mapping that makes no sense."""
