"""Ways to save a file again that must change nothing, and ways to damage it."""

import gzip
import json
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from agentrr.text.jsontext import dumps, loads, parsed

_ODD_VALUES = [
    *(None, True, 0, -1, 2**70, 1e308, float("nan"), Decimal("0.1234567890123456789012")),
    *("", "x", "\ud83d", "{", "[1]", "9" * 5000, [], [[]], [None], [1], ["x"], [{}], {}, {"a": {}}),
]
# Enough of a value to be sure that it is not an id, a key or a part of another value.
_PHRASE = re.compile(r"\b[A-Za-z]+(?: [A-Za-z0-9]+){1,2}\b|^(?:[A-Z]+-|\d\d)\d{1,7}$|^[a-z]{5,}$")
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


def _values_in(text):
    value = parsed(text)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values_in(inner)
    elif not isinstance(value, bool | None):
        yield str(value)


def _table(data):
    return pq.read_table(pa.BufferReader(data), use_threads=False).to_pylist()


def rewordings(data, runs):
    """The file with one prompt, reply, argument or result changed: in one copy, or in all.

    One character is changed, so that lengths still hold in a binary file.
    """
    spans = [span for run in runs for span in run.spans]
    messages = [m for span in spans if span.history for m in span.history.messages()]
    parts = [
        p for own in (*(m.parts for m in messages), *(s.reply or () for s in spans)) for p in own
    ]
    texts = [part.content for part in parts if part.type in ("text", "tool_call", "tool_result")]
    texts += [text for span in spans if span.step for text in (span.input, span.output)]
    texts += [run.outcome for run in runs]
    phrases = (_PHRASE.search(value) for text in texts for value in _values_in(text))
    for phrase in sorted({found[0].encode() for found in phrases if found}):
        changed = phrase[:-1] + (b"q" if phrase[-1:].isalpha() else b"%d" % (int(phrase[-1:]) ^ 1))
        places = [found.start() for found in re.finditer(rb"\b%b\b" % re.escape(phrase), data)]
        for at in places:
            new = data[:at] + changed + data[at + len(phrase) :]
            if not data.startswith(b"PAR1") or _table(new) != _table(data):  # not in statistics
                yield f"{phrase} at {at}", new
        if len(places) > 1:
            yield f"{phrase} everywhere", data.replace(phrase, changed)
