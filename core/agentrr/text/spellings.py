"""Find a value in a text as people and models respell it, and never inside another token.

Text of several lines is found in a listing that numbers its lines. A short value, which may match
by chance, is a whole number of up to three digits, one like 5000 or 2.5, or one word of up to eight
letters.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import TypeAlias

from agentrr.model import Json
from agentrr.model.times import ISO_TIME, parse_time
from agentrr.text.jsontext import text_of

Extent: TypeAlias = tuple[int, int]
_Day: TypeAlias = tuple[int | None, int, int]  # people leave out the year

# Up to this many digits, or letters in one word, two texts often share a value by chance.
_FEW_DIGITS, _FEW_LETTERS = 3, 8

_CURRENCY = "EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|[$€£¥₹]"
_UNIT = rf"{_CURRENCY}|%|(?i:euros?|dollars?|[kmc]?[gm]|lbs?|ms|min|[kmgt]b|st|nd|rd|th)"
_NUMBER = re.compile(
    rf"""(?P<minus>(?<![\w)%-])[-\u2212])?(?:(?:{_CURRENCY})(?=\d))?
    (?:(?P<grouped>(?:\d{{1,3}}(?:[,'\u2019\xa0\u202f]\d{{3}})+|\d\d?(?:,\d\d)+,\d{{3}})
                  (?:\.\d+)?)(?!,?\d)
      |(?P<comma>(?<!\w,)(?:\d{{1,3}}(?:[. \xa0\u202f]\d{{3}})+(?:,\d\d?|(?=\ ?(?:EUR|€)))
                 |\d{{1,3}}(?:\.\d{{3}}){{2}}|\d+,\d\d?))(?![.,]?\d|,\w)
      |(?P<plain>\d+(?:\.\d+)?(?:e[-+]\d{{1,3}}(?!\d))?))
    (?:(?P<scale>k|\ (?:thousand|million|billion))\b|(?P<unit>{_UNIT})(?![a-zA-Z]))?""",
    re.VERBOSE | re.ASCII,
)
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SMALL = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split("|"))}
_NUMBER_WORDS |= {"fourteen": 14, "fifteen": 15, "twenty": 20, "thirty": 30}
_ANY_WORD = (
    f"(?:{'|'.join(_NUMBER_WORDS)}|(?:for|fif|six|seven|eigh|nine)ty|hundred|thousand|million)"
)
_IN_WORDS = re.compile(rf"\b{_ANY_WORD}(?:[- ]{_ANY_WORD})*\b", re.IGNORECASE | re.ASCII)
_AMOUNT = re.compile(rf"(?:(?:{_CURRENCY}) )?(.+?)(?: (?:{_CURRENCY}|%|euros?|dollars?))?")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r"(?:\.?,? (?P<year>\d{4})\b)?"
_DATES = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?<![\w-])(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)(?![\d-])日?",
        r"(?<![\w./-])(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<year>\d{4})\b",
        rf"\b{_MONTH}\.? (?:the )?{_DAY}{_YEAR}",
        rf"\b{_DAY}\.?(?: of)? {_MONTH}{_YEAR}",
    )
]
_CLOCK = re.compile(
    r"(?<![\d:+-])(\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?::(\d\d))?(?::(\d\d))?(?![\d:])"
    r"(?: ?([ap])\.?m\b)?",
    re.IGNORECASE | re.ASCII,
)
# It numbers an item, and is no value.
_LIST_MARK = re.compile(r"^[ \t#*]*(\d\d?)[.)][ *]", re.MULTILINE)

# A letter or digit of a script that puts spaces between its words.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_IS_LETTER = re.compile(_LETTER).match
_JOINED_BEFORE = re.compile(rf"{_LETTER}(?<!\\[nrt])[-.@]?\Z")
_JOINED_AFTER = re.compile(rf"[-.@]?{_LETTER}|(?<=\d)[:/]\d")
_COMPOUND = re.compile(r"-[a-z]{3,}(?![\w-])")  # a 30-day window
_IDENTIFIER = re.compile(rf"{_LETTER}+(?:[-.@:]{_LETTER}+)*")
_PIECE = re.compile(r"(?P<space>[\s_-]+)|\d+(?:[.,]\d+)*|[^\W\d_]+|.", re.DOTALL)
_LINE_NUMBER = re.compile(r"\d++[\t→|]")  # tools that show a file put one before each line
_PHONE = re.compile(r"\+?(?:[ ()-]{0,2}\d){9,19}")


@dataclass(frozen=True)
class Spellings:
    """One value, and the ways to write it."""

    text: str
    extents: Callable[[str], Iterator[Extent]]
    is_short: bool  # so a match may be chance

    def find(self, text: str) -> Extent | None:
        return next(self.extents(text), None)

    def token_around(self, text: str) -> Extent | None:
        """A longer token of which the value is a piece, as 10217 is of ORD-10217."""
        if len(self.text) < _FEW_DIGITS or self.text.lower() not in text.lower():
            return None
        pattern = rf"(?<![^\W_])(?<!\d[.,]){re.escape(self.text)}(?![^\W_]|[.,]\d)"
        piece = re.compile(pattern, re.IGNORECASE)
        tokens = (token for token in _IDENTIFIER.finditer(text) if piece.search(token[0]))
        return next((token.span() for token in tokens if not piece.fullmatch(token[0])), None)


def spellings_of(value: Json) -> Spellings:
    text = text_of(value).strip()
    if (moment := _moment(text)) is not None:
        return Spellings(text, lambda other: _moments(other, moment), False)
    if days := {day for extent, day in _days(text) if extent == (0, len(text))}:
        return Spellings(text, lambda other: _same_days(other, days), False)
    if clock := _CLOCK.fullmatch(text):
        return Spellings(text, lambda other: _same_times(other, _time_of_day(clock)), False)
    amount = _AMOUNT.fullmatch(text)
    match = amount and _NUMBER.fullmatch(amount[1])
    if match and (numbers := _readings(match)):
        whole, _, fraction = f"{abs(numbers[0]):f}".partition(".")
        digits = (whole + fraction.rstrip("0")).lstrip("0")
        most = _FEW_DIGITS - 1 if fraction.strip("0") else _FEW_DIGITS
        is_short = len(digits) <= most or len(digits.rstrip("0")) == 1
        phone = [re.compile(_pattern(text))] if _PHONE.fullmatch(text) else []
        return Spellings(
            text,
            lambda other: chain(
                _same_numbers(other, {*numbers}), *(_phrases(other, p) for p in phone)
            ),
            is_short,
        )
    pattern = re.compile(_pattern(text), re.IGNORECASE)
    is_short = len(text) <= (_FEW_LETTERS if text.isalpha() and text.isascii() else _FEW_DIGITS)
    is_code = text.isupper() and len(text) > _FEW_DIGITS + 1
    return Spellings(text, lambda other: _phrases(other, pattern), is_short and not is_code)


def figures_in(text: str) -> list[str]:
    """The dates, amounts, ids and addresses in prose, in order and each once.

    A path gives its folder and its file, which often come from two places.
    """
    if path := re.fullmatch(r"(\S+)/([^\s/]+)", text):
        return [] if any(_days(text)) else [path[1], path[2]]
    found = {extent for extent, _ in _days(text)}
    times = (match.span() for match in _CLOCK.finditer(text))
    numbers = (extent for extent, _ in _numbers(text))
    ids = (m.span() for m in _IDENTIFIER.finditer(text) if re.search(r"[\d@]", m[0]))
    ids = (extent for extent in ids if not re.fullmatch(r"\d\d?", text[slice(*extent)]))
    taken = bytearray(len(text))
    for start, end in (*found, *times, *numbers, *ids):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            found.add((start, end))
    return list(dict.fromkeys(text[start:end] for start, end in sorted(found)))


def _stands_alone(text: str, match: re.Match[str], is_number: bool = False) -> bool:
    start, end = match.span()
    before = text[max(start - 3, 0) : start]
    is_clock = text[start].isdigit() and re.search(r"\d[:/]\Z", before)
    if is_clock or (_IS_LETTER(text[start]) and _JOINED_BEFORE.search(before)):
        return False
    if not _IS_LETTER(text[end - 1]) or (is_number and _COMPOUND.match(text, end)):
        return True
    return _JOINED_AFTER.match(text, end) is None


def _readings(match: re.Match[str]) -> list[Decimal]:
    """What a number may mean. With a leading zero it is an id, and means none."""
    digits = match["plain"] or re.sub(r"[^\d.]", "", match["grouped"] or "")
    digits = digits or re.sub(r"[^\d,]", "", match["comma"]).replace(",", ".")
    if re.match(r"0\d", digits):
        return []
    number = Decimal(f"{'-' if match['minus'] else ''}{digits}")
    if match["scale"]:
        return [number * _SCALES[match["scale"].strip()]]
    return [number, number / 100] if match["unit"] == "%" else [number]


@lru_cache(maxsize=2**14)  # each figure of a sentence is looked for in the same texts
def _numbers(text: str) -> list[tuple[Extent, list[Decimal]]]:
    marks = {mark.start(1) for mark in _LIST_MARK.finditer(text)} if "\n" in text else ()
    return [
        (match.span(), _readings(match))
        for match in _NUMBER.finditer(text)
        if match.start() not in marks and _stands_alone(text, match, is_number=True)
    ]


def _same_numbers(text: str, wanted: set[Decimal]) -> Iterator[Extent]:
    yield from (extent for extent, readings in _numbers(text) if not wanted.isdisjoint(readings))
    words = [word for word, number in _NUMBER_WORDS.items() if number in wanted]
    if words and words[0] in text.lower():
        for match in _IN_WORDS.finditer(text):
            if match[0].lower() in words and _stands_alone(text, match):
                yield match.span()


def _days(text: str) -> Iterator[tuple[Extent, _Day]]:
    """With slashes, 03/04/2026 may be either of two days."""
    for pattern in _DATES:
        for match in pattern.finditer(text):
            parts = match.groupdict()
            name, year, day = parts.get("name"), parts["year"], int(parts["day"])
            month = _MONTHS.index(name[:3].lower()) + 1 if name else int(parts["month"])
            orders = [(month, day), (day, month)] if parts.get("mark") in ("/", "-") else []
            for first, second in orders or [(month, day)]:
                if 1 <= first <= 12 and 1 <= second <= 31:
                    yield match.span(), (int(year) if year else None, first, second)


def _same_days(text: str, wanted: set[_Day]) -> Iterator[Extent]:
    for extent, (year, *rest) in _days(text):
        if any(rest == other and (None in (year, own) or year == own) for own, *other in wanted):
            yield extent


def _time_of_day(match: re.Match[str]) -> tuple[int, ...]:
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    return hour % 12 + 12 * (match[4] in "pP") if match[4] else hour, minute, second


def _same_times(text: str, wanted: tuple[int, ...]) -> Iterator[Extent]:
    return (match.span() for match in _CLOCK.finditer(text) if _time_of_day(match) == wanted)


def _moment(text: str) -> int | None:
    with suppress(ValueError):
        return parse_time(text) if ISO_TIME.fullmatch(text) else None
    return None


def _moments(text: str, wanted: int) -> Iterator[Extent]:
    return (match.span() for match in ISO_TIME.finditer(text) if _moment(match[0]) == wanted)


def _pattern(text: str) -> str:
    """Spaces, hyphens and underscores stand for each other, and 14.00 for 14."""
    if _PHONE.fullmatch(text):
        return r"[ ()-]{0,2}".join(re.findall(r"\d", text)) + r"(?:\.0+)?"
    pieces = list(_PIECE.finditer(text.lstrip("#") or text))
    found = []
    for at, piece in enumerate(pieces):
        before, after = (pieces[i][0] if 0 <= i < len(pieces) else " " for i in (at - 1, at + 1))
        if "\n" in piece[0] and not _LINE_NUMBER.match(piece.string, piece.end()):
            found.append(rf"[\s_-]++(?:{_LINE_NUMBER.pattern}[\s_-]*+)*+")
        elif piece["space"] and 0 < at < len(pieces) - 1:
            is_optional = before.isalpha() != after.isalpha() or not (before + after).isalnum()
            found.append(r"[\s_-]*+" if is_optional and not before[-1].isdigit() else r"[\s_-]++")
        elif piece[0][0].isdigit() and before.isspace() and after.isspace():
            found.append(_loose_number(piece[0]))
        elif piece[0] in "'\u2019":
            found.append("['\u2019]")
        else:
            is_seam = before.isalpha() and piece[0][0].isdigit()
            found.append(r"[ _-]?" * is_seam + re.escape(piece[0]))
    return "".join(found)


def _loose_number(text: str) -> str:
    if not (match := re.fullmatch(r"(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d*?)0*)?", text)):
        return re.escape(text)
    whole = r"(?<!\d,)" + ",?".join(match[1].replace(",", ""))
    return whole + (rf"\.{match[2]}0*" if match[2] else r"(?:\.0+)?(?!,\d)")


def _phrases(text: str, pattern: re.Pattern[str]) -> Iterator[Extent]:
    return (m.span() for m in pattern.finditer(text) if m[0] and _stands_alone(text, m))
