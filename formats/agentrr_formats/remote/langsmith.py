"""LangSmith's v2 API, which its cloud has, and self-hosted servers from 0.16."""

import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.model.times import format_time
from agentrr.pull.client import Client, NotFound, Query, Reply, path_part
from agentrr.pull.endpoint import Endpoint, headers_in, setting
from agentrr.pull.platform import Platform, ReplyPage, Search
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.remote.searches import DAY, slices

_CURSOR = ("next_cursor",)
_API_PATH = re.compile(r"(?<!/)/api(/v1)?$")
_LONGEST_SEARCH = 400 * DAY  # the API takes 401
# Only ids are given unless more is selected. ATTACHMENTS and SHARE_URL are left out, since they
# are links that give access to whoever holds them.
_SELECTS = (
    *("ID", "TRACE_ID", "PARENT_RUN_IDS", "DOTTED_ORDER", "THREAD_ID", "PROJECT_ID"),
    *("NAME", "RUN_TYPE", "STATUS", "ERROR", "START_TIME", "END_TIME", "FIRST_TOKEN_TIME"),
    *("INPUTS", "OUTPUTS", "EXTRA", "METADATA", "EVENTS", "TAGS", "FEEDBACK_STATS"),
    *("PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS"),
    *("PROMPT_TOKEN_DETAILS", "COMPLETION_TOKEN_DETAILS"),
    *("PROMPT_COST", "COMPLETION_COST", "TOTAL_COST"),
)


class LangSmithServer(Platform):
    name = reader = "langsmith"
    key_advice = (
        "Set LANGSMITH_API_KEY, --url or LANGSMITH_ENDPOINT to its region, "
        "and LANGSMITH_WORKSPACE_ID if the key is for several workspaces."
    )
    project: str

    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        def variable(name: str) -> str | None:
            return setting(environment, f"LANGSMITH_{name}", f"LANGCHAIN_{name}")

        url = url or variable("ENDPOINT")
        given = {"x-api-key": variable("API_KEY"), "x-tenant-id": variable("WORKSPACE_ID")}
        if not url and not given["x-api-key"]:
            raise AgentrrError(f"no key for LangSmith\n{self.key_advice}")
        headers = {name: value for name, value in given.items() if value}
        headers |= headers_in(environment, "AGENTRR_LANGSMITH_HEADERS")
        # A self-hosted server's address ends in the older API's path. The v2 API is beside it.
        endpoint = Endpoint.of(url or "https://api.smith.langchain.com", headers)
        self.endpoint = replace(endpoint, url=_API_PATH.sub("", endpoint.url))
        self._v1 = endpoint.url.removeprefix(self.endpoint.url)
        self.project = project or variable("PROJECT") or "default"
        self._project_id = ""

    def trace_id(self, text: str) -> str:
        try:
            return str(UUID(text))
        except ValueError:
            raise AgentrrError(f"{text} is not a LangSmith trace id, which is a UUID") from None

    async def connect(self, client: Client) -> None:
        query: Query = {"name": self.project, "limit": 1, "include_stats": "false"}
        reply = await client.get(f"{self._v1}/sessions", query)  # a project's older name
        if found := reply.texts(reply.rows(), "id"):
            self._project_id = found[0]
            return
        try:
            self._project_id = str(UUID(self.project))
        except ValueError:
            raise AgentrrError(
                f"{self.endpoint.url} has no project {self.project}; "
                "name one with --project or LANGSMITH_PROJECT"
            ) from None

    async def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        if search.session:
            path = f"/threads/{path_part(search.session)}/traces"
            async for reply in self._list(client, path, ("TRACE_ID", "START_TIME")):
                rows = [r for r in reply.rows("items") if _is_in(search, r.get("start_time"))]
                yield reply.texts(rows, "trace_id")
            return
        since = search.until_ns - _LONGEST_SEARCH if search.since_ns is None else search.since_ns
        for start, end in slices(since, search.until_ns, _LONGEST_SEARCH):
            query: Query = {
                "project_ids": [self._project_id],
                "is_root": True,
                "min_start_time": format_time(start),
                "max_start_time": format_time(end),
                "selects": ["ID", "TRACE_ID"],
                "page_size": 1000,
            }
            async for reply in _pages(client, "/runs/query", query, post=True):
                yield reply.texts(reply.rows("items"), "trace_id")

    async def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        async for reply in self._list(client, f"/traces/{path_part(trace_ids[0])}/runs", _SELECTS):
            if rows := reply.rows("items"):
                yield ReplyPage(reply.body, reply.texts(rows, "trace_id"))

    def _list(self, client: Client, path: str, selects: Sequence[str]) -> AsyncIterator[Reply]:
        query: Query = {"project_id": self._project_id, "selects": selects, "page_size": 100}
        return _pages(client, path, query)


async def _pages(
    client: Client, path: str, query: Query, post: bool = False
) -> AsyncIterator[Reply]:
    try:
        async for reply in client.pages(f"/api/v2{path}", query, _CURSOR, post):
            yield reply
    except NotFound as error:
        advice = "Check the id and --project. A self-hosted server must be version 0.16 or later."
        raise AgentrrError(f"{error}\n{advice}") from None


def _is_in(search: Search, start_time: Json) -> bool:
    """A thread's traces cannot be asked for by time."""
    start = time_of(start_time)
    return start is None or (search.since_ns or 0) <= start < search.until_ns
