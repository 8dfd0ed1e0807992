"""Grafana Tempo's HTTP API: TraceQL searches, and traces by id."""

import json
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial

from agentrr.errors import AgentrrError
from agentrr.model.times import SECOND, format_time
from agentrr.pull.client import Client, NotFound, Query, RequestRefused
from agentrr.pull.endpoint import Endpoint, headers_in, setting
from agentrr.pull.platform import Platform, ReplyPage, Search
from agentrr_formats.remote.searches import (
    DAY,
    SESSION_KEYS,
    otel_trace_id,
    search_by_halves,
    slices,
)

_LOOKBACK = 30 * DAY  # without a start, Tempo would search only what it has not yet flushed
_LONGEST_SEARCH = 7 * DAY  # the default of `max_duration`
_TOO_LONG = "range specified by start and end exceeds"
_HOUR = 3600 * SECOND


class TempoServer(Platform):
    name, reader = "tempo", "otlp-json"
    key_advice = (
        "Put user:token@ in TEMPO_URL, or set AGENTRR_TEMPO_HEADERS, "
        "as in X-Scope-OrgID=TENANT for a server with several tenants."
    )

    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        url = url or setting(environment, "TEMPO_URL") or "http://127.0.0.1:3200"
        self.endpoint = Endpoint.of(url, headers_in(environment, "AGENTRR_TEMPO_HEADERS"))
        self.project = project

    def trace_id(self, text: str) -> str:
        return otel_trace_id(text)

    async def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        since = search.since_ns
        if since is None:
            since = search.until_ns - _LOOKBACK
            client.warn(f"searching from {format_time(since)}; --since goes further back")
        ask = partial(_search, client, _traceql(self.project, search.session))
        until = search.until_ns + -search.until_ns % SECOND
        for start, end in slices(since - since % SECOND, until, _LONGEST_SEARCH):
            async for found in search_by_halves(ask, start, end):
                yield found

    async def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        trace_id = trace_ids[0]
        try:  # a server may be set to fold similar spans into one
            reply = await client.get(f"/api/v2/traces/{trace_id}", {"span_pruning": "false"})
        except NotFound:  # an older server
            reply = await client.get(f"/api/traces/{trace_id}")
        if reply.at("status") == "PARTIAL":
            raise AgentrrError(
                f"Tempo gave only a part of the trace {trace_id}: {reply.at('message')}\n"
                "To work with that part, download it and give it to `agentrr ingest`."
            )
        if reply.at("trace", "resourceSpans") or reply.at("batches"):
            yield ReplyPage(reply.body, trace_ids)


def _traceql(service: str | None, session: str | None) -> str:
    conditions = [f"resource.service.name = {_quoted(service)}"] if service else []
    if session:
        either = " || ".join(f".{key} = {_quoted(session)}" for key in SESSION_KEYS)
        conditions.append(f"({either})")
    return f"{{{' && '.join(conditions)}}}"


def _quoted(text: str) -> str:
    """TraceQL's strings are Go's, which have JSON's escapes but no surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)


async def _search(client: Client, traceql: str, start: int, end: int, limit: int) -> list[str]:
    query: Query = {"q": traceql, "start": start // SECOND, "end": end // SECOND, "limit": limit}
    try:
        reply = await client.get("/api/search", query)
    except RequestRefused as error:
        if _TOO_LONG not in str(error) or end - start <= _HOUR:
            raise
        middle = (start + end) // 2 // SECOND * SECOND
        halves = (start, middle), (middle, end)
        return [each for half in halves for each in await _search(client, traceql, *half, limit)]
    # An empty list may be left out, but the metrics never are.
    is_empty = reply.at("traces") is None and reply.at("metrics") is not None
    found = [] if is_empty else reply.texts(reply.rows("traces"), "traceID")
    done, jobs = (reply.at("metrics", key) or 0 for key in ("completedJobs", "totalJobs"))
    if len(found) < limit and done < jobs:
        raise AgentrrError(f"{reply.url} answered after only {done} of its {jobs} jobs")
    return [otel_trace_id(each) for each in found]
