"""Find the renaming between two customers' runs, so that the rest can be compared.

Two runs are of different cases if each has an e-mail address that the other lacks, or if the ids
that the user gave first are of one form and none is shared. Other differences in what each case's
look-ups return are its own data, and rank after a result that changed for the very same call.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.decision.identity import (
    LABELLED_ID,
    CaseIds,
    case_ids,
    identifiers,
    is_identity,
    separate_cases,
    shape,
)
from agentrr.diff.fields import Change, Differ
from agentrr.diff.ignores import Place
from agentrr.text.words import hunks, word_list


def find_renaming(a: IndexedRun, b: IndexedRun, pairs: Sequence[StepPair]) -> list[Change]:
    """Run a's name, address and ids, each with run b's. Empty if the runs are of one case."""
    first, second = case_ids(a.run), case_ids(b.run)
    if not all(separate_cases([(first, 1), (second, 1)])):
        return []
    cases = first.named, second.named
    renamed: dict[str, Change] = {}
    taken: set[str] = set()
    for change in (*paired_by_shape(*cases), *_by_place(a, b, pairs, first, second)):
        old, new = str(change.a), str(change.b)
        if old not in renamed and new not in taken:  # only what is carried consistently
            renamed[old] = change
            taken.add(new)
    return list(renamed.values())


def paired_by_shape(a: Sequence[str], b: Sequence[str]) -> Iterator[Change]:
    """Each identifier that only `a` has, with one of the same shape that only `b` has."""
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (own, other) in enumerate(((a, b), (b, a))):
        for value in own:
            if value not in other:
                groups[shape(value)][side].append(value)
    for old, new in groups.values():
        for x, y in zip(old, new, strict=False):
            yield Change(("email" if "@" in x else "id",), x, y)


def _by_place(
    a: IndexedRun, b: IndexedRun, pairs: Sequence[StepPair], *cases: CaseIds
) -> Iterator[Change]:
    """Identifying fields of the input and of each call, and names and ids in the first request."""
    payloads = [(a.run.input, b.run.input)]
    first = next((p for p in pairs if p.a and p.b and p.a.history and p.b.history), None)
    if first and first.a and first.b and first.a.history and first.b.history:
        messages = zip(first.a.history.messages(), first.b.history.messages(), strict=False)
        payloads += [(x.text, y.text) for x, y in messages]
    opening = len(payloads)
    for pair in pairs:
        if pair.a and pair.b and pair.a.kind == "tool":
            payloads += [(pair.a.input, pair.b.input), (pair.a.output, pair.b.output)]
    differ = Differ(a.noise, b.noise)
    in_emails = [set(re.findall(r"[a-z]+", " ".join(c.named).lower())) for c in cases]
    for at, (old, new) in enumerate(payloads):
        for change in differ.payloads(old, new, Place((), ("output",))) if old and new else ():
            key = change.path[-1]
            sides = zip((change.a, change.b), cases, cases[::-1], strict=True)
            is_carried = any(str(v) in own.carried - other.used for v, own, other in sides)
            is_id = is_carried and all(identifiers(str(v)) == [v] for v in (change.a, change.b))
            if is_id or (is_identity(key, change.a) and is_identity(key, change.b)):
                yield Change((key,), change.a, change.b)
            elif at < opening and isinstance(change.a, str) and isinstance(change.b, str):
                yield from paired_by_shape(identifiers(change.a), identifiers(change.b))
                texts = change.a, change.b
                yield from paired_by_shape(*map(_case_numbers, texts, cases))
                yield from _names(change.a, change.b, in_emails)


def _case_numbers(text: str, case: CaseIds) -> list[str]:
    """Digits alone are an id if a tool was given them as one, or a word such as "account" leads."""
    ids = case.used.union(re.findall(LABELLED_ID, text))
    return [number for number in re.findall(r"\d+", text) if number in ids]


def _names(a: str, b: str, in_emails: Sequence[set[str]]) -> Iterator[Change]:
    """One capitalised word may be a tier or a city, unless the e-mail address has it too."""
    for before, *sides in hunks(a, b)[0]:
        old, new = (
            [w for w in word_list(side) if w.isalpha() and len(w) > 1 and w.title() in side]
            for side in sides
        )
        is_in_email = old and new and {*old} <= in_emails[0] and {*new} <= in_emails[1]
        is_full_name = before.strip() and len(old) == len(new) == 2
        x, y = " ".join(old).title(), " ".join(new).title()
        if (is_in_email or is_full_name) and x != y and x in sides[0] and y in sides[1]:
            yield Change(("name",), x, y)
