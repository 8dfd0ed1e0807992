"""Arize Phoenix's REST API, from version 13.15."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence

from agentrr.errors import AgentrrError
from agentrr.pull.client import Client, Query, path_part
from agentrr.pull.endpoint import Endpoint, headers_in, setting
from agentrr.pull.platform import Platform, ReplyPage, Search
from agentrr_formats.remote.searches import iso_bounds

_CURSOR = ("next_cursor",)
_URL_VARIABLES = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")


class PhoenixServer(Platform):
    name = reader = "phoenix"
    key_advice = "Set PHOENIX_API_KEY."
    batch_size = 50

    def __init__(self, url: str | None, project: str | None, environment: Mapping[str, str]):
        url = url or setting(environment, *_URL_VARIABLES) or "http://127.0.0.1:6006"
        key = setting(environment, "PHOENIX_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        headers |= headers_in(environment, "PHOENIX_CLIENT_HEADERS")
        # The collector's variable may name the path that spans are sent to.
        self.endpoint = Endpoint.of(url.rstrip("/").removesuffix("/v1/traces"), headers)
        self.project = project or setting(environment, "PHOENIX_PROJECT", "PHOENIX_PROJECT_NAME")
        self._projects: list[str] = []  # their paths
        self._project_of: dict[str, str] = {}  # of each trace that was found

    def trace_id(self, text: str) -> str:
        return text.lower().removeprefix("0x")

    async def connect(self, client: Client) -> None:
        """Projects are addressed by id, since a path cannot hold every name."""
        projects: dict[str, str] = {}
        query = {"include_experiment_projects": "true" if self.project else None}
        async for reply in client.pages("/v1/projects", query, _CURSOR):
            rows = reply.rows("data")
            projects.update(zip(reply.texts(rows, "id"), reply.texts(rows, "name"), strict=True))
        chosen = [key for key, name in projects.items() if self.project in (None, key, name)]
        if self.project and not chosen:
            names = ", ".join(sorted(projects.values())[:20])
            raise AgentrrError(f"{self.endpoint.url} has no project {self.project}; it has {names}")
        self._projects = [f"/v1/projects/{path_part(key)}" for key in chosen]

    async def find(self, client: Client, search: Search) -> AsyncIterator[Collection[str]]:
        since, until = iso_bounds(search)
        query: Query = {
            "session_identifier": search.session,
            "start_time": since,
            "end_time": until,
            "limit": 1000,
        }
        for project in self._projects:
            async for reply in client.pages(f"{project}/traces", query, _CURSOR):
                found = reply.texts(reply.rows("data"), "trace_id")
                self._project_of.update(dict.fromkeys(found, project))
                yield found

    async def fetch(self, client: Client, trace_ids: Sequence[str]) -> AsyncIterator[ReplyPage]:
        for project in self._projects:
            here = [each for each in trace_ids if self._project_of.get(each, project) == project]
            if not here:
                continue
            query: Query = {"trace_id": here, "limit": 200}
            async for reply in client.pages(f"{project}/spans", query, _CURSOR):
                if contexts := [row.get("context") for row in reply.rows("data")]:
                    yield ReplyPage(reply.body, reply.texts(contexts, "trace_id"))
