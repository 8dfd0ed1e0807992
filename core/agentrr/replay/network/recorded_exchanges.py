"""Answer the agent's HTTP requests from the exchanges that `record --http` kept."""

import time
from collections.abc import Sequence
from functools import cached_property

from agentrr.diff.fields import Change, Differ
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.model import Json, Run, Span
from agentrr.model.paths import format_path
from agentrr.replay.network.exchange_recorder import Credentials
from agentrr.replay.network.exchanges import (
    HttpCall,
    RemoveCredentials,
    has_http,
    is_exchange,
    request_span,
)
from agentrr.replay.server.answers import Miss
from agentrr.text.jsontext import parsed

_MOST_COMPARED = 25  # candidates for the nearest recording


class RecordedExchanges:
    """Each is served once. Of several that fit, the same text goes first, and then the earliest."""

    def __init__(self, runs: Sequence[Run], ignores: Ignores, remove: RemoveCredentials) -> None:
        self._all = [span for run in runs for span in run.spans if is_exchange(span)]
        self._unused = dict.fromkeys(self._all)
        self._remove, self._start_ns = remove, time.time_ns()
        windows = [window for run in runs for window in Noise.of(run).windows]
        spans = [span for run in runs for span in run.spans]
        self._differ = Differ(Noise(windows, spans), Noise([*windows, (0, 0)], spans), ignores)

    @cached_property
    def _credentials(self) -> Credentials:
        return Credentials(self._remove)

    def take(self, call: HttpCall) -> tuple[Span, Span | Miss]:
        """The request as a span, and the exchange that answers it."""
        self._credentials.learn(call)
        asked = request_span(call, self._credentials.clean)
        self._differ.noise_b.windows[-1] = self._start_ns, time.time_ns()
        same = (s for s in self._unused if (s.name, s.input) == (asked.name, asked.input))
        alike = (s for s in self._unused if _server(s) == _server(asked))
        found = next(same, None) or next((s for s in alike if not self._changes(s, asked)), None)
        if found is None:
            return asked, self._miss(asked)
        if found.output is None:
            return asked, Miss("not_recorded", f"the answer to {asked.name} was too large to keep")
        del self._unused[found]
        return asked, found

    def _changes(self, recorded: Span, asked: Span) -> list[Change]:
        return self._differ.values(_request(recorded), _request(asked), Place())

    def _miss(self, asked: Span) -> Miss:
        likely = [s for s in self._all if _server(s) == _server(asked)]
        likely = likely or [s for s in self._all if _request(s)["path"] == _request(asked)["path"]]
        likely.sort(key=lambda span: (span.name != asked.name, span not in self._unused))
        changes = {span: self._changes(span, asked) for span in likely[:_MOST_COMPARED]}
        if used_up := [span for span, found in changes.items() if not found]:
            message = f"{asked.name} is requested more often than it was recorded"
            return Miss("exhausted", message, used_up[-1])
        if not changes:
            return Miss("not_recorded", f"the run has no {asked.name}")
        nearest = min(changes, key=lambda span: (span.name != asked.name, len(changes[span])))
        where = format_path(changes[nearest][0].path)
        message = f"{asked.name} is not in the recording; the nearest request differs at {where}"
        return Miss("differs", message, nearest, changes[nearest])


def recorded_exchanges(
    runs: Sequence[Run], ignores: Ignores, remove: RemoveCredentials
) -> RecordedExchanges | None:
    """None unless the first run has its HTTP. The others' exchanges may be borrowed."""
    return RecordedExchanges(runs, ignores, remove) if has_http(runs[0]) else None


def _server(span: Span) -> str:
    """The method and the host."""
    return span.name.partition("/")[0]


def _request(span: Span) -> dict[str, Json]:
    method, _, host = _server(span).partition(" ")
    sent = parsed(span.input)
    parts = sent if isinstance(sent, dict) else {}
    return {"method": method, "host": host, "path": "/" + span.name.partition("/")[2], **parts}
