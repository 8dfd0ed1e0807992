"""The readers of HTTP recordings."""

from agentrr.ingest.reader import Reader
from agentrr_formats.readers.http.capture import Capture
from agentrr_formats.readers.http.har import Har
from agentrr_formats.readers.http.vcr import Vcr

WIRE_READERS: list[Reader] = [Capture(), Har(), Vcr()]
