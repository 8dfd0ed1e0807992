"""Keep the agent's HTTP exchanges as they pass, without their credentials."""

import asyncio
import os
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from urllib.parse import quote

from msgspec.structs import replace

from agentrr.model import Span
from agentrr.model.gaps import REDACTION_MARK
from agentrr.replay.network.exchanges import (
    LARGEST_BODY,
    HttpCall,
    RemoveCredentials,
    request_span,
    set_response,
)
from agentrr.replay.server.answers import LiveAnswer
from agentrr.replay.server.exchange import NO_ANSWER, Response, body_text
from agentrr.text.jsontext import dumps, loads

_COOKIE_VALUE = re.compile(r"(?:^|; ?)[^=;]+=([^\s;]{16,})")
_NO_RESPONSE = Response(NO_ANSWER, "", b"")


class Credentials:
    """Finds credentials by their names and shapes, and then also wherever they are repeated."""

    def __init__(self, remove: RemoveCredentials) -> None:
        self._remove, self._found = remove, set[str]()
        # These tell a secret that goes out under a name which says nothing, such as `appid`.
        self.clean(dumps(dict(os.environ)))

    def learn(self, call: HttpCall) -> None:
        self.clean(dumps(dict(call.headers)))
        self._found.update(_COOKIE_VALUE.findall(call.headers.get("Cookie", "")))

    def clean(self, text: str) -> str:
        return self.without_known(self._remove(text, self._found))

    def without_known(self, text: str) -> str:
        for secret in sorted(self._found, key=len, reverse=True):
            quoted = dumps(secret)[1:-1]
            for spelling in (dumps(quoted)[1:-1], quoted, secret, quote(secret.encode(), safe="")):
                text = text.replace(spelling, REDACTION_MARK)
        return text


class ExchangeRecorder:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials, self._logging = credentials, list[asyncio.Task[None]]()

    async def keep(
        self, call: HttpCall, sending: Awaitable[LiveAnswer], log: Callable[[Span], None]
    ) -> LiveAnswer:
        """Pass the answer on as it comes, and log as much of it as the agent read."""
        start_ns = time.time_ns()

        def finish(head: Response, body: bytes) -> None:
            # Cleaning takes seconds for a large body, and a real run must not wait for that.
            cleaning = asyncio.to_thread(self._span, call, head, body)
            task = asyncio.create_task(logged(cleaning, time.time_ns()))
            self._logging.append(task)

        async def logged(cleaning: Awaitable[Span], end_ns: int) -> None:
            log(replace(await cleaning, start_ns=start_ns, end_ns=end_ns))

        try:
            live = await sending
        except BaseException:  # the agent hung up, and its request is still evidence
            finish(_NO_RESPONSE, b"")
            raise

        async def chunks() -> AsyncGenerator[bytes, None]:
            head, body = live.head, bytearray()
            try:
                async with aclosing(live.chunks) as coming:
                    async for chunk in coming:
                        body += chunk if len(body) <= LARGEST_BODY else b""
                        yield chunk
            except ConnectionError:  # a part of an answer must not be served as the whole
                head = _NO_RESPONSE
                raise
            finally:
                finish(head, bytes(body))

        return LiveAnswer(live.head, chunks(), live.sent)

    async def aclose(self) -> None:
        await asyncio.gather(*self._logging)

    def _span(self, call: HttpCall, head: Response, body: bytes) -> Span:
        self._credentials.learn(call)
        span = request_span(call, self._credentials.clean)
        set_response(span, self._head(head), self._text(body))
        return span

    def _head(self, head: Response) -> Response:
        cookies = {name: value for name, value in head.headers.items() if name == "set-cookie"}
        others = {name: value for name, value in head.headers.items() if name not in cookies}
        return replace(head, headers=loads(self._credentials.clean(dumps(others))) | cookies)

    def _text(self, body: bytes) -> str | None:
        if len(body) > LARGEST_BODY:
            return None
        try:
            return self._credentials.clean(body.decode())
        except UnicodeDecodeError:  # a guess at a secret would damage an image
            return self._credentials.without_known(body_text(body))
