"""The readers of HTTP recordings."""

from agentrr.ingest.reader import Reader
from agentrr_formats.wire.capture import Capture
from agentrr_formats.wire.har import Har
from agentrr_formats.wire.vcr import Vcr

WIRE_READERS: list[Reader] = [Capture(), Har(), Vcr()]
