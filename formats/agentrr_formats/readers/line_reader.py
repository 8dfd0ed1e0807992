"""What readers of JSON with one record a line share."""

from collections.abc import Iterator

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr_formats.parsing.framing import Document, is_line_framed, read_each


class LineReader:
    version = 2

    def by_line(self, head: bytes) -> bool:
        return is_line_framed(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        return read_each(chunk.data, self.record_in)

    def record_in(self, line: Document) -> Record:
        """Raises ValueError to reject the line. By default, all lines are of one trace."""
        return Record("", False, "", line.data, line.offset)
