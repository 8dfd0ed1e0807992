"""The words of a text or a name, and where two texts differ word by word."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import fuzz

from agentrr.model import Json
from agentrr.text.structure import Prose, parse_string
from agentrr.text.subsequence import common_length, common_subsequence

_TOKEN = re.compile(r"\s+|\w+(?:[.,:+'-]\w+)*|.", re.DOTALL)
_WORD = re.compile(r"\w+(?:[-.,:/@']\w+)*")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_UNSPACED = "[\u3040-\u30ff\u3400-\u9fff]{1,2}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,5}"
_MOST_TOKENS = 1_000_000
_MOST_CELLS = 20_000**2  # comparing letter by letter takes quadratic time


class Hunk(NamedTuple):
    same: str  # what both texts have before it
    old: str
    new: str


@lru_cache(maxsize=4)
def hunks(a: str, b: str) -> tuple[Sequence[Hunk], float]:
    """The changes, the last of them empty, and the share of the words that stayed."""
    first, second = ([c for t in _TOKEN.findall(text) for c in _cells(t)] for text in (a, b))
    if max(len(first), len(second)) > _MOST_TOKENS:
        return [Hunk("", a, b), Hunk("", "", "")], 0.0
    words = [[(at, t) for at, t in enumerate(own) if not t.isspace()] for own in (first, second)]
    common = common_subsequence(*([token for _, token in own] for own in words))
    anchors = [(words[0][i][0], words[1][j][0]) for i, j in common]
    found, same, i, j = [], [], 0, 0
    for stop_a, stop_b in [*anchors, (len(first), len(second))]:
        old, new = "".join(first[i:stop_a]), "".join(second[j:stop_b])
        if old == new:
            same.append(old)
        else:
            found.append(Hunk("".join(same), old, new))
            same = []
        same += first[stop_a : stop_a + 1]
        i, j = stop_a + 1, stop_b + 1
    kept = len(common) / (max(len(words[0]), len(words[1])) or 1)
    return [*found, Hunk("".join(same), "", "")], kept


def likeness(a: str, b: str) -> float:
    """The percentage of their characters that two texts share, in order."""
    if len(a) * len(b) <= _MOST_CELLS:
        return fuzz.ratio(a, b)
    shared = sum(len(same) + common_length(old, new) for same, old, new in hunks(a, b)[0])
    return 200 * shared / (len(a) + len(b))


def _cells(token: str) -> Iterator[str]:
    """A comma joins the digits of 25,000, and parts the cells of a CSV line."""
    if "," in token and len(token) > 1 and not re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", token):
        yield from filter(None, re.split("(,)", token))
    else:
        yield token


def words_in(value: Json) -> set[str]:
    """The words and numbers in a value, by which its traces are found in later ones."""
    return {word.lower() for leaf in _leaves(value) for word in set(_WORD.findall(leaf))}


def _leaves(value: Json, with_keys: bool = True) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            item = parse_string(item)
        if isinstance(item, dict):
            pending += (*item, *item.values()) if with_keys else item.values()
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, Prose):
            yield from item.texts
            pending += item.values
        elif item is not None:
            yield str(item)


def value_words(value: Json) -> set[str]:
    """As `words_in`, without keys, and with 1,200.50 as 1200.5: a model respells figures."""
    words = (word for leaf in _leaves(value, with_keys=False) for word in set(word_list(leaf)))
    return {_plain_number(word) if word[0].isdigit() else word for word in words}


def spellings(value: Json) -> dict[str, str]:
    """For each word of `value_words` that has a capital, how it is written."""
    words = (word for leaf in _leaves(value, with_keys=False) for word in _WORD.findall(leaf))
    first = {word.lower(): word for word in reversed(list(words))}
    return {lower: word for lower, word in first.items() if word != lower}


def _plain_number(word: str) -> str:
    match = re.fullmatch(r"(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d*?)0*)?(?:-?[a-z]+)?", word)
    if match is None or (match[0][-1].isalpha() and "-" not in word):
        return word
    return match[1].replace(",", "") + (f".{match[2]}" if match[2] else "")


def word_list(text: str) -> list[str]:
    return _WORD.findall(text.lower())


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of a tool's or a field's name, in any casing. There is always one."""
    return tuple(word.lower() for word in _NAME_WORD.findall(name)) or ("",)


def word_count(text: str) -> int:
    """Chinese, Japanese and Thai have no spaces, so their words are estimated from their length."""
    return len((text if text.isascii() else re.sub(_UNSPACED, " w ", text)).split())
