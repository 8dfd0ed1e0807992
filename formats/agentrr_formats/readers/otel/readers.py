"""The readers of OpenTelemetry spans. Of two that are equally sure of a file, the first wins."""

from agentrr.ingest.reader import Reader
from agentrr_formats.readers.otel.clickhouse import ClickHouse
from agentrr_formats.readers.otel.jaeger import Jaeger
from agentrr_formats.readers.otel.otlp_json import OtlpJson
from agentrr_formats.readers.otel.otlp_protobuf import OtlpProtobuf
from agentrr_formats.readers.otel.span_dump import SpanDump
from agentrr_formats.readers.otel.zipkin import Zipkin

CONTAINER_READERS: list[Reader] = [
    OtlpJson(),
    OtlpProtobuf(),
    SpanDump(),
    ClickHouse(),
    Jaeger(),
    Zipkin(),
]
