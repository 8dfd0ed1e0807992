"""Jaeger's query service. Searches use the UI's API, or `/api/v3` where that has replaced it."""

import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from itertools import product

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.model.times import format_time
from agentrr.pull.client import Client, NotFound, Query, Reply
from agentrr.pull.endpoint import Endpoint, headers_in, setting
from agentrr.pull.platform import Platform, ReplyPage, Search
from agentrr_formats.remote.searches import SESSION_KEYS, otel_trace_id, search_by_halves

# Jaeger traces the queries that it is sent.
_OWN_SERVICES = ("jaeger", "jaeger-query", "jaeger-all-in-one")
_MICROSECOND = 1000


class JaegerServer(Platform):
    name = reader = "jaeger"
    key_advice = "Put user:password@ in JAEGER_URL, or set AGENTRR_JAEGER_HEADERS."

    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        url = url or setting(environment, "JAEGER_URL") or "http://127.0.0.1:16686"
        self.endpoint = Endpoint.of(url, headers_in(environment, "AGENTRR_JAEGER_HEADERS"))
        self.project = project
        self._services: list[str] = []
        self._search = _search

    def trace_id(self, text: str) -> str:
        return otel_trace_id(text)

    async def connect(self, client: Client) -> None:
        try:
            reply = await client.get("/api/services")
            services = _data(reply)
        except NotFound:
            reply = await client.get("/api/v3/services")
            services, self._search = reply.at("services") or [], _search_v3
        self._services = [str(name) for name in services if name not in _OWN_SERVICES]

    async def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        session = search.session
        filters = [json.dumps({key: session}) for key in SESSION_KEYS] if session else [""]
        for service, tags in product([self.project] if self.project else self._services, filters):
            ask = partial(self._search, client, service, tags or None)
            async for found in search_by_halves(ask, search.since_ns or 0, search.until_ns):
                yield found

    async def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        # Unless it is asked for the raw trace, Jaeger moves spans that it takes for clock skew.
        reply = await client.get(f"/api/traces/{trace_ids[0]}", {"raw": "true"})
        if found := _trace_ids(reply):
            yield ReplyPage(reply.body, found)


async def _search(
    client: Client, service: str, tags: str | None, start: int, end: int, limit: int
) -> list[str]:
    times = {"start": start // _MICROSECOND, "end": end // _MICROSECOND - 1}  # both inclusive
    query: Query = {"service": service, "tags": tags, "limit": limit, **times}
    return _trace_ids(await client.get("/api/traces", query))


async def _search_v3(
    client: Client, service: str, tags: str | None, start: int, end: int, limit: int
) -> list[str]:
    query: Query = {
        "query.serviceName": service,
        "query.attributes": tags,
        "query.startTimeMin": format_time(start),
        "query.startTimeMax": format_time(end - 1),
        "query.searchDepth": limit,
    }
    reply = await client.get("/api/v3/trace-summaries", query)
    rows = reply.rows("summaries") if reply.value != {} else []  # an empty list is left out
    return [otel_trace_id(each) for each in reply.texts(rows, "traceId")]


def _data(reply: Reply) -> list[Json]:
    if errors := reply.at("errors"):  # with status 200, beside what could be read
        raise AgentrrError(f"{reply.url} answered only in part: {json.dumps(errors)[:300]}")
    data = reply.at("data") or []
    if not isinstance(data, list) or not isinstance(reply.value, dict) or "data" not in reply.value:
        raise reply.unexpected("it has no list at `data`")
    return data


def _trace_ids(reply: Reply) -> list[str]:
    return [otel_trace_id(each) for each in reply.texts(_data(reply), "traceID")]
