"""The readers of OpenTelemetry spans. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.containers.otlp_json import OtlpJson

CONTAINER_READERS: list[Reader] = [
    OtlpJson(),
]
