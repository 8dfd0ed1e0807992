"""vcrpy cassettes, in YAML or JSON, with the variations of its older versions and serializers."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model import Json
from agentrr.replay.server.exchange import body_bytes
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.parsing.framing import samples
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import fields
from agentrr_formats.readers.http.recordings import Exchange, HttpRecording, records_of, wire_of

_YAML_START = re.compile(rb"^(?:\xef\xbb\xbf)?interactions:\s*\n *- +request:", re.MULTILINE)
_ITEM = re.compile(rb"^ {0,4}- +request:", re.MULTILINE)


class Vcr(HttpRecording):
    name = "vcr"

    def score(self, head: bytes) -> float:
        if _YAML_START.search(head, 0, 4096):
            return 0.8
        items = [objects(fields(sample).get("interactions")) for sample in samples(head)[:1]]
        return 0.8 if any("request" in found[0] for found in items if found) else 0.0

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        return records_of(_exchanges(bytes(chunk.data)), chunk.name)


def _exchanges(data: bytes) -> Iterator[tuple[int, Exchange] | Reject]:
    starts = [match.start() for match in _ITEM.finditer(data)]
    try:
        interactions = interactions_in(data)
    except ValueError as error:
        # What comes before a cut is still a cassette.
        cut = starts[-1] if len(starts) > 1 else 0
        try:
            interactions = interactions_in(data[:cut])
        except ValueError:
            interactions, cut = [], 0
        yield Reject(cut, len(data) - cut, str(error))
    for index, item in enumerate(interactions):
        offset = starts[index] if index < len(starts) else 0
        try:
            yield offset, _exchange(fields(item))
        except ValueError as error:
            yield Reject(offset, 0, f"interaction {index + 1}: {error}")


def interactions_in(data: bytes) -> list[Json]:
    from agentrr_formats.parsing.plain_yaml import load_yaml

    data = data.removeprefix(BOM_UTF8)
    document = loads(data) if data.lstrip().startswith(b"{") else load_yaml(data)
    found = fields(document).get("interactions")
    return found if isinstance(found, list) else []


def _exchange(item: dict[str, Json]) -> Exchange:
    request, response = fields(item.get("request")), fields(item.get("response"))
    headers = {
        str(name).lower(): str(value[0] if isinstance(value, list) and value else value)
        for name, value in fields(response.get("headers")).items()
    }
    status = fields(response.get("status")).get("code", response.get("status_code"))
    wire = wire_of(request.get("uri"), _body(request), status, headers, _body(response))
    return Exchange(str(request.get("method", "GET")).upper(), wire)


def _body(message: dict[str, Json]) -> bytes:
    if "parsed_body" in message:
        try:
            return dump_bytes(message["parsed_body"])
        except TypeError:
            raise ValueError("parsed_body is not JSON") from None
    body = message.get("body", message.get("content"))
    body = body.get("string") if isinstance(body, dict) else body
    if isinstance(body, str):
        return body_bytes(body)
    return body if isinstance(body, bytes) else b""
