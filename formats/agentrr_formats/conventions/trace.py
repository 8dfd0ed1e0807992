"""What the spans of one trace share while they are read: above all, their requests' messages."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import msgspec

from agentrr.model import History, Json, Message, Span, gaps
from agentrr.text.jsontext import dumps
from agentrr_formats.messages.fast_path import fast_messages, messages_in

_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Trace:
    __slots__ = (
        "_first",
        "_last_reply",
        "_last_request",
        "_others",
        "_parsed",
        "call_events",
        "is_verbatim",
        "session_id",
    )

    def __init__(self) -> None:
        self.session_id: str | None = None
        self.call_events: list[Span] = []  # spans that are each only one phase of a call
        self.is_verbatim = True  # until something is read in a way that may leave a part out
        # The links that follow a link. Most have one, which is found without hashing any text.
        self._first: dict[History | None, History] = {}
        self._others: dict[tuple[History | None, Message], History] = {}
        self._parsed: dict[object, list[Message]] = {}
        # Its start, its text less the closing bracket, and its last link.
        self._last_request: tuple[History | None, str, History | None] | None = None
        # How the next request would spell it, and what it says.
        self._last_reply: tuple[str, tuple[Message]] | None = None

    def history(self, messages: Iterable[Message], start: History | None = None) -> History | None:
        """Equal messages after the same link give the same link."""
        for message in messages:
            link = History(start, message, 1 if start is None else start.length + 1)
            first = self._first.setdefault(start, link)
            if first is link or first.message == message:
                start = first
            else:
                start = self._others.setdefault((start, message), link)
        return start

    def read_request(self, span: Span, text: str, start: History | None) -> bool:
        """Set the span's history from a JSON list, if the text is one.

        A request mostly repeats the last and its reply, and then only the rest is parsed.
        """
        link, rest = self._continued(text, start)
        if is_redacted := gaps.REDACTION_MARK in (rest or text):
            span.add_gap(gaps.REDACTED)
        try:
            if rest and (messages := fast_messages(rest) or self._messages(rest)):
                span.history = self.history(messages, link)
            else:
                span.history = self.history(self._messages(text), start)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return False
        if span.history is not start and not is_redacted and text[-1] == "]":
            self._last_request = start, text[:-1], span.history
        return True

    def note_reply(self, text: str, message: Message, reason: str | None) -> None:
        """`text` is a JSON list of just this message, with this finish reason."""
        for ending in _endings(reason):
            if text.endswith(ending) and text[0] == "[" and gaps.REDACTION_MARK not in text:
                self._last_reply = text[1 : -len(ending)] + "},", (message,)
                return

    def read_once(self, value: Json, read: Callable[[Json], list[Message]]) -> list[Message]:
        """For a message that was not recorded as JSON. Each later request repeats it."""
        key = read, dumps(value)
        if key not in self._parsed:
            self._parsed[key] = read(value)
        return self._parsed[key]

    def _continued(self, text: str, start: History | None) -> tuple[History | None, str | None]:
        """The last link that is known already, and the messages after it as a list."""
        if self._last_request is None:
            return start, text
        last_start, opening, link = self._last_request
        at = len(opening) + 1
        if start is not last_start or text[at - 1 : at] != "," or not text.startswith(opening):
            return start, None
        if text[at : at + 1] == " ":
            at += 1
        if self._last_reply is not None:
            spelled, reply = self._last_reply
            if text[at : at + len(spelled)] == spelled:
                link = self.history(reply, link)
                at += len(spelled)
        return link, "[" + text[at:]

    def _messages(self, text: str) -> list[Message]:
        self.is_verbatim = False
        found: list[Message] = []
        for item in map(bytes, _raw_items(text)):
            if item not in self._parsed:
                self._parsed[item] = messages_in(item)
            found += self._parsed[item]
        return found


@lru_cache(maxsize=16)
def _endings(reason: str | None) -> tuple[str, ...]:
    """How a list of one reply ends after all that a later request repeats of it."""
    if reason is None:
        return ("}]",)
    return f',"finish_reason":{dumps(reason)}}}]', f', "finish_reason": {dumps(reason)}}}]'
