"""Untrusted YAML as JSON values. No tag builds an object, and aliases' growth is limited."""

import base64
from collections.abc import Iterator

import yaml

from agentrr.model import Json
from agentrr.text.jsontext import MAX_DEPTH

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_MOST_GROWTH = 20  # times the file's size


def load_yaml(data: bytes) -> Json:
    """The first document. Raises ValueError with a reason fit for a user."""
    try:
        events = yaml.parse(data, _PARSER)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        return first and _Builder(events, len(data)).value(first, 0)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"not YAML{where}: {getattr(error, 'problem', None) or error}") from None


class _Builder:
    """Works from the parser's events, since libyaml's composer crashes on deep nesting."""

    def __init__(self, events: Iterator[yaml.Event], file_size: int) -> None:
        self._events, self._scalars = events, yaml.SafeLoader("")
        self._anchors: dict[str | None, tuple[Json, int]] = {}
        self._size, self._limit = 0, _MOST_GROWTH * file_size + 2**20

    def value(self, event: yaml.NodeEvent, depth: int) -> Json:
        if depth > MAX_DEPTH:
            raise ValueError(f"YAML nested deeper than {MAX_DEPTH:,} levels")
        before = self._size
        if isinstance(event, yaml.AliasEvent):
            value, size = self._anchors.get(event.anchor, (None, 0))
            self._size += size
            if self._size > self._limit:
                raise ValueError(f"YAML aliases make it over {_MOST_GROWTH} times its size")
            return value
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
            self._size += len(event.value) + 1
        else:
            items = []
            while isinstance(inner := next(self._events), yaml.NodeEvent):
                items.append(self.value(inner, depth + 1))
            pairs = zip(map(str, items[::2]), items[1::2], strict=False)
            value = dict(pairs) if isinstance(event, yaml.MappingStartEvent) else items
            self._size += 1
        self._anchors[event.anchor] = value, self._size - before
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Json:
        tag = event.tag or self._scalars.resolve(yaml.ScalarNode, event.value, event.implicit)  # type: ignore[no-untyped-call]
        if tag == "tag:yaml.org,2002:binary":
            return base64.b64decode(event.value)
        if tag in _TYPED and event.tag is None:
            construct = self._scalars.yaml_constructors[tag]
            return construct(self._scalars, yaml.ScalarNode(tag, event.value))
        return event.value  # dates too, which JSON has as text
