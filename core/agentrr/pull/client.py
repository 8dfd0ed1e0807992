"""Requests to one server, which wait out its rate limit and retry within a bound."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TypeAlias
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.proxies import proxy_for
from agentrr.pull.endpoint import Endpoint
from agentrr.text.decoding import lossy_text
from agentrr.text.jsontext import loads

Query: TypeAlias = Mapping[str, str | int | Sequence[str] | None]  # None is left out

TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=15, sock_read=60)
FIRST_WAIT = 0.5  # seconds; each further one is twice as long
_LONGEST_BACKOFF = 60
_LONGEST_RETRY_AFTER = 600
_WAIT_WORTH_A_WARNING = 5
_TRIES, _TRIES_IF_LIMITED = 5, 12
_REDIRECTS = 3
_SHORTEST_KEY = 16  # a shorter password, such as "admin", may be in a trace by chance
_QUOTED = 300  # characters of a server's error


class RequestRefused(AgentrrError):
    """The server will not answer this request, however often it is sent."""


class NotFound(RequestRefused):
    """The server has no such thing, or no such API."""


class _TryAgain(Exception):
    def __init__(self, cause: str, is_limit: bool = False, after: float = 0) -> None:
        super().__init__(cause)
        self.is_limit, self.after = is_limit, after


@dataclass(frozen=True)
class Reply:
    url: str  # without the query
    body: bytes
    value: Json

    def at(self, *keys: str) -> Json:
        """The value under these keys, or None."""
        value = self.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def rows(self, *keys: str) -> list[dict[str, Json]]:
        """The list of objects under these keys. Its absence is not taken for an empty list."""
        rows = self.at(*keys)
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise self.unexpected(f"it has no list of objects at `{'.'.join(keys) or '.'}`")
        return rows

    def texts(self, rows: Sequence[Json], key: str) -> list[str]:
        """A field that each of these rows must have."""
        values = [row.get(key) if isinstance(row, dict) else None for row in rows]
        if not all(isinstance(value, str) and value for value in values):
            raise self.unexpected(f"a row has no `{key}`")
        return [str(value) for value in values]

    def unexpected(self, why: str) -> AgentrrError:
        return AgentrrError(f"{self.url} did not answer as this platform's API does: {why}")


def path_part(text: str) -> str:
    return quote(text, safe="")


class Client:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        endpoint: Endpoint,
        key_advice: str,
        warn: Callable[[str], None],
    ) -> None:
        self._session, self._endpoint, self._key_advice = session, endpoint, key_advice
        self.warn = warn
        self._headers = {"accept": "application/json", "user-agent": "agentrr"}
        self._headers |= endpoint.headers
        self._was_reached = False
        self._resume_at = 0.0  # a rate limit holds back every request, not only the one that met it

    async def get(self, path: str, query: Query | None = None) -> Reply:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        return await self._request(path, urlencode(given, doseq=True, quote_via=quote), None)

    async def post(self, path: str, body: Mapping[str, Json]) -> Reply:
        """For APIs that take their queries in a body. It is sent again if it fails."""
        return await self._request(path, "", {k: v for k, v in body.items() if v is not None})

    async def pages(
        self, path: str, query: Query, cursor_at: Sequence[str], post: bool = False
    ) -> AsyncIterator[Reply]:
        """Every page, to the one without a cursor. An empty page is not the end."""
        seen: set[str] = set()
        send = self.post if post else self.get
        while True:
            reply = await send(path, query)
            yield reply
            if not (cursor := reply.at(*cursor_at)):
                return
            if not isinstance(cursor, str) or cursor in seen:
                raise reply.unexpected("its cursor does not lead to a new page")
            seen.add(cursor)
            query = {**query, "cursor": cursor}

    async def _request(self, path: str, query: str, body: Json) -> Reply:
        place = self._endpoint.url + path
        url = URL(f"{place}?{query}" if query else place, encoded=True)
        tries = {False: 0, True: 0}
        while True:
            if (pause := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            try:
                return await self._once(place, url, body)
            except _TryAgain as failure:
                tries[failure.is_limit] += 1
                await self._back_off(place, failure, tries[failure.is_limit])

    async def _back_off(self, place: str, failure: _TryAgain, tries: int) -> None:
        if tries == (_TRIES_IF_LIMITED if failure.is_limit else _TRIES):
            raise AgentrrError(f"{place}: {failure}; gave up after {tries} tries") from None
        if failure.after > _LONGEST_RETRY_AFTER:
            asked = f"it asks for a wait of {failure.after / 60:,.0f} minutes"
            raise AgentrrError(f"{place}: {failure}; {asked}") from None
        wait = failure.after or min(FIRST_WAIT * 2 ** (tries - 1), _LONGEST_BACKOFF)
        now = time.monotonic()
        if wait >= _WAIT_WORTH_A_WARNING and self._resume_at <= now:
            self.warn(f"{place}: {failure}; waiting {wait:.0f} s")
        if failure.is_limit:
            self._resume_at = max(self._resume_at, now + wait)
        else:
            await asyncio.sleep(wait)

    async def _once(self, place: str, url: URL, body: Json) -> Reply:
        for _ in range(_REDIRECTS + 1):
            response, data = await self._exchange(place, url, body)
            if not (300 <= response.status < 400 and "location" in response.headers):
                return self._reply(place, response, data)
            target = url.join(URL(response.headers["location"]))
            if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
                elsewhere = str(target.with_user(None).with_path(""))
                raise AgentrrError(
                    f"{place} redirects to {self._endpoint.without_secrets(elsewhere)}, and keys "
                    "are not sent on to another address; if that is the server, name it in --url"
                )
            url = target.with_user(None)
        raise AgentrrError(f"{place} redirects more than {_REDIRECTS} times")

    async def _exchange(
        self, place: str, url: URL, body: Json
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                headers=self._headers,
                allow_redirects=False,
                proxy=proxy_for(place),
            ) as response:
                self._was_reached = True
                return response, await response.read()
        except TimeoutError:
            raise _TryAgain("no answer in time") from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise AgentrrError(
                f"{self._endpoint.url}: {error.certificate_error}\n"
                "For a private certificate authority, set SSL_CERT_FILE."
            ) from None
        except aiohttp.ClientConnectorError as error:
            cause = f"cannot connect ({error.os_error.strerror or error.os_error})"
            if self._was_reached:
                raise _TryAgain(cause) from None
            raise AgentrrError(f"{self._endpoint.url}: {cause}; check --url") from None
        except aiohttp.ClientError as error:  # its text may quote the request's headers
            raise _TryAgain(f"the answer broke off ({type(error).__name__})") from None

    def _reply(self, place: str, response: aiohttp.ClientResponse, data: bytes) -> Reply:
        status, is_page = response.status, data.lstrip().startswith(b"<")
        if status == 200:
            if is_page:  # servers with a UI give it out for any path that they do not know
                raise NotFound(f"{place} answered with a web page, not the API; check --url")
            self._refuse_keys_in(place, data)
            try:
                return Reply(place, data, loads(data))
            except ValueError as error:
                raise _TryAgain(f"the answer is not whole JSON ({error})") from None
        said = "" if is_page else self._endpoint.without_secrets(lossy_text(data))
        cause = f"HTTP {status} {' '.join(said.split())[:_QUOTED]}".strip()
        if status in (408, 429) or (status >= 500 and status != 501):
            raise _TryAgain(cause, status == 429, _seconds(response.headers.get("retry-after")))
        advice = f"\n{self._key_advice}" if status in (401, 403) else ""
        raise (NotFound if status == 404 else RequestRefused)(f"{place}: {cause}{advice}")

    def _refuse_keys_in(self, place: str, data: bytes) -> None:
        keys = (key for key in self._endpoint.secrets if len(key) >= _SHORTEST_KEY)
        if any(key.encode() in data for key in keys):
            raise AgentrrError(
                f"the answer of {place} holds the key that was used to ask for it, and keys are "
                "never stored\nIf a trace recorded it, revoke it and pull with a new one."
            )


def _seconds(retry_after: str | None) -> float:
    """The header is a number of seconds or a date. Zero if it says nothing of use."""
    with suppress(ValueError):
        return max(0, float(retry_after or 0))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
    return 0
