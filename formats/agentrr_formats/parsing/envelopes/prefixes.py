"""Envelopes that are a prefix on each line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from agentrr.ingest.envelope import Envelope, LogLine
from agentrr.ingest.reader import MAX_RECORD
from agentrr.model.times import parse_time
from agentrr.text.decoding import Buffer, lossy_text

PIECE = 2**14  # Docker cuts a longer line into pieces of this many bytes

_CLOCK = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
_TIME = rb"(?P<time>%b(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d))" % _CLOCK
_NANO_TIME = rb"%b\.\d{9}(?:Z|[+-]\d\d:\d\d)" % _CLOCK
_STREAM = rb"(?=\S*[\d/])(?P<stream>[^\s{=]+)"  # a plain word there is a level or an event's name
_COLOUR = rb"(?:\x1b\[[\d;]*m)?"
_NODE_LOG, _TIMESTAMPS = "a Kubernetes node log", "a container's log with timestamps"
_PREFIXES = {
    name: re.compile(prefix)
    for name, prefix in {
        _NODE_LOG: _TIME + rb" (?P<stream>stdout|stderr) (?P<tag>[PF])(?::\S+)?(?: |\Z)",
        "kubectl's log of several pods": rb"\[(?P<stream>pod/[^\s\]]+)\] ",
        "Docker Compose's log": rb"%b(?P<stream>[\w.-]+[-_]\d+) +\| ?%b ?" % (_COLOUR, _COLOUR),
        "logcli's output": _TIME + rb' (?P<stream>\{(?:\w+="(?:[^"\\]|\\.)*+"(?:, )?)*+\}) ++',
        "`aws logs tail`": rb"(?P<time>%b(?:\.\d{3}000)?\+00:00) %b " % (_CLOCK, _STREAM),
        _TIMESTAMPS: rb"(?P<time>%b)(?: |\Z)" % _NANO_TIME,
        "lines that start with a time": _TIME + rb" (?=\{\")",  # CloudWatch's export to S3
    }.items()
}
_PIECE_TIME = re.compile(_NANO_TIME + b" ")
_LINE = re.compile(rb"(?:\xef\xbb\xbf)?([^\n]+)")
_SAMPLE_LINES, _SAMPLE_START = 50, 2**12


def envelope_of(head: bytes) -> Envelope | None:
    if head.startswith((b"{", b"[{")):
        return None
    starts = []
    for line in _LINE.finditer(head):
        if (start := line[1][:_SAMPLE_START].rstrip(b"\r"))[:1] not in b" \t}":
            starts.append(start)
        if len(starts) == _SAMPLE_LINES or line.end() > 2**16:
            break
    for name, prefix in _PREFIXES.items():
        if 2 * sum(1 for start in starts if prefix.match(start)) > len(starts):
            return Envelope(name, partial(_lines, name), cuts_characters=name == _NODE_LOG)
    return None


def _lines(name: str, data: Buffer) -> Iterator[LogLine]:
    """A line without the prefix is the rest of a message of several lines."""
    prefix, line = _PREFIXES[name], None
    rest: list[bytes] = []
    for found in _LINE.finditer(data):
        text = found[1].removesuffix(b"\r")
        match = prefix.match(text)
        if line and not match and not line.goes_on and line.size < MAX_RECORD:
            rest.append(text)
            line.size = found.end() - line.offset
            continue
        yield from _with_rest(line, rest)
        line, rest = LogLine(found.start(1), len(found[1]), text), []
        if match:
            fields = match.groupdict()
            line.text, line.goes_on = text[match.end() :], fields.get("tag") == b"P"
            line.stream = lossy_text(fields.get("stream", b""))
            with suppress(KeyError, ValueError):
                line.time = parse_time(fields["time"].decode())
            if name == _TIMESTAMPS and len(line.text) > PIECE:
                line.text = _without_inner_times(line.text)
    yield from _with_rest(line, rest)


def _with_rest(line: LogLine | None, rest: list[bytes]) -> Iterator[LogLine]:
    if line is not None:
        line.text = b"\n".join([line.text, *rest])
        yield line


def _without_inner_times(text: bytes) -> bytes:
    """`docker logs -t` stamps each piece of a long line."""
    pieces, at = [], 0
    while time := _PIECE_TIME.match(text, at + PIECE):
        pieces.append(text[at : at + PIECE])
        at = time.end()
    return b"".join([*pieces, text[at:]])
