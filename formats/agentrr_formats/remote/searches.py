"""What the platforms' searches share: time spans, and the ids and sessions of OpenTelemetry."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator

from agentrr.errors import AgentrrError
from agentrr.model.times import SECOND, format_time
from agentrr.pull.platform import Search

DAY = 86_400 * SECOND
# The attributes by which a store of plain spans is searched for a session.
SESSION_KEYS = ("session.id", "gen_ai.conversation.id")
LIMIT = 200  # traces in one answer
_HIGHEST_LIMIT = 10_000  # Elasticsearch and ClickHouse refuse more
_HEX_ID = re.compile(r"[0-9a-f]{1,32}")


def otel_trace_id(text: str) -> str:
    """32 hex digits. Jaeger and Tempo leave out leading zeros."""
    digits = text.lower().removeprefix("0x").replace("-", "")
    if not _HEX_ID.fullmatch(digits):
        raise AgentrrError(f"{text} is not a trace id, which is up to 32 hex digits")
    return digits.zfill(32)


def iso_bounds(search: Search) -> tuple[str | None, str]:
    since = None if search.since_ns is None else format_time(search.since_ns)
    return since, format_time(search.until_ns)


def slices(start: int, end: int, longest: int) -> Iterator[tuple[int, int]]:
    """A time span in pieces that a server accepts."""
    for at in range(start, end, longest):
        yield at, min(at + longest, end)


async def search_by_halves(
    search: Callable[[int, int, int], Awaitable[Collection[str]]], start_ns: int, end_ns: int
) -> AsyncIterator[Collection[str]]:
    """All results of a `search(start_ns, end_ns, limit)` that has a limit and no next page.

    A full answer may have left some out, so each half of its time span is searched in turn.
    Halves meet at a whole second, which is the finest time that some servers take.
    """
    pending = [(start_ns, end_ns, LIMIT)]
    while pending:
        start, end, limit = pending.pop()
        yield (found := await search(start, end, limit))
        if len(found) < limit:
            continue
        middle = (start + end) // 2 // SECOND * SECOND
        if middle > start:
            pending += [(start, middle, limit), (middle, end, limit)]
        elif limit < _HIGHEST_LIMIT:
            pending.append((start, end, min(limit * 10, _HIGHEST_LIMIT)))
        else:
            raise AgentrrError(
                f"{limit:,} or more traces were running at {format_time(start)}, which is more "
                "than a search can list; narrow it with --service or --session"
            )
