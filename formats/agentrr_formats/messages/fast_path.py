"""A fast path for messages in the GenAI conventions' own spelling, which most traffic has.

These types admit only what `chat` would read in just the same way, and all else is left to it.
"""

from typing import Annotated, Literal

import msgspec

from agentrr.model import Json, Message, Part
from agentrr.text.jsontext import dumps, exact_number, loads, may_be_too_deep
from agentrr_formats.messages.chat import read_message
from agentrr_formats.messages.parts import is_final_tool, result_text


class _Exact(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _Text(_Exact, tag="text"):
    content: Annotated[str, msgspec.Meta(min_length=1)]

    def part(self) -> Part:
        return Part("text", self.content)


class _Call(_Exact, tag="tool_call"):
    name: str
    id: str | None = None
    arguments: Json = None

    def part(self) -> Part:
        arguments, name = self.arguments, self.name
        if arguments is not None and type(arguments) is not str:
            arguments = dumps(arguments)
        final = is_final_tool(name)
        return Part("tool_call", arguments, self.id or None, name or None, final=final)


class _Result(_Exact, tag="tool_call_response"):
    id: str | None = None
    name: str | None = None
    response: Json = None
    result: Json = None

    def part(self) -> Part:
        result = self.result if self.response is None else self.response
        text = dumps(result) if type(result) is dict else result_text(result)
        return Part("tool_result", text, self.id or None, self.name or None)


class _Message(_Exact):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: str | None = None

    def message(self) -> Message:
        """Raises ValueError for one that has to be split, or whose text is a result."""
        blocks = self.parts
        if len(blocks) == 1 and type(blocks[0]) is _Result:
            return Message("tool", (blocks[0].part(),))
        parts = []
        for block in blocks:
            if type(block) is _Result:
                raise ValueError
            parts.append(block.part())
        if self.role == "tool":
            raise ValueError
        return Message(self.role, tuple(parts))


_DECLINED = (msgspec.DecodeError, ValueError, RecursionError)
_message = msgspec.json.Decoder(_Message, float_hook=exact_number).decode
_messages = msgspec.json.Decoder(list[_Message], float_hook=exact_number).decode
_reply = msgspec.json.Decoder(tuple[_Message], float_hook=exact_number).decode


def messages_in(data: bytes) -> list[Message]:
    """What `read_message` makes of this JSON."""
    if not may_be_too_deep(data):
        try:
            return [_message(data).message()]
        except _DECLINED:
            pass
    return read_message(loads(data))


def fast_messages(text: str) -> list[Message] | None:
    """The messages of a JSON list, or None if any needs the general path."""
    try:
        return None if may_be_too_deep(text) else [item.message() for item in _messages(text)]
    except _DECLINED:
        return None


def sole_message(text: str) -> tuple[Message, str | None] | None:
    """A one-message list's message and finish reason, or None if it needs the general path."""
    try:
        if not may_be_too_deep(text):
            (choice,) = _reply(text)
            return choice.message(), choice.finish_reason
    except _DECLINED:
        pass
    return None
