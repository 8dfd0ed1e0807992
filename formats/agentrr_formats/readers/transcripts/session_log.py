"""What coding agents' session logs share: JSON lines that make sense only together."""

from collections.abc import Iterator

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model.run import Json
from agentrr.text.jsontext import loads
from agentrr_formats.parsing.framing import is_line_framed, read_each


class SessionLogReader:
    version = 1

    def by_line(self, head: bytes) -> bool:
        return is_line_framed(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        """All lines are records of one trace."""
        return read_each(chunk.data, lambda line: Record("", False, "", line.data, line.offset))


def typed_line(record: Record, agent: str) -> dict[str, Json]:
    """The record's JSON object. Raises ValueError unless it has a `type`."""
    value = loads(record.data)
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        raise ValueError(f"not a {agent} line: it has no type")
    return value
