"""The readers of platforms' exports."""

from agentrr.ingest.reader import Reader

PLATFORM_READERS: list[Reader] = []
