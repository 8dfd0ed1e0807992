"""Read server-sent events whose data is JSON."""

import re
from contextlib import suppress
from typing import TypeAlias

from agentrr.model import Json
from agentrr.text.jsontext import loads

Object: TypeAlias = dict[str, Json]

_LINE_END = re.compile(rb"\r\n|\r|\n")


def read_events(body: bytes) -> list[Object]:
    """Comments, `[DONE]` and an event that was cut off are left out."""
    events = []
    data: list[bytes] = []
    for line in [*_LINE_END.split(body.removeprefix(b"\xef\xbb\xbf")), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line and data:
            with suppress(ValueError):
                if isinstance(event := loads(b"\n".join(data)), dict):
                    events.append(event)
            data = []
    return events


def fields(value: Json) -> Object:
    """The value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def append_text(holder: Object, key: str, chunk: Json) -> None:
    if isinstance(chunk, str):
        so_far = holder.get(key)
        holder[key] = so_far + chunk if isinstance(so_far, str) else chunk
