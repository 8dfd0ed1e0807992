"""What a convention is, and the builder through which it fills in a span."""

from collections.abc import Callable, Iterable, Set
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec

from agentrr.model import Json, Kind, Message, Part, Span, gaps
from agentrr.text.jsontext import is_cut, load_prefix, loads, text_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.bodies import count, finish_reason, note_stop_sequence
from agentrr_formats.messages.chat import missing_message, read_messages
from agentrr_formats.messages.fast_path import sole_message
from agentrr_formats.parsing.json_values import as_str

NameRule: TypeAlias = Callable[[tuple[str, ...]], Any]

_MAX_CACHED = 64  # flattened messages give each call a long set of its own
_CONVERTERS: dict[str, Callable[[Json], Json]] = {
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens"), count),
    "finish_reason": finish_reason,
}


class AttributeNames(dict[NameRule, Any]):
    """A span's attribute names, of which traffic has few sets. `names[rule]` caches `rule`."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def __missing__(self, rule: NameRule) -> Any:
        self[rule] = found = rule(self._names)
        return found


_cached = lru_cache(maxsize=256)(AttributeNames)


def names_of(attributes: dict[str, Json]) -> AttributeNames:
    return (_cached if len(attributes) <= _MAX_CACHED else AttributeNames)(tuple(attributes))


def columns(**fields: list[str]) -> NameRule:
    """For `SpanBuilder.fill`: each field's attributes, of which the first that is there wins."""
    rules = [(key, f, _CONVERTERS.get(f, as_str)) for f, keys in fields.items() for key in keys]
    return lambda names: [rule for rule in rules if rule[0] in names]


class SpanBuilder(msgspec.Struct, gc=False):
    """The first convention to set a field wins. An attribute that is taken leaves the span."""

    span: Span
    trace: Trace
    attributes: dict[str, Json]  # the span's
    names: AttributeNames  # of the attributes, before any was taken
    kind_known: bool = False

    def classify(self, kind: Kind | None) -> None:
        if kind is not None and not self.kind_known:
            self.span.kind, self.kind_known = kind, True

    def take(self, *keys: str) -> Json:
        """The first of these attributes that is there."""
        for key in keys:
            if key in self.attributes and (value := self.attributes.pop(key)) is not None:
                return value
        return None

    def fill(self, columns: NameRule) -> None:
        """Move attributes into the span's fields."""
        span, attributes = self.span, self.attributes
        for key, field, convert in self.names[columns]:
            value = attributes.get(key)
            if convert is not as_str or type(value) is not str or not value:
                value = convert(value)
            if value is not None and getattr(span, field) is None:
                setattr(span, field, value)
                recorded = attributes.pop(key)
                if field == "finish_reason":
                    note_stop_sequence(span, recorded)

    def set_session(self, *keys: str) -> None:
        for key in keys:
            if key in self.attributes:
                self.trace.session_id = self.trace.session_id or as_str(self.attributes[key])

    def parse_json(self, value: Json, gap: str) -> Json:
        """A JSON attribute's value. If it is cut short: None, and the gap is noted."""
        self.trace.is_verbatim = False
        if not isinstance(value, str):
            return value
        try:
            return loads(value)
        except ValueError:
            if not is_cut(value):
                return value
        self.span.add_gap(gap)
        return None

    def set_input(self, value: Json) -> None:
        if value is not None and self.span.input is None:
            self.span.input = text = value if type(value) is str else text_of(value)
            if is_cut(text):
                self.span.add_gap(gaps.CUT_INPUT)

    def set_output(self, value: Json) -> None:
        if value is not None and self.span.output is None:
            self.span.output = text = value if type(value) is str else text_of(value)
            if is_cut(text):
                self.span.add_gap(gaps.CUT_OUTPUT)

    def parse_messages(self, value: Json, role: str, gap: str) -> list[Message]:
        """Of a list that is cut short: the whole messages, then the rest as a missing one."""
        if isinstance(value, str) and (fast := sole_message(value)):
            return [fast[0]]
        whole = self.parse_json(value, gap)
        if whole is not None or not isinstance(value, str):
            return read_messages(whole, role)
        start = load_prefix(value)
        complete = start[:-1] if isinstance(start, list) else []
        return [*read_messages(complete), missing_message(value)]

    def set_request(self, messages: Iterable[Message] | None) -> None:
        if messages is not None and self.span.history is None:
            self.span.history = self.trace.history(messages)

    def set_reply(self, parts: tuple[Part, ...] | None) -> None:
        if self.span.reply is None:
            self.span.reply = parts


class Convention(msgspec.Struct, frozen=True):
    markers: Set[str]  # a span with any of these attributes or event names is read by it
    read: Callable[[SpanBuilder], None]
