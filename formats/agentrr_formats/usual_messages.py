"""A short cut for messages in the GenAI conventions' own spelling, which most traffic has.

These types admit only what `messages` would read in just the same way, and all else is left to it.
"""

from typing import Literal

import msgspec

from agentrr.jsontext import Json, exact_number, loads, may_be_too_deep, text_of
from agentrr.model import Message, Part
from agentrr_formats.messages import read_message
from agentrr_formats.parts import is_final_tool, result_text


class _Exact(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _Text(_Exact, tag="text"):
    content: str


class _Call(_Exact, tag="tool_call"):
    name: str
    id: str | None = None
    arguments: Json = None

    def part(self) -> Part:
        arguments = None if self.arguments is None else text_of(self.arguments)
        final = is_final_tool(self.name)
        return Part("tool_call", arguments, self.id or None, self.name or None, final=final)


class _Result(_Exact, tag="tool_call_response"):
    id: str | None = None
    name: str | None = None
    response: Json = None
    result: Json = None

    def part(self) -> Part:
        result = result_text(self.result if self.response is None else self.response)
        return Part("tool_result", result, self.id or None, self.name or None)


class _Message(_Exact):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: str | None = None

    def message(self) -> Message:
        """Raises ValueError for one that has to be split, or loses a part."""
        parts = []
        for block in self.parts:
            if isinstance(block, _Text):
                if not block.content:
                    raise ValueError
                parts.append(Part("text", block.content))
            elif isinstance(block, _Call):
                parts.append(block.part())
            elif len(self.parts) == 1:
                return Message("tool", (block.part(),))
            else:
                raise ValueError
        if self.role == "tool":
            raise ValueError
        return Message(self.role, tuple(parts))


_UNUSUAL = (msgspec.DecodeError, ValueError, RecursionError)
_message = msgspec.json.Decoder(_Message, float_hook=exact_number).decode
_reply = msgspec.json.Decoder(tuple[_Message], float_hook=exact_number).decode


def messages_in(data: bytes) -> list[Message]:
    """What `read_message` makes of this JSON."""
    if not may_be_too_deep(data):
        try:
            return [_message(data).message()]
        except _UNUSUAL:
            pass
    return read_message(loads(data))


def sole_message(text: str) -> tuple[Message, str | None] | None:
    """For a list of one usual message, the message and its finish reason."""
    try:
        if not may_be_too_deep(data := text.encode()):
            (choice,) = _reply(data)
            return choice.message(), choice.finish_reason
    except _UNUSUAL:
        pass
    return None
