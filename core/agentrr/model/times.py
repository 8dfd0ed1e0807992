"""Times as integer nanoseconds since the epoch. They never pass through a float."""

import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from agentrr.errors import AgentrrError

SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TIME_LIMIT = 2**63

ISO_TIME = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?"
    r"(?: ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?",
    re.IGNORECASE | re.ASCII,
)
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?", re.ASCII)
_DATE = re.compile(r"(\d{4})([-/]?)(\d\d)\2(\d\d)", re.ASCII)
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+) ?", re.ASCII)
_DAY = 86_400 * SECOND
_UNITS = {
    name: length
    for names, length in (
        ("s sec second", SECOND),
        ("m min minute", 60 * SECOND),
        ("h hr hour", 3600 * SECOND),
        ("d day", _DAY),
        ("w week", 7 * _DAY),
    )
    for word in names.split()
    for name in ([word, f"{word}s"] if len(word) > 1 else [word])
}
_EARLIEST_EPOCH = 10**8  # a smaller number is a year, or an age that lacks its unit


class Window(NamedTuple):
    """The time from `--since` up to, and not including, `--until`. None is an open end."""

    since_ns: int | None = None
    until_ns: int | None = None

    @classmethod
    def parse(cls, since: str | None, until: str | None, now_ns: int | None = None) -> "Window":
        now = time.time_ns() if now_ns is None else now_ns
        start, end = (
            None if text is None else parse_moment(option, text, now)
            for option, text in (("--since", since), ("--until", until))
        )
        if start is not None and end is not None and start >= end:
            raise AgentrrError(
                f"--since ({format_time(start)}) is not before --until ({format_time(end)})"
            )
        return cls(start, end)


def parse_moment(option: str, text: str, now_ns: int | None = None) -> int:
    """An age, a day or a time that a user gave."""
    now = time.time_ns() if now_ns is None else now_ns
    words = text.strip().lower().removesuffix(" ago")
    named = {"now": now, "today": now - now % _DAY, "yesterday": now - now % _DAY - _DAY}
    ages = _AGE.findall(words)
    try:
        if words in named:
            return named[words]
        if ages and not _AGE.sub("", words) and all(unit in _UNITS for _, unit in ages):
            return check_time_range(now - sum(int(Decimal(n) * _UNITS[unit]) for n, unit in ages))
        if date := _DATE.fullmatch(words):
            return parse_time(f"{date[1]}-{date[3]}-{date[4]}T00:00")
        if ISO_TIME.fullmatch(words) or (
            _NUMBER.fullmatch(words) and Decimal(words) >= _EARLIEST_EPOCH
        ):
            return parse_time(text)
    except ValueError as error:
        raise AgentrrError(f"{option} {text}: {error}") from None
    raise AgentrrError(
        f"{option} {text}: not a time; give an age (90m, 24h, 7d), today, yesterday, "
        "a date (2026-03-01) or an ISO time (2026-03-01T14:00, UTC unless it names a zone)"
    )


def parse_time(value: object) -> int:
    """Read an ISO time (UTC if it names no zone) or an epoch number in s, ms, µs or ns."""
    if isinstance(value, str) and (match := ISO_TIME.fullmatch(value.strip())):
        nanoseconds = _from_iso(match)
    elif isinstance(value, int | float | Decimal | str) and _NUMBER.fullmatch(_digits(value)):
        number = Decimal(_digits(value))
        # 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973.
        unit = next((u for u in (SECOND, 10**6, 10**3) if abs(number) * u < 10**20), 1)
        nanoseconds = int(number * unit)
    else:
        raise ValueError(f"{str(value)[:40]!r} is not a time; use ISO 8601 or an epoch number")
    return check_time_range(nanoseconds)


def check_time_range(nanoseconds: int) -> int:
    if not -TIME_LIMIT < nanoseconds < TIME_LIMIT:
        raise ValueError("a time lies outside the years 1678 to 2262")
    return nanoseconds


def format_time(nanoseconds: int) -> str:
    """ISO 8601 in UTC, with as many fractional digits as were recorded."""
    seconds, fraction = divmod(nanoseconds, SECOND)
    digits = f"{fraction:09d}"
    while digits.endswith("000"):
        digits = digits[:-3]
    moment = _EPOCH + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%dT%H:%M:%S}{'.' if digits else ''}{digits}Z"


def _digits(value: float | Decimal | str) -> str:
    if isinstance(value, float) and abs(value) < 1e20:
        return format(Decimal(repr(value)), "f")
    return str(value).strip()


def _from_iso(match: re.Match[str]) -> int:
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError as error:
        raise ValueError(f"{match[0]!r} is not a time: {error}") from None
    seconds = (moment - _EPOCH) // timedelta(seconds=1)
    if (zone := match[8]) and zone[0] in "+-":
        digits = zone[1:].replace(":", "")
        seconds -= int(zone[0] + "1") * (int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60)
    return seconds * SECOND + int((match[7] or "")[:9].ljust(9, "0"))
