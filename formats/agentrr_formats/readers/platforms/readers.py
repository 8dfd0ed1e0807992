"""The readers of platforms' exports."""

from agentrr.ingest.reader import Reader
from agentrr_formats.readers.otel.clickhouse import ClickHouse
from agentrr_formats.readers.otel.span_dump import SpanDump
from agentrr_formats.readers.platforms.langfuse import Langfuse
from agentrr_formats.readers.platforms.langsmith import LangSmith
from agentrr_formats.readers.platforms.mlflow import Mlflow
from agentrr_formats.readers.platforms.openai_agents import OpenAiAgents
from agentrr_formats.readers.platforms.parquet import Parquet, TableReader
from agentrr_formats.readers.platforms.phoenix import Phoenix
from agentrr_formats.readers.platforms.weave import Weave

_TABLES: list[TableReader] = [Langfuse(), LangSmith(), Phoenix(), Mlflow(), Weave()]

PLATFORM_READERS: list[Reader] = [
    *_TABLES,
    OpenAiAgents(),
    Parquet([*_TABLES, ClickHouse(), SpanDump()]),
]
