"""Every format that `ingest` reads. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.readers.gateways.bedrock import Bedrock
from agentrr_formats.readers.gateways.helicone import Helicone
from agentrr_formats.readers.gateways.litellm import LiteLlm
from agentrr_formats.readers.http.capture import Capture
from agentrr_formats.readers.http.har import Har
from agentrr_formats.readers.http.vcr import Vcr
from agentrr_formats.readers.logs.app_log import CsvLog, JsonLog, KeyValueLog
from agentrr_formats.readers.logs.step_log import StepLog
from agentrr_formats.readers.otel.clickhouse import ClickHouse
from agentrr_formats.readers.otel.jaeger import Jaeger
from agentrr_formats.readers.otel.otlp_json import OtlpJson
from agentrr_formats.readers.otel.otlp_protobuf import OtlpProtobuf
from agentrr_formats.readers.otel.span_dump import SpanDump
from agentrr_formats.readers.otel.zipkin import Zipkin
from agentrr_formats.readers.platforms.braintrust import Braintrust
from agentrr_formats.readers.platforms.langfuse import Langfuse
from agentrr_formats.readers.platforms.langsmith import LangSmith
from agentrr_formats.readers.platforms.latitude import Latitude
from agentrr_formats.readers.platforms.logfire import Logfire
from agentrr_formats.readers.platforms.mlflow import Mlflow
from agentrr_formats.readers.platforms.openai_agents import OpenAiAgents
from agentrr_formats.readers.platforms.parquet import Parquet, TableReader
from agentrr_formats.readers.platforms.phoenix import Phoenix
from agentrr_formats.readers.platforms.weave import Weave
from agentrr_formats.readers.state.adk import Adk
from agentrr_formats.readers.state.atif import Atif
from agentrr_formats.readers.state.langgraph import LangGraph
from agentrr_formats.readers.state.pydantic_ai import PydanticAi
from agentrr_formats.readers.transcripts.claude_code import ClaudeCode
from agentrr_formats.readers.transcripts.codex import Codex
from agentrr_formats.readers.transcripts.message_lists import MessageLists
from agentrr_formats.readers.transcripts.tau import Tau2Bench, TauBench

# These read their platform's Parquet exports too.
_TABLES: list[TableReader] = [
    Langfuse(),
    LangSmith(),
    Phoenix(),
    Mlflow(),
    Weave(),
    Braintrust(),
    Bedrock(),
    LiteLlm(),
    Helicone(),
    Adk(),
    LangGraph(),
    Atif(),
]

READERS: list[Reader] = [
    OtlpJson(),
    OtlpProtobuf(),
    Logfire(),  # these two have rows that would pass for a span dump's
    Latitude(),
    SpanDump(),
    ClickHouse(),
    Jaeger(),
    Zipkin(),
    *_TABLES,
    OpenAiAgents(),
    Parquet([Logfire(), Latitude(), *_TABLES, ClickHouse(), SpanDump()]),
    Capture(),
    Har(),
    Vcr(),
    ClaudeCode(),
    Codex(),
    TauBench(),
    Tau2Bench(),
    PydanticAi(),
    MessageLists(),
    StepLog(),
    KeyValueLog(),
    JsonLog(),
    CsvLog(),
]
