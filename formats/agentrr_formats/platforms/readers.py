"""The readers of platforms' exports."""

from agentrr.ingest.reader import Reader
from agentrr_formats.containers.clickhouse import ClickHouse
from agentrr_formats.containers.span_dump import SpanDump
from agentrr_formats.platforms.langfuse import Langfuse
from agentrr_formats.platforms.langsmith import LangSmith
from agentrr_formats.platforms.mlflow import Mlflow
from agentrr_formats.platforms.openai_agents import OpenAiAgents
from agentrr_formats.platforms.parquet import Parquet, TableReader
from agentrr_formats.platforms.phoenix import Phoenix
from agentrr_formats.platforms.weave import Weave

_TABLES: list[TableReader] = [Langfuse(), LangSmith(), Phoenix(), Mlflow(), Weave()]

PLATFORM_READERS: list[Reader] = [
    *_TABLES,
    OpenAiAgents(),
    Parquet([*_TABLES, ClickHouse(), SpanDump()]),
]
