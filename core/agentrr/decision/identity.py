"""Values that only say whose case a run was: a name, an e-mail address, an order number."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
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
# Unless it is long, not round, and given to a tool as text: a phone, account or record number.
_LONG_NUMBER = re.compile(
    r"(?<![\w.-])(?!\d{4}-\d\d-\d\d)\+?\d(?:[ -]?\d){5,}(?<!00)(?![\w-]|\.\d)"
)
MAY_NAME_CASE = rf"{IDENTIFIER}|\d(?:[ -]?\d){{5,}}"  # for SQL, which leaves the judging to Python
LABELLED_ID = (
    rf"(?i:\b(?:{vocabulary.CASE_WORDS})(?:[ _]?(?:id|no|number|ref))?)[ :=*\x22]{{1,4}}"
    rf"({IDENTIFIER}|\d{{6,}}\b)"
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
    named: tuple[str, ...] = ()  # the user's first, or else the prompt's; and the prompt's e-mails
    used: frozenset[str] = frozenset()  # those that any tool was given
    carried: frozenset[str] = frozenset()  # a whole argument of several tools, or the prompt's


def case_ids(run: Run) -> CaseIds:
    calls = [(span.title, span.input) for span in run.spans if span.kind == "tool" and span.input]

    def named_in(text: str) -> list[str]:
        numbers = _LONG_NUMBER.findall(text[:20_000])
        return identifiers(text) + [n for n in numbers if any(f'"{n}"' in c for _, c in calls)]

    named = next(filter(None, map(named_in, _user_texts(run))), [])
    first = next((span.history for span in run.spans if span.history), None)
    prompts = (m.text for m in (first.messages() if first else ()) if m.role == "system")
    prompt = next(prompts, "")
    labelled = re.findall(LABELLED_ID, prompt)
    named = (named or labelled) + re.findall(EMAIL, prompt)
    given = [(tool, text, v) for tool, text in calls if named for v in named_in(text)]
    tools = Counter(v for _, v in {(tool, v) for tool, text, v in given if f'"{v}"' in text})
    carried = frozenset(value for value, count in tools.items() if count > 1 or value in labelled)
    return CaseIds(tuple(dict.fromkeys(named)), frozenset(v for *_, v in given), carried)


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
