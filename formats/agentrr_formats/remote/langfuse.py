"""Langfuse's public API: observations and scores, or on a server before version 4, whole traces."""

import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from itertools import count

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.pull.client import Client, NotFound, Query, Reply, path_part
from agentrr.pull.endpoint import Endpoint, headers_in, setting
from agentrr.pull.platform import Platform, ReplyPage, Search
from agentrr_formats.parsing.json_values import as_str, member
from agentrr_formats.remote.searches import iso_bounds

_OBSERVATIONS, _SCORES = "/api/public/v2/observations", "/api/public/v3/scores"
_TRACES = "/api/public/traces"
_CURSOR = ("meta", "cursor")
_ALL_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,trace_context"
_SHORTENED = 200  # characters of a metadata value that are given unless more are asked for


class LangfuseServer(Platform):
    name = reader = "langfuse"
    key_advice = (
        "Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to a project's keys, "
        "and --url or LANGFUSE_BASE_URL to its region."
    )
    batch_size = 50

    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        if project:
            raise AgentrrError("Langfuse's keys choose the project; leave out --project")
        public = setting(environment, "LANGFUSE_PUBLIC_KEY")
        secret = setting(environment, "LANGFUSE_SECRET_KEY")
        if not public or not secret:
            raise AgentrrError(f"no keys for Langfuse\n{self.key_advice}")
        url = url or setting(environment, "LANGFUSE_BASE_URL", "LANGFUSE_HOST")
        headers = headers_in(environment, "AGENTRR_LANGFUSE_HEADERS")
        self.endpoint = Endpoint.of(url or "https://cloud.langfuse.com", headers, (public, secret))
        self.project = None
        self._is_legacy, self._has_scores = False, True

    async def connect(self, client: Client) -> None:
        try:
            await client.get(_OBSERVATIONS, {"fields": "core", "limit": 1})
        except NotFound:
            self._is_legacy, self.batch_size = True, 1

    async def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        since, until = iso_bounds(search)
        query: Query = {"fields": "core", "sessionId": search.session}
        if self._is_legacy:
            query = {**query, "fromTimestamp": since, "toTimestamp": until}
            async for reply in _numbered_pages(client, query):
                yield reply.texts(reply.rows("data"), "id")
            return
        query = {**query, "fromStartTime": since, "toStartTime": until, "limit": 1000}
        async for reply in client.pages(_OBSERVATIONS, query, _CURSOR):
            # An observation may belong to no trace, which its null says.
            rows = [row for row in reply.rows("data") if row.get("traceId", "") is not None]
            yield reply.texts(rows, "traceId")

    async def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        if self._is_legacy:
            reply = await client.get(f"{_TRACES}/{path_part(trace_ids[0])}")
            yield ReplyPage(reply.body, reply.texts([reply.value], "id"))
            return
        query = {"fields": _ALL_FIELDS, "limit": 100, **_any_of(trace_ids)}
        cursor = None
        async for reply in client.pages(_OBSERVATIONS, query, _CURSOR):
            whole = reply
            if shortened := _shortened_keys(reply):
                whole = await client.get(
                    _OBSERVATIONS, {**query, "cursor": cursor, "expandMetadata": shortened}
                )
                if _ids(whole) != _ids(reply):
                    raise AgentrrError("a trace changed while it was fetched; pull again")
            cursor = as_str(reply.at(*_CURSOR))
            if rows := whole.rows("data"):
                yield ReplyPage(whole.body, whole.texts(rows, "traceId"))
        async for page in self._scores(client, trace_ids):
            yield page

    async def _scores(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        query: Query = {"traceId": ",".join(trace_ids), "fields": "details,subject", "limit": 100}
        was_answered = False
        try:
            async for reply in client.pages(_SCORES, query, _CURSOR):
                was_answered = True
                if reply.rows("data"):
                    yield ReplyPage(reply.body, ())
        except NotFound:
            if was_answered:
                raise
            if self._has_scores:
                client.warn(f"the server has no {_SCORES}, so the runs have no scores")
            self._has_scores = False


def _any_of(trace_ids: Sequence[str]) -> Query:
    if len(trace_ids) == 1:
        return {"traceId": trace_ids[0]}
    condition = {"type": "stringOptions", "column": "traceId", "operator": "any of"}
    return {"filter": json.dumps([{**condition, "value": list(trace_ids)}])}


def _ids(reply: Reply) -> list[str]:
    return reply.texts(reply.rows("data"), "id")


def _shortened_keys(reply: Reply) -> str:
    """Metadata is given in full only by key, and the keys are not known before the first answer."""
    metadata = (member(row, "metadata") for row in reply.rows("data"))
    keys = {key for each in metadata for key, value in each.items() if _may_be_shortened(value)}
    return ",".join(sorted(keys))


def _may_be_shortened(value: Json) -> bool:
    if isinstance(value, dict):
        return any(map(_may_be_shortened, value.values()))
    return isinstance(value, str) and len(value) == _SHORTENED


async def _numbered_pages(client: Client, query: Query) -> AsyncIterator[Reply]:
    """Oldest first, so that a trace which arrives late can repeat a row but not hide one."""
    for page in count(1):
        reply = await client.get(
            _TRACES, {**query, "orderBy": "timestamp.asc", "limit": 100, "page": page}
        )
        yield reply
        if not isinstance(pages := reply.at("meta", "totalPages"), int):
            raise reply.unexpected("it does not say how many pages there are")
        if page >= pages:
            return
