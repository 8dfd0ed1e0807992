"""A tool's answers as fields that can be followed over time, less noise and clocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from itertools import count, pairwise
from typing import TypeAlias

from agentrr.diff import vocabulary
from agentrr.diff.canonical import canonical
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.model import Json
from agentrr.model.paths import Pattern, Wildcard
from agentrr.text.jsontext import text_of
from agentrr.text.structure import parse_payload
from agentrr.text.words import name_words

Answer: TypeAlias = dict[Pattern, tuple[str, ...]]  # a field of a list has a value for each row


_MOST_FIELDS, _DEEPEST = 100, 8
_ANY_TIME = Noise([(0, 2**63)])
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s+|[\n()\[\]|]")
_FIGURE = re.compile(r"(?<![\w.-])[\w.-]*\d[\w.-]*")
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d")
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = re.compile(
    rf"{vocabulary.DATE_WORD.pattern}|\b\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
    rf"|\b\d\d?[/.]\d\d?[/.]\d{{4}}|{_MONTH} \d\d?\b|\b\d\d? {_MONTH}",
    re.IGNORECASE,
)
_CLOCK_DAYS = 7  # a date that moved by no more has moved with the calendar


def read_answer(text: str, tool: str, ignores: Ignores) -> Answer:
    place = Place((f"tool:{tool}", f"retrieval:{tool}"), ("output",))
    fields: dict[Pattern, list[str]] = defaultdict(list)
    for path, leaf in _leaves(canonical(parse_payload(text), _ANY_TIME, place, ignores), ()):
        fields[path].append(leaf)
    return {path: tuple(leaves) for path, leaves in fields.items()}


def _leaves(value: Json, path: Pattern) -> Iterator[tuple[Pattern, str]]:
    if value and isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            if not (vocabulary.ROUTINE_KEY.fullmatch(key) or is_running(key)):
                yield from _leaves(item, (*path, Wildcard.ANY if re.search(r"\d{3}", key) else key))
    elif value and isinstance(value, list) and len(path) < _DEEPEST:
        for item in value:
            yield from _leaves(item, (*path, Wildcard.ANY))
    else:
        yield path, text_of(value)


def is_running(name: str) -> bool:
    return not vocabulary.RUNNING_WORDS.isdisjoint(name_words(name))


def restless_keys(histories: Iterable[Sequence[Answer]]) -> list[str]:
    """Plain keys whose values, wherever they stand, mostly differ from one answer to the next."""
    verdicts: dict[str, bool] = {}
    for answers in histories:
        for path in {path for answer in answers for path in answer if path}:
            moves = sum(a.get(path) != b.get(path) for a, b in pairwise(answers))
            kinds = {leaf for answer in answers for leaf in answer.get(path, ())}
            is_restless = min(moves, len(kinds)) > len(answers) / 2
            verdicts[str(path[-1])] = verdicts.get(str(path[-1]), True) and is_restless
    return sorted(k for k, verdict in verdicts.items() if verdict and re.fullmatch("(?a)\\w+", k))


def field_histories(answers: Sequence[Answer]) -> Iterator[tuple[Pattern, list[frozenset[str]]]]:
    """For each field that varies, its clauses in every answer, less figures that always vary."""
    paths = Counter(path for answer in answers for path in answer)
    for path, _ in paths.most_common(_MOST_FIELDS):
        values = [answer.get(path, ()) for answer in answers]
        if len(clauses := {value: _clauses(value) for value in set(values)}) > 1:
            restless = _restless_figures([clauses[value] for value in values])
            kept = {
                value: frozenset(
                    _without_figures(clause, restless.get(form, frozenset()))
                    for form in forms
                    if form not in restless or _is_prose(form)
                    for clause in forms[form]
                )
                for value, forms in clauses.items()
            }
            yield path, [kept[value] for value in values]


def _clauses(texts: tuple[str, ...]) -> dict[str, set[str]]:
    """By their form, which is the clause without its figures."""
    forms: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        for clause in filter(None, map(str.strip, _CLAUSE_END.split(text))):
            forms[_FIGURE.sub("#", clause)].add(clause)
    return dict(forms)


def _restless_figures(history: Sequence[dict[str, set[str]]]) -> dict[str, frozenset[int]]:
    """For a form such as "Found # in # ms", which figures differ from one call to the next."""
    figures = cache(_FIGURE.findall)
    moves: dict[str, Counter[int]] = defaultdict(Counter)
    for earlier, later in pairwise(history):
        for form in earlier.keys() & later.keys() if earlier is not later else ():
            if earlier[form] != later[form]:
                old, new = (
                    {item for clause in side[form] for item in enumerate(figures(clause))}
                    for side in (earlier, later)
                )
                moves[form].update({at for at, _ in old ^ new})
    calls = Counter(form for forms in history for form in forms)
    found = {
        form: frozenset(at for at, n in counts.items() if n > max(3, calls[form] / 4))
        for form, counts in moves.items()
    }
    return {form: places for form, places in found.items() if places}


def _is_prose(form: str) -> bool:
    return " " in form and any(map(str.isalpha, form))


def _without_figures(clause: str, places: frozenset[int]) -> str:
    place = count()
    return _FIGURE.sub(lambda m: "#" if next(place) in places else m[0], clause)


def is_clock(old: frozenset[str], new: frozenset[str]) -> bool:
    """Whether two values differ only as today's date or the time of day does."""
    texts = ["\n".join(sorted(clauses)) for clauses in (old, new)]
    if _CLOCK.sub("", texts[0]) != _CLOCK.sub("", texts[1]):
        return False
    try:
        days = [map(date.fromisoformat, _DATE.findall(text)) for text in texts]
        return all(abs((b - a).days) <= _CLOCK_DAYS for a, b in zip(*days, strict=False))
    except ValueError:
        return False
