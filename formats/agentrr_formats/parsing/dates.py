"""Times as loggers and spreadsheets spell them. One that could mean two things is never guessed."""

import re
from datetime import UTC, datetime

from agentrr.model import Json
from agentrr.model.times import ISO_TIME, parse_time

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?:\s?(?P<zone>(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|[a-z]{1,5})(?: \(?[a-z]{3,5}\)?)?)?"
_TIME = rf"(?:(?:[T:_ ]|, | at | @ ) *{_CLOCK}{_ZONE})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_SPELLINGS = [
    re.compile(_WEEKDAY + spelling, re.IGNORECASE | re.ASCII)
    for spelling in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}{_TIME}",
        rf"{_DAY}[-/ ]{_NAMED}[-/ ]{_YEAR}{_TIME}",
        rf"{_NAMED} +{_DAY},? {_YEAR}{_TIME}",
        rf"{_NAMED} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}",
        rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}{_TIME}",
        rf"(?P<either>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{{4}}|\d\d){_TIME}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)T?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)"
        rf"(?:[.,](?P<fraction>\d+))?{_ZONE}",
    )
]
_UTC = ("", "Z", "UT", "UTC", "GMT")


class AmbiguousTime(ValueError):
    pass


def read_time(value: object, layout: str | None = None) -> int:
    """Nanoseconds since the epoch. `layout` is for `strptime`. Raises ValueError."""
    if layout is not None:
        try:
            moment = datetime.strptime(str(value).strip(), layout)
        except (ValueError, re.error):
            raise ValueError(f"{str(value)[:40]!r} is not a time like {layout!r}") from None
        return parse_time((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat())
    try:
        return parse_time(value)
    except ValueError:
        text = " ".join(str(value).split())
        match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
        if match is None:
            raise
    return parse_time(_as_iso(match))


def time_in(text: str) -> str | None:
    """The time that a logger's prefix holds, as it is spelled."""
    for start in (0, text.find("[") + 1):
        for spelling in _SPELLINGS:
            if (match := spelling.match(text, start)) and match["hour"]:
                zone = (match["zone"] or "").upper()
                # What follows the clock may be a level, such as INFO, and not a zone.
                has_zone = zone and (zone in _UTC or not zone.isalpha())
                is_last = zone and match.end("year") < match.start("zone")
                end = match.end("zone") if has_zone else match.start("zone")
                return text[start : end if is_last else match.end()].strip()
    return match[0] if (match := ISO_TIME.search(text)) else None


def _as_iso(match: re.Match[str]) -> str:
    part = {key: text for key, text in match.groupdict().items() if text}
    if "either" in part:
        low, high = sorted((int(part["either"]), int(part["other"])))
        if len(part["year"]) == 2:
            raise AmbiguousTime(f"{match[0]!r} does not say which number is the year")
        if low != high <= 12:
            raise AmbiguousTime(f"{match[0]!r} does not say which number is the month")
        month, day = low, high
    else:
        name = part["month"].lower()
        month, day = _MONTHS.index(name) + 1 if name in _MONTHS else int(name), int(part["day"])
    hour = int(part.get("hour", 0))
    if "half" in part and hour <= 12:
        hour = hour % 12 + 12 * (part["half"] in "pP")
    zone = part.get("zone", "").upper()
    if zone.isalpha() and zone not in _UTC:
        raise AmbiguousTime(f"{match[0]!r} names its zone by letters, which are not unique")
    clock = f"{hour:02d}:{part.get('minute', '00')}:{part.get('second', '00')}"
    offset = zone.lstrip("ZUTCGM")
    return f"{part['year']}-{month:02d}-{day:02d}T{clock}.{part.get('fraction', '0')}{offset}"


def time_of(value: Json) -> int | None:
    """A time in any spelling, or JavaScript's pair of seconds and nanoseconds."""
    match value:
        case None | "" | 0 | "NaT" | "None":
            return None
        case [int(seconds), int(nanoseconds)]:
            return read_time(seconds * 10**9 + nanoseconds) or None
        case str():
            value = value.strip('"')  # Langfuse's CSV has its dates as JSON
    return read_time(value) or None
