"""The file that `record` writes: one JSON line for each exchange and tool call, as it happens."""

import secrets
import time
from typing import BinaryIO

import msgspec

from agentrr.model import Json, Span
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.server.exchange import Wire
from agentrr.text.jsontext import dump_bytes

CAPTURE_FORMAT = 1
TOOL_FIELDS = ("input", "output", "error", "error_type", "call_id", "events", "attributes")


class CaptureLine(msgspec.Struct, omit_defaults=True):
    """A model's request has `method`, a tool call `tool`, and any other request `exchange`.

    A line with none of them is about the whole run.
    """

    agentrr_capture: int
    run: str
    start_ns: int | None = None
    end_ns: int | None = None
    method: str | None = None
    wire: Wire | None = None
    tool: str | None = None
    exchange: str | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    error_type: str | None = None
    call_id: str | None = None
    events: list[Json] = []
    attributes: dict[str, Json] = {}


class CaptureWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._run, self._start_ns = file, secrets.token_hex(16), time.time_ns()

    def write_step(self, step: Span) -> None:
        line = CaptureLine(CAPTURE_FORMAT, self._run, step.start_ns, step.end_ns)
        line.tool = step.title if step.kind == "tool" else None
        line.exchange = step.name if is_exchange(step) else None
        if step.kind == "tool" or line.exchange:
            for name in TOOL_FIELDS:
                setattr(line, name, getattr(step, name))
        else:
            line.method, _, path = step.name.partition(" ")
            line.wire = Wire.of(step) or Wire(path, "", 0, "", "")
        self._write(line)

    def write_run(self, error: str | None, attributes: dict[str, Json]) -> None:
        line = CaptureLine(CAPTURE_FORMAT, self._run, self._start_ns, time.time_ns())
        line.error, line.attributes = error, attributes
        self._write(line)

    def _write(self, line: CaptureLine) -> None:
        self._file.write(dump_bytes(line) + b"\n")
        self._file.flush()
