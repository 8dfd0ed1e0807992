"""Every format that `ingest` reads. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.containers.otlp_json import OtlpJson
from agentrr_formats.logs.step_log import StepLog

READERS: list[Reader] = [
    OtlpJson(),
    StepLog(),
]
