"""Every format that `ingest` reads. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.readers.http.readers import WIRE_READERS
from agentrr_formats.readers.logs.app_log import CsvLog, JsonLog, KeyValueLog
from agentrr_formats.readers.logs.step_log import StepLog
from agentrr_formats.readers.otel.readers import CONTAINER_READERS
from agentrr_formats.readers.platforms.readers import PLATFORM_READERS
from agentrr_formats.readers.transcripts.claude_code import ClaudeCode
from agentrr_formats.readers.transcripts.codex import Codex
from agentrr_formats.readers.transcripts.message_lists import MessageLists
from agentrr_formats.readers.transcripts.tau import Tau2Bench, TauBench

READERS: list[Reader] = [
    *CONTAINER_READERS,
    *PLATFORM_READERS,
    *WIRE_READERS,
    ClaudeCode(),
    Codex(),
    TauBench(),
    Tau2Bench(),
    MessageLists(),
    StepLog(),
    KeyValueLog(),
    JsonLog(),
    CsvLog(),
]
