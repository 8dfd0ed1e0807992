"""Read server-sent events whose data is JSON."""

import re

from agentrr.model.run import Json
from agentrr.text.jsontext import loads

_LINE_END = re.compile(rb"\r\n|\r|\n")


def read_events(body: bytes) -> list[dict[str, Json]]:
    """Comments, `[DONE]` and an event that was cut off are left out."""
    events = []
    data: list[bytes] = []
    for line in [*_LINE_END.split(body.removeprefix(b"\xef\xbb\xbf")), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line and data:
            try:
                event = loads(b"\n".join(data))
            except ValueError:
                event = None
            if isinstance(event, dict):
                events.append(event)
            data = []
    return events


def fields(value: Json) -> dict[str, Json]:
    """The value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def append_text(holder: dict[str, Json], key: str, chunk: Json) -> None:
    if isinstance(chunk, str):
        so_far = holder.get(key)
        holder[key] = so_far + chunk if isinstance(so_far, str) else chunk
