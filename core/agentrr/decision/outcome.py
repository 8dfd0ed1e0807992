"""The decision fields of one answer: its short values, or those that it labels in prose."""

import re
from collections.abc import Iterator

from agentrr.diff import vocabulary, weights
from agentrr.diff.noise import looks_random, mask_by_key
from agentrr.model import Json, gaps
from agentrr.model.paths import Keys, format_path
from agentrr.text.jsontext import is_cut
from agentrr.text.structure import Prose, parse_payload, parse_string
from agentrr.text.words import word_count

BARE = "outcome"  # the path of an answer that is one short value
_LABELLED = re.compile(
    rf"(?:^|[.!] )[ *#>-]*((?:final )?(?:{vocabulary.DECISION_LABELS}))\**:\**[ \t]+"
    r"([^\n]+?)\**(?:[.!;](?: |$)|[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"[!?\u3002\uff01\uff1f\u061f\u0964]$")


def answer_value(answer: str) -> Json:
    """An answer as a value. Of prose: the last JSON in it, or its `Decision: ...` lines."""
    value = parse_payload(answer)
    if not isinstance(value, str):
        return value
    inner = parse_string(value)
    if isinstance(inner, Prose) and isinstance(inner.values[-1], dict):
        return inner.values[-1]
    if isinstance(inner, dict | list):
        return inner
    if labelled := _LABELLED.findall(value[-20_000:]):
        return {key.lower().removeprefix("final "): parse_payload(text) for key, text in labelled}
    return value.strip()


def answer_fields(answer: str | None) -> dict[Keys, Json] | None:
    """None if the answer is not recorded, and empty if it is all prose."""
    if answer is None or answer == gaps.REDACTION_MARK or is_cut(answer):
        return None
    fields = dict(_short_fields(answer_value(answer), ()))
    if any(map(names_decision, fields)):  # beside that, a receipt's id is no part of it
        fields = {k: v for k, v in fields.items() if names_decision(k) or not looks_random(v)}
    messages = {keys for keys in fields if keys and vocabulary.MESSAGE_KEY.fullmatch(str(keys[-1]))}
    return {keys: leaf for keys, leaf in fields.items() if keys not in messages} or fields


def outcome_decision(answer: str | None) -> dict[str, Json] | None:
    """`answer_fields`, by the paths that a user would write."""
    fields = answer_fields(answer)
    return None if fields is None else {format_path(k) or BARE: v for k, v in fields.items()}


def is_stated(answer: str) -> bool:
    """Whether the fields are the answer's point: not picked out of prose, unless named for it."""
    value = parse_payload(answer)
    if not isinstance(value, str) or answer_value(answer) == value.strip():
        return True
    return any(
        keys[-1:] == ("answer",) or names_decision(keys) for keys in answer_fields(answer) or ()
    )


def names_decision(keys: Keys) -> bool:
    return bool(keys and vocabulary.DECISION_KEY.fullmatch(str(keys[-1])))


def is_explanation(key: str) -> bool:
    return vocabulary.EXPLANATION_KEY.fullmatch(key) is not None


def is_short(value: Json) -> bool:
    """A number, a flag or a label, and not a sentence."""
    if not isinstance(value, str):
        return not isinstance(value, dict | list)
    if len(value) > weights.SHORT_CHARACTERS or (words := word_count(value)) > weights.SHORT_WORDS:
        return False
    text = value.rstrip()
    return words < 2 or not (_SENTENCE_END.search(text) or (words > 2 and text.endswith(".")))


def _short_fields(value: Json, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    if isinstance(value, str) and isinstance(inner := parse_string(value), dict | list):
        value = inner
    if isinstance(value, dict):
        for key, item in value.items():
            if not is_explanation(key) and not mask_by_key(("output", key), value, item):
                yield from _short_fields(item, (*keys, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _short_fields(item, (*keys, at))
    elif is_short(value) or names_decision(keys):
        yield keys, value
