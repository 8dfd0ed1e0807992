"""Noise: the ids, times and counters that every run generates anew.

A value is judged against the run that it came from, so a due date is never taken for a clock.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property, lru_cache

import msgspec

from agentrr.diff import vocabulary
from agentrr.model import Json, Run, Span
from agentrr.model.paths import Key, Keys, format_path
from agentrr.model.times import ISO_TIME, SECOND, parse_time
from agentrr.text.structure import Prose, parse_payload, parse_string

# Clocks differ a little, and times are often cut to whole seconds.
_SLACK = 2 * SECOND
_SHORTEST_ID = 8

_TEXT_KEYS = f"{vocabulary.REQUEST_ID_KEYS}|{vocabulary.TIMING_KEYS}"
_NOISE_KEY = re.compile(f"{_TEXT_KEYS}|{vocabulary.USAGE_KEYS}|created", re.IGNORECASE)
_EXCHANGE_KEY = re.compile(vocabulary.EXCHANGE_ID_KEYS, re.IGNORECASE)
_HTTP_TIME = re.compile(r"\b[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d GMT")
_RANDOM = re.compile(r"(?=[0-9a-f]*[a-f])(?=[0-9a-f]*\d)[0-9a-f]{8}|(?=\w*\d)\w{16}", re.IGNORECASE)
_ID_KEY = re.compile(r".*id|traceparent", re.IGNORECASE)
_IN_TEXT = re.compile(
    rf"(?P<lead>\b(?P<key>{_TEXT_KEYS})[\"']?\s*[:=#>]\s*[\"']?)"
    rf"(?P<value>{ISO_TIME.pattern}|\w+(?:[-.:+]\w+)*)"
    r"|(?P<took>\b(?:took|latency|elapsed) )\d+(?:\.\d+)? ?ms\b"
    rf"|(?P<time>\b{ISO_TIME.pattern}|{_HTTP_TIME.pattern}"
    r"|\b1\d{9}(?:\d{3}){0,3}\b(?:\.\d+)?)"
    r"|(?P<address>(?<= at )0x[0-9a-f]{6,16}(?=>))"
    rf"|(?P<id>(?<![\w-])(?=[\w-]{{0,64}}\d)[\w-]{{{_SHORTEST_ID},128}}(?![\w-]))",
    re.IGNORECASE | re.ASCII,
)
# For SQL, to find the few payloads that may hold noise. Python then judges those.
MAY_HOLD_TIME = r"\d\d:\d\d|1\d{9}"
MAY_HOLD_NOISE = rf"(?i){MAY_HOLD_TIME}|{_NOISE_KEY.pattern}| at 0x"
ID_KEYS = f"{vocabulary.REQUEST_ID_KEYS}|{vocabulary.EXCHANGE_ID_KEYS}"
MAY_HOLD_ID = "|".join(
    rf"[\w-]{{{before}}}\d[\w-]{{{_SHORTEST_ID - before - 1}}}" for before in range(_SHORTEST_ID)
)
MASK_MARK = re.compile("\u27e8[^\u27e9]*\u27e9")
_DIGIT = re.compile(r"[0-9]")


class Mask(msgspec.Struct, frozen=True):
    name: str  # as it is counted in the output
    identity: str  # two masked values stand for each other only if this is equal


_TIME = Mask("time", "time")


@lru_cache(maxsize=4096)
def _key_mask(key: str, in_result: bool) -> Mask | None:
    if _NOISE_KEY.fullmatch(key) or (in_result and _EXCHANGE_KEY.fullmatch(key)):
        return Mask(key, "volatile")
    return None


def mask_by_key(keys: Keys, holder: Mapping[str, Json] | None, value: Json) -> Mask | None:
    """The mask for a value that is noise by its key alone. `created: false` is still data."""
    key: Key = keys[-1] if keys else 0
    if not isinstance(key, str) or isinstance(value, bool | dict | list):
        return None
    if (
        key == "id"
        and holder
        and "content" in holder
        and ("role" in holder or _is_langchain_message(holder))
    ):
        return Mask("message id", "volatile")
    if "cost" in key.lower() and len(keys) > 1 and "usage" in str(keys[-2]).lower():
        return Mask(key, "volatile")
    is_argument = keys[0] == "calls" or (
        keys[0] == "input" and isinstance(keys[1:2] and keys[1], str)
    )
    if is_argument and _selects_target(key, value):
        return None
    return _key_mask(key, not is_argument)


def without_plain_noise_sql(text: str, is_result: str) -> str:
    """SQL for a payload less the commonest noise, so that most that say the same are equal.

    It takes out only what Python would: a JSON string that is a time between the row's `start_ns`
    and `end_ns`, and in a result the value of a request id or a timing.
    """
    keyed = rf"""(?i)("(?:{_TEXT_KEYS})": ?)(?:"[\w .:+-]*"|\d[\d.]*)([,}}])"""
    time = r'"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?"[,}\]]'
    moment = "try(epoch_ns(found[2:-3]::TIMESTAMPTZ))"
    return rf"""list_reduce(
        [found FOR found IN regexp_extract_all({text}, '{time}')
            IF {moment} BETWEEN start_ns AND end_ns],
        lambda rest, found: replace(rest, found, '"⟨{_TIME.identity}⟩"' || found[-1]),
        CASE WHEN {is_result} THEN regexp_replace({text}, '{keyed}', '\10\2', 'g')
            ELSE {text} END)"""


def is_masked(value: Json) -> bool:
    """Whether nothing is left of a value but the mark of a mask."""
    return isinstance(value, str) and MASK_MARK.fullmatch(value) is not None


def has_mask(text: str) -> bool:
    return MASK_MARK.search(text) is not None


def is_id(value: Json) -> bool:
    """Long enough that the same text elsewhere is the same thing."""
    return isinstance(value, str) and re.fullmatch(r"(?=.*\d)[\w-]{8,128}", value) is not None


def looks_random(value: Json) -> bool:
    return isinstance(value, str) and " " not in value and _RANDOM.search(value[:200]) is not None


def _selects_target(key: str, value: Json) -> bool:
    """Given to a tool or said by a user, REQ-1001 or a time says what to act on."""
    if key.lower() in ("timestamp", "created"):
        return True  # it is still noise if it is the run's own time
    return _ID_KEY.fullmatch(key) is not None and not looks_random(value)


def _is_langchain_message(holder: Mapping[str, Json]) -> bool:
    return holder.get("type") in ("human", "ai", "tool", "system")


@dataclass
class Noise:
    """One run's clock and ids. `windows` are the spans of time in which it ran."""

    windows: list[tuple[int, int]] = field(default_factory=list)
    spans: Iterable[Span] = ()
    trace_id: str = ""

    @classmethod
    def of(cls, run: Run) -> "Noise":
        timed = run.start_ns is not None and run.end_ns is not None
        windows = [(run.start_ns or 0, run.end_ns or 0)] if timed else []
        return cls(windows, run.spans, run.trace_id)

    @cached_property
    def fresh_ids(self) -> dict[str, Mask]:
        """Fresh ids, which stay noise wherever they are repeated."""
        found = {self.trace_id: Mask("trace id", "trace id")}
        for span in self.spans:
            for name, value in (("call id", span.call_id), ("response id", span.response_id)):
                if value:
                    found[value] = Mask(name, name)
            if span.kind == "tool" and span.output and "id" in span.output.lower():
                _collect_fresh_ids(parse_payload(span.output), ("output",), span.title, found)
        return {value: mask for value, mask in found.items() if len(value) >= _SHORTEST_ID}

    def number(self, value: float | Decimal) -> Mask | None:
        is_epoch = self.windows and value == value and 10**9 < value < 10**19
        return _TIME if is_epoch and self._is_run_time(value) else None

    def text(self, text: str, keys: Keys, unless_in: str = "") -> tuple[str, list[tuple[str, str]]]:
        """The text with its noise replaced, and the name and value of each piece of noise.

        A time or id that the other run's text has as well was not generated anew, and stays.
        """
        found: list[tuple[str, str]] = []

        def replace(match: re.Match[str]) -> str:
            key, value = match["key"], match["value"]
            if key and keys[:1] in (("input",), ("calls",)) and _selects_target(key, value):
                masked, inner = self.text(value, (), unless_in)
                found.extend(inner)
                return match["lead"] + masked
            if lead := match["lead"] or match["took"]:
                found.append((match["key"] or lead.strip(), match[0]))
                return f"{lead}\u27e8masked\u27e9"
            if match["address"]:
                mask: Mask | None = Mask("address", "address")
            elif match["time"]:
                mask = _TIME if self._is_run_time(match[0]) else None
            else:
                mask = self.fresh_ids.get(match[0])
            if mask is None or match[0] in unless_in:
                return match[0]
            found.append((mask.name, match[0]))
            return f"\u27e8{mask.identity}\u27e9"

        return _IN_TEXT.sub(replace, text) if _DIGIT.search(text) else text, found

    def _is_run_time(self, value: object) -> bool:
        try:
            if isinstance(value, str) and _HTTP_TIME.fullmatch(value):
                value = datetime.strptime(value[5:], "%d %b %Y %H:%M:%S GMT").isoformat()
            moment = parse_time(value)
        except ValueError:
            return False
        return any(start - _SLACK <= moment <= end + _SLACK for start, end in self.windows)


def _collect_fresh_ids(value: Json, keys: Keys, tool: str, found: dict[str, Mask]) -> None:
    if isinstance(value, str):
        key = str(keys[-1])
        if _ID_KEY.fullmatch(key) and _key_mask(key, True):
            found.setdefault(value, Mask(key, f"{tool} {format_path(keys[1:])}"))
            return
        value = parse_string(value)
    if isinstance(value, Prose):
        value = list(value.values)
    if isinstance(value, dict | list):
        for key_, item in value.items() if isinstance(value, dict) else enumerate(value):
            _collect_fresh_ids(item, (*keys, key_), tool, found)
