"""Compare what two messages say: their text, their tool calls and their other parts."""

import re
from collections import Counter
from collections.abc import Sequence

from agentrr.diff.canonical import fingerprint
from agentrr.diff.fields import WHOLE, Change, Cut, Differ, paired
from agentrr.diff.ignores import Place
from agentrr.model import Part, calls_in, message_text
from agentrr.model.gaps import REDACTION_MARK
from agentrr.text.structure import parse_payload


def compare_parts(
    differ: Differ, a: Sequence[Part], b: Sequence[Part], place: Place, cut: Cut = WHOLE
) -> list[Change]:
    """Changes to the text are at `place`; those to calls under `calls`, by the tool's name."""
    if a == b and not any(REDACTION_MARK in (part.content or "") for part in a):
        return []
    beside = Place(place.labels) if place.keys == ("output",) else place
    changes = compare_calls(differ, calls_in(a), calls_in(b), beside / "calls", cut)
    changes += differ.payloads(message_text(a), message_text(b), place, cut)
    for name, kind in (("reasoning", "reasoning"), ("attachments", "other")):
        first, second = ([p.content or "" for p in side if p.type == kind] for side in (a, b))
        if first or second:
            changes += differ.values(first, second, beside / name)
    first, second = ([p.details for p in side if p.type == "text" and p.details] for side in (a, b))
    if first and second:
        changes += differ.values(first, second, beside / "details")
    if any(part.final for part in a) and any(part.final for part in b):
        first, second = ([p.content or "" for p in side if p.type == "text"] for side in (a, b))
        changes += differ.payloads("\n".join(first), "\n".join(second), beside / "text", cut)
    return changes


def compare_calls(
    differ: Differ, a: Sequence[Part], b: Sequence[Part], place: Place, cut: Cut = WHOLE
) -> list[Change]:
    """The calls of one reply run side by side, so they match in any order."""
    changes: list[Change] = []
    seen: Counter[str | None] = Counter()
    pairs = _pair_calls(differ, a, b, place)
    for i, j in pairs:
        name = (b[j] if j is not None else a[i or 0]).name
        seen[name] += 1
        inner = place / (f"{name}#{seen[name]}" if seen[name] > 1 else str(name))
        if i is not None and j is not None:
            first, second = a[i].content, b[j].content
            if first is not None and second is not None:
                changes += differ.payloads(first or "{}", second or "{}", inner, cut)
            if (old := a[i].details) and (new := b[j].details):  # most recorders keep none
                changes += differ.payloads(old, new, inner / "details")
            changes += differ.noise("call id", a[i].id, b[j].id, inner / "call_id")
        elif differ.ignores.hiding(inner):
            continue
        elif i is not None:
            changes.append(Change(inner.keys, parse_payload(a[i].content or "{}"), None, "dropped"))
        elif j is not None:
            changes.append(Change(inner.keys, None, parse_payload(b[j].content or "{}"), "added"))
    order = [i for i, j in pairs if i is not None and j is not None]
    if differ.exact and order != sorted(order):
        listed = [call.name for call in a], [call.name for call in b]
        changes.insert(0, Change(place.keys, listed[0], listed[1], "reordered"))
    return changes


def _pair_calls(
    differ: Differ, a: Sequence[Part], b: Sequence[Part], place: Place
) -> list[tuple[int | None, int | None]]:
    """In b's order, then those that only a has."""
    if len(a) == len(b) == 1 and a[0].name == b[0].name:
        return [(0, 0)]
    pairs: list[tuple[int | None, int | None]] = []
    for name in dict.fromkeys(call.name for call in (*b, *a)):
        left, right = ([at for at, call in enumerate(side) if call.name == name] for side in (a, b))
        if len(left) + len(right) > 2:
            inner = place / str(name)
            unpaired: dict[str | None, list[int]] = {}
            for i in reversed(left):
                key = fingerprint(a[i].content, differ.noise_a, inner, differ.ignores)
                unpaired.setdefault(key, []).append(i)
            for j in list(right):
                if equal := unpaired.get(
                    fingerprint(b[j].content, differ.noise_b, inner, differ.ignores)
                ):
                    pairs.append((equal[-1], j))
                    left.remove(equal.pop())
                    right.remove(j)
        for at_a, at_b in paired([], len(left), len(right)):
            pairs.append(
                (None if at_a is None else left[at_a], None if at_b is None else right[at_b])
            )
    return sorted(pairs, key=lambda pair: len(b) if pair[1] is None else pair[1])


def called_tool(change: Change) -> str | None:
    """For a change to a reply's calls, the tool; "" if it is to their order. Else None."""
    if change.path[0] != "calls":
        return None
    return re.sub(r"#\d+$", "", str(change.path[1])) if len(change.path) > 1 else ""
