"""The readers of OpenTelemetry spans. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.containers.clickhouse import ClickHouse
from agentrr_formats.containers.jaeger import Jaeger
from agentrr_formats.containers.otlp_json import OtlpJson
from agentrr_formats.containers.otlp_protobuf import OtlpProtobuf
from agentrr_formats.containers.span_dump import SpanDump
from agentrr_formats.containers.zipkin import Zipkin

CONTAINER_READERS: list[Reader] = [
    OtlpJson(),
    OtlpProtobuf(),
    SpanDump(),
    ClickHouse(),
    Jaeger(),
    Zipkin(),
]
