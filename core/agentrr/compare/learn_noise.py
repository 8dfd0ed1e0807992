"""Learn noise from two runs that are known to be equivalent."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from agentrr.compare.runs import compare
from agentrr.diff.fields import Change
from agentrr.diff.ignores import Ignore
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import Run
from agentrr.model.paths import FieldPath, Wildcard, format_path
from agentrr.text.words import hunks

_MOST_WORDS, _CONTEXT = 4, 16


def learn_noise(a: Run, b: Run, options: CompareOptions) -> list[Ignore]:
    comparison = compare(a, b, replace(options, level=Level.CONTENT))
    if comparison.decision.changed:
        raise AgentrrError(
            f"--noise-from needs equivalent runs, and {a.title} and {b.title} decided differently"
        )
    rules: dict[Ignore, None] = {}
    for difference in comparison.differences:
        pair = difference.pair
        if pair is not None and (
            not pair.is_in_both or difference.cause in ("tool_error", "order")
        ):
            continue
        for change in difference.changes:
            label = pair.step.step if pair else None
            # All calls of a tool have the same noise, and every request repeats its prompt.
            if label and (
                not label.startswith("llm#") or change.path[0] not in ("output", "calls")
            ):
                label = re.sub(r"(#\d+)?$", "#*", label, count=1)
            rules |= dict.fromkeys(_rules(label, change))
    return list(rules)


def _rules(label: str | None, change: Change) -> Iterator[Ignore]:
    patterns = _changing_words(change)
    is_message = change.path[0] == "input" and isinstance(change.path[-1], int)
    keys = tuple(
        Wildcard.ANY if isinstance(key, int) and (patterns or not is_message) else key
        for key in change.path
    )
    path = FieldPath(format_path(keys, label), label, keys)
    if patterns:
        yield from (Ignore(path, pattern, learned=True) for pattern in patterns)
    else:
        yield Ignore(path, learned=True)


def _changing_words(change: Change) -> list[re.Pattern[str]]:
    """In a longer text only the words that changed are noise, known by the text round them."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return []
    found, kept = hunks(change.a, change.b)
    if kept < 0.5 or any(len(f"{old} {new}".split()) > 2 * _MOST_WORDS for _, old, new in found):
        return []
    patterns = []
    for number, ((before, old, new), (after, _, _)) in enumerate(pairwise(found)):
        lead = rf"(?<={re.escape(before[-_CONTEXT:])})"
        lead = r"\A" if not number and not before else lead
        words = max(len(old.split()), len(new.split()), 1)
        end = f"(?={re.escape(after[:8])})" if after else r"\Z"
        patterns.append(
            re.compile(rf"{lead}\s*?(?:[^\s,<>]++\s++){{0,{words - 1}}}?[^\s,<>]*?\s*?{end}")
        )
    return patterns
