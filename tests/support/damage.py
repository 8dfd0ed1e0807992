"""Ways to save a file again that must change nothing, and ways to damage it."""

import gzip
import json
from decimal import Decimal

from agentrr.text.jsontext import dumps, loads

_ODD_VALUES = [
    *(None, True, 0, -1, 2**70, 1e308, float("nan"), Decimal("0.1234567890123456789012")),
    *("", "x", "\ud83d", "{", "[1]", "9" * 5000, [], [[]], [None], [1], ["x"], [{}], {}, {"a": {}}),
]
_ODD_BYTES = [b"\0", b"\xff", b"\n", b'"', b"{", b"}", b"[", b"]", b",", b"=", b"\\", b"-", b"9"]


def _text(data):
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _documents(data):
    """The values of a JSON or JSONL file; None for any other."""
    for pieces in ([data], data.splitlines()):
        try:
            return [loads(piece) for piece in pieces if piece.strip()]
        except ValueError:
            continue
    return None


def resavings(data):
    yield "gzip", gzip.compress(data)
    if (text := _text(data)) is None:
        return
    # A line end within a quoted CSV cell is content, and no editor's business.
    lines = text.replace("\r\n", "\n").split("\n")
    has_long_cells = _documents(data) is None and any(line.count('"') % 2 for line in lines)
    yield "BOM", text.encode("utf-8-sig")
    yield "UTF-16", text.encode("utf-16")
    yield "UTF-16 without a BOM", text.encode("utf-16-be")
    yield "blank lines around", f"\n\n{text}\n\n".encode()
    if not has_long_cells:
        yield "CRLF", "\r\n".join(lines).encode()
    if (values := _documents(data)) is not None:
        yield "blank lines between", "\n\n".join(lines).encode()
        yield "no last line end", data.rstrip()
        yield "compact", "\n".join(map(dumps, values)).encode()
        pretty = (json.dumps(value, indent=2, default=float) for value in values)
        yield "pretty-printed", "\n".join(pretty).encode()


def cut(data, random):
    at = random.randrange(len(data))
    return data[:at] if random.random() < 0.8 else data[at:]


def garbled(data, random):
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(data))
        filler = random.choice([b"", data[at : at + 40] * 2, random.randbytes(1), *_ODD_BYTES])
        data = data[:at] + filler + data[at + random.choice([0, 1, 1, 30]) :] or b" "
    return data


def retyped(data, random):
    """Still JSON, with some members gone or of another type. JSON within strings counts too."""
    values = _documents(data)
    if values is None:
        return garbled(data, random)
    for _ in range(random.randint(1, 4)):
        _retype(values, random)
    return "\n".join(map(dumps, values)).encode()


def _retype(root, random):
    slots, holders = [], [root]
    for holder in holders:
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            slots.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    if not slots:
        return
    holder, key = random.choice(slots)
    value = holder[key]
    inner = _documents(value.encode(errors="replace")) if isinstance(value, str) else None
    if inner and isinstance(inner[0], dict | list) and random.random() < 0.7:
        _retype(inner[0], random)
        holder[key] = dumps(inner[0])
    elif random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = loads(dumps(random.choice(_ODD_VALUES)))
