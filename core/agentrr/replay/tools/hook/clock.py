"""Set Python's wall clock to a run's time. Monotonic clocks, and so timeouts, are left alone."""

from __future__ import annotations

import ctypes
import datetime
import gc
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any

# An agent that waits for the clock before its first request must not wait for ever.
_LONGEST_PAUSE_NS = 30 * 10**9


class Clock:
    """Stays at `start_ns` while the agent starts up, however long that takes; then it runs."""

    def __init__(self, start_ns: int) -> None:
        self._start_ns = start_ns
        self._runs_from = time.monotonic_ns() + _LONGEST_PAUSE_NS

    def release(self) -> None:
        self._runs_from = min(self._runs_from, time.monotonic_ns())

    def now_ns(self) -> int:
        return self._start_ns + max(time.monotonic_ns() - self._runs_from, 0)

    def now(self) -> float:
        return self.now_ns() / 1e9

    def install(self) -> None:
        now, strftime = self.now, time.strftime
        replaced: dict[str, Any] = {"time": now, "time_ns": self.now_ns}
        for name in ("localtime", "gmtime", "ctime"):
            replaced[name] = _WithDefaultTime(getattr(time, name), 0, now)
        replaced["strftime"] = _WithDefaultTime(strftime, 1, replaced["localtime"])
        vars(time).update(replaced)
        utc = datetime.timezone.utc  # noqa: UP017
        naive = methodcaller("replace", tzinfo=None)
        _set_method(datetime.date, "today", lambda cls: cls.fromtimestamp(now()))
        _set_method(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz))
        _set_method(datetime.datetime, "utcnow", lambda cls: naive(cls.fromtimestamp(now(), utc)))


class _WithDefaultTime:
    """A function whose time argument defaults to this clock. Like a built-in, it is no method."""

    def __init__(self, function: Callable[..., Any], at: int, default: Callable[[], Any]) -> None:
        self._function, self._at, self._default = function, at, default

    def __call__(self, *arguments: Any) -> Any:
        if arguments[self._at :] in ((), (None,)):
            arguments = (*arguments[: self._at], self._default())
        return self._function(*arguments)


def _set_method(kind: type, name: str, function: Callable[..., Any]) -> None:
    """In place: a subclass would fail the type checks of pydantic, pandas and database drivers."""
    gc.get_referents(vars(kind))[0][name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
