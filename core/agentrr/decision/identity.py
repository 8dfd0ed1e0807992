"""Values that only say whose case a run was: a name, an e-mail address, an order number."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from agentrr.diff import vocabulary
from agentrr.diff.canonical import fingerprint
from agentrr.diff.noise import Noise
from agentrr.model import Json, Run
from agentrr.text.words import name_words

# In the syntax that Python and RE2 share. A bare number may be an amount, and is no identifier.
EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
IDENTIFIER = (
    rf"{EMAIL}|\b[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}\b"
    r"|(?:#|\b[A-Za-z])[\w-]*\d{3}[\w-]*|\b[A-Z]+\d[A-Z0-9]{3,}\b"
)
PERSON_NAME = re.compile(r"[^\W\d_a-z][^\W\d_]+(?:[ '-]+[^\W\d_a-z][^\W\d_]*){0,3}")


def identifiers(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(IDENTIFIER, text[:20_000])))


def shape(identifier: str) -> str:
    """What two customers' order numbers have in common, and an order and a flight do not."""
    if "@" in identifier:
        return "@"
    separators = re.sub(r"[^\W_]+", "x", identifier)
    return separators if len(separators) > 1 else str(len(identifier))


class CaseIds(NamedTuple):
    named: tuple[str, ...] = ()  # those that the user gave first, and e-mails in the first prompt
    used: frozenset[str] = frozenset()  # those that any tool was given


def case_ids(run: Run) -> CaseIds:
    named = next(filter(None, map(identifiers, _user_texts(run))), [])
    first = next((span.history for span in run.spans if span.history), None)
    prompts = (m.text for m in (first.messages() if first else ()) if m.role == "system")
    named += re.findall(EMAIL, next(prompts, ""))
    arguments = (span.input for span in run.spans if named and span.kind == "tool" and span.input)
    return CaseIds(tuple(dict.fromkeys(named)), frozenset(chain(*map(identifiers, arguments))))


def _user_texts(run: Run) -> Iterator[str]:
    yield fingerprint(run.input, Noise.of(run)) or ""  # a request's own id names no case
    histories = (span.history for span in run.spans if span.history)
    if longest := max(histories, key=lambda history: history.length, default=None):
        # After a look-up, a user may name what it found, such as the flight to take.
        opening = takewhile(lambda message: message.role != "tool", longest.messages())
        yield from (message.text for message in opening if message.role == "user")


def separate_cases(cases: Sequence[tuple[CaseIds, int]]) -> list[bool]:
    """For each run's ids and its number of runs: whether no other run is of that case.

    So it is with an e-mail address of its own, or if it shares no identifier at all. Another run
    must have one of the same shape, since a user may give a customer number or an order number.
    """
    runs_with: Counter[str] = Counter()
    for case, runs in cases:
        runs_with.update(dict.fromkeys(case.used.union(case.named), runs))
    unique = [[value for value in case.named if runs_with[value] == 1] for case, _ in cases]
    shapes = Counter(found for values in unique for found in set(map(shape, values)))
    separate = [
        any(shapes[shape(v)] > 1 and ("@" in v or len(values) == len(case.named)) for v in values)
        for (case, _), values in zip(cases, unique, strict=True)
    ]
    return separate if sum(separate) > 1 else [False] * len(cases)


def is_identity(key: object, value: Json) -> bool:
    """Whether a field says who or which, rather than what or how much."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return False
    text, last = str(value), name_words(str(key))[-1]
    if last in vocabulary.ID_WORDS:
        return len(text) > 2 and any(map(str.isdigit, text))
    if last in vocabulary.PERSON_WORDS and PERSON_NAME.fullmatch(text):
        return " " in text or not vocabulary.PERSON_WORDS.isdisjoint(name_words(str(key))[:-1])
    return re.fullmatch(EMAIL, text) is not None
