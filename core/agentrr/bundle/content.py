"""The hashes of a step's input and output, as they enter its span's hash."""

from agentrr.bundle import merkle
from agentrr.bundle.escape import escape
from agentrr.model import History, Span, unseen_links
from agentrr.text.jsontext import dump_parts


class ContentHashes:
    def __init__(self) -> None:
        self._links: dict[History, bytes] = {}

    def input(self, span: Span) -> str | None:
        if span.history is not None:
            return self._history(span.history).hex()
        return span.input_digest if span.input is None else _payload(span.input).hex()

    def output(self, span: Span) -> str | None:
        text = span.output if span.reply is None else dump_parts(span.reply)
        return span.output_digest if text is None else _payload(text).hex()

    def _history(self, last: History) -> bytes:
        for link in unseen_links(last, self._links):
            previous = None if link.previous is None else self._links[link.previous]
            parts = _payload(dump_parts(link.message.parts))
            self._links[link] = merkle.node("message", previous, escape(link.message.role), parts)
        return self._links[last]


def _payload(text: str) -> bytes:
    return merkle.node("payload", escape(text))
