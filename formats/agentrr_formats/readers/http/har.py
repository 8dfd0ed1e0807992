"""HAR 1.2, as browsers, proxies and Polly.js write it."""

import base64
import re
from collections.abc import Iterator

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model import Json
from agentrr.model.times import check_time_range, parse_time
from agentrr.replay.server.exchange import body_bytes
from agentrr.text.jsontext import loads, parsed
from agentrr_formats.parsing.framing import documents, load_cut, samples
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import fields
from agentrr_formats.readers.http.recordings import Exchange, HttpRecording, records_of, wire_of

# Every entry has one, so they tell roughly where each entry is.
_ENTRY_MARK = re.compile(rb'(?<!\\)"request"\s*:\s*\{')


class Har(HttpRecording):
    name = "har"

    def score(self, head: bytes) -> float:
        logs = (fields(fields(sample).get("log")) for sample in samples(head)[:1])
        is_har = any("entries" in log or {"creator", "version"} <= log.keys() for log in logs)
        return 0.8 if is_har else 0.0

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        return records_of(_exchanges(chunk), chunk.name)


def _exchanges(chunk: Chunk) -> Iterator[tuple[int, Exchange] | Reject]:
    for item in documents(chunk.data):
        if isinstance(item, Reject):
            yield item
            data = chunk.data[item.offset : item.offset + item.size]
            entries = _entries(load_cut(data))[:-1]
        else:
            try:
                data, entries = item.data, _entries(loads(item.data))
            except ValueError as error:
                yield Reject(item.offset, len(item.data), str(error))
                continue
        marks = (match.start() for match in _ENTRY_MARK.finditer(data))
        for number, entry in enumerate(entries, 1):
            offset = item.offset + next(marks, 0)
            try:
                yield offset, _exchange(fields(entry))
            except ValueError as error:
                yield Reject(offset, 0, f"entry {number}: {error}")


def _entries(document: Json) -> list[Json]:
    entries = fields(fields(document).get("log")).get("entries")
    return entries if isinstance(entries, list) else []


def _exchange(entry: dict[str, Json]) -> Exchange:
    request, response = fields(entry.get("request")), fields(entry.get("response"))
    content = fields(response.get("content"))
    headers = {
        str(header.get("name")).lower(): str(header.get("value"))
        for header in objects(response.get("headers"))
    }
    if "/" in str(content.get("mimeType")):
        headers.setdefault("content-type", str(content["mimeType"]))
    sent = _body(fields(request.get("postData")))
    wire = wire_of(request.get("url"), sent, response.get("status"), headers, _body(content))
    exchange = Exchange(str(request.get("method", "GET")).upper(), wire)
    if entry.get("startedDateTime"):
        exchange.start_ns = parse_time(entry["startedDateTime"])
        if isinstance(took := entry.get("time"), int | float) and 0 <= took < 1e12:
            exchange.end_ns = check_time_range(exchange.start_ns + round(took * 10**6))
    return exchange


def _body(content: dict[str, Json]) -> bytes:
    text = content.get("text")
    if not isinstance(text, str):
        return b""
    if content.get("encoding") != "base64" and not content.get("_isBinary"):
        return body_bytes(text)
    # Polly.js writes a JSON array of chunks, each encoded on its own; old versions in hex.
    chunks = parsed(text)
    decode = base64.b64decode if content.get("encoding") == "base64" else bytes.fromhex
    try:
        return b"".join(decode(str(c)) for c in (chunks if isinstance(chunks, list) else [text]))
    except ValueError:
        raise ValueError("a body is not the base64 that it claims to be") from None
