"""AWS's binary event stream, in which Bedrock streams a reply.

A message is its length, its headers' length and a CRC-32 of those; then the headers, a JSON
payload, and a CRC-32 of all that came before. An event here is `{its type: its payload}`.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress
from zlib import crc32

from agentrr.text.decoding import lossy_text
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.protocols.events import Object

EVENT_STREAM_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE, _CHECKSUM = 12, 4
_STRING = 7
# The size of a header's value, by its type. Bytes and strings state their own.
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def encode_events(events: Iterable[Object]) -> bytes:
    return b"".join(_message(kind, data) for event in events for kind, data in event.items())


def _message(kind: str, payload: Object) -> bytes:
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(text)) + text.encode()
        for name, text in named.items()
    )
    rest = headers + dump_bytes(payload)
    lengths = struct.pack(">II", _PRELUDE + len(rest) + _CHECKSUM, len(headers))
    return _with_checksum(_with_checksum(lengths) + rest)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))


def is_event_stream(data: bytes) -> bool:
    return _with_checksum(data[:8]) == data[:_PRELUDE]


def decode_events(stream: bytes) -> list[Object]:
    """The events before the first cut or damaged one. An exception is an `error` event."""
    events: list[Object] = []
    at = 0
    with suppress(ValueError, IndexError, struct.error):
        while at < len(stream):
            size, headers_size = struct.unpack_from(">II", stream, at)
            message, at = stream[at : at + size], at + size
            if size < _PRELUDE + _CHECKSUM or _with_checksum(message[:-_CHECKSUM]) != message:
                break
            headers = _headers(message[_PRELUDE : _PRELUDE + headers_size])
            payload = loads(message[_PRELUDE + headers_size : -_CHECKSUM] or b"{}")
            if kind := headers.get(":exception-type") or headers.get(":error-code"):
                stated = payload.get("message") if isinstance(payload, dict) else None
                text = stated or headers.get(":error-message") or kind
                events.append({"error": {"type": kind, "message": text}})
            else:
                events.append({headers.get(":event-type", ""): payload})
    return events


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        end = at + 1 + data[at]
        name, kind, at = data[at + 1 : end], data[end], end + 1
        if (size := _SIZES.get(kind)) is None:
            (size,), at = struct.unpack_from(">H", data, at), at + 2
        headers[lossy_text(name)], at = lossy_text(data[at : at + size]), at + size
    return headers
