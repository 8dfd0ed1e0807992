"""Step labels and paths: `tool:search#2.output.documents[0].id`, `*`, `["a.b"]`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeAlias

from agentrr.errors import AgentrrError
from agentrr.model import STEP_KINDS, Json, Run, Span


class Wildcard(Enum):
    ANY = "*"


Key: TypeAlias = str | int
Keys: TypeAlias = tuple[Key, ...]
Pattern: TypeAlias = tuple[Key | Wildcard, ...]

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LABEL = re.compile(
    rf"(?:llm#(?:\d+|\*)|({'|'.join(STEP_KINDS)}):(?:\[({_QUOTED})\](#\d+|#\*)?|[^.\[]+))(?=[.\[]|$)"
)
_KEY = re.compile(rf"\.([^.\[\]]+)|\.?\[(\d{{1,9}}|\*|{_QUOTED})\]")
_PLAIN = re.compile(r"[^\s.\[\]\"*]+")
_LISTED = 30


@dataclass(frozen=True)
class FieldPath:
    text: str
    label: str | None
    keys: Pattern

    def names(self, label: str | None) -> bool:
        """Whether the label covers a step. `tool:x#*` is every call, and `tool:*` every tool."""
        if self.label is None or label is None:
            return self.label is None
        if self.label.endswith(":*"):
            return label.startswith(self.label[:-1])
        if self.label.endswith("#*"):
            return re.fullmatch(re.escape(self.label[:-2]) + r"(#\d+)?", label) is not None
        return self.label in (label, f"{label}#1")


def parse_path(text: str) -> FieldPath:
    label, rest = None, text if text.startswith((".", "[")) else "." + text
    try:
        if match := _LABEL.match(text):
            label = f"{match[1]}:{json.loads(match[2])}{match[3] or ''}" if match[2] else match[0]
            rest = text[match.end() :]
        keys: list[Key | Wildcard] = []
        while rest:
            if (match := _KEY.match(rest)) is None:
                raise ValueError
            key = match[1] or match[2]
            keys.append(Wildcard.ANY if key == "*" else match[1] or json.loads(key))
            rest = rest[match.end() :]
    except ValueError:
        raise AgentrrError(
            f"{text!r} is not a path; write one like decision, items[0].id, *.id, "
            '["a.b"] or tool:search.output.score'
        ) from None
    return FieldPath(text, label, tuple(keys))


def split_assignment(text: str) -> tuple[str, str]:
    """`PATH=VALUE`. A quoted key in the path may hold an equals sign."""
    match = re.fullmatch(rf'((?:[^="]|{_QUOTED})+)=(.*)', text, re.DOTALL)
    if match is None:
        raise AgentrrError(f"{text!r}: write it as PATH=VALUE")
    return match[1], match[2]


def format_path(keys: Sequence[Key | Wildcard], label: str | None = None) -> str:
    text = label or ""
    if label and not _LABEL.fullmatch(label):
        kind, _, name = label.partition(":")
        text = f"{kind}:[{json.dumps(name, ensure_ascii=False)}]"
    for key in keys:
        if isinstance(key, int):
            text += f"[{key}]"
        elif isinstance(key, Wildcard):
            text += "[*]"
        elif _PLAIN.fullmatch(key):
            text += f".{key}" if text else key
        else:
            text += f"[{json.dumps(key, ensure_ascii=False)}]"
    return text


def starts_with(keys: Keys, pattern: Pattern) -> bool:
    return len(pattern) <= len(keys) and all(
        wanted is Wildcard.ANY or wanted == key for wanted, key in zip(pattern, keys, strict=False)
    )


def select(value: Json, pattern: Pattern, at: Keys = ()) -> Iterator[tuple[Keys, Json]]:
    """Each place in `value` that fits. `a.b` also finds a key named "a.b", as attributes have."""
    if not pattern:
        yield at, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if pattern[0] in (index, str(index), Wildcard.ANY):
                yield from select(item, pattern[1:], (*at, index))
    elif isinstance(value, dict) and pattern[0] is Wildcard.ANY:
        for key, item in value.items():
            yield from select(item, pattern[1:], (*at, key))
    elif isinstance(value, dict):
        for length in range(1, len(pattern) + 1):
            if (key := ".".join(map(str, pattern[:length]))) in value:
                yield from select(value[key], pattern[length:], (*at, key))


def find_step(run: Run, label: str) -> Span:
    """The step with this label. A tool's bare name or a step's number will do as well."""
    steps = run.steps
    for wanted in (label, label.removesuffix("#1"), f"tool:{label}"):
        for step in steps:
            if wanted in (step.step, str(step.seq)):
                return step
    known = ", ".join(step.label for step in steps[:_LISTED])
    if len(steps) > _LISTED:
        known += ", ..."
    raise AgentrrError(f"{run.title} has no step {label}; its steps are {known or 'none'}")
