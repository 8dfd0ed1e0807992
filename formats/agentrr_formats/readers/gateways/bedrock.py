"""Amazon Bedrock's model invocation logs, from S3 or CloudWatch."""

import re
from collections.abc import Iterator

from agentrr.ingest.attachments import Attachments
from agentrr.ingest.discover import stem
from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model import Json, Span, gaps
from agentrr.text.jsontext import loads, parsed, text_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.bodies import count, is_response
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, objects
from agentrr_formats.protocols.bedrock_invoke import BedrockInvoke
from agentrr_formats.readers.gateways.call_log import Call, CallLog, with_values
from agentrr_formats.readers.row_reader import Row, field_names, fold_keys

_INVOKE = BedrockInvoke()  # it tells every family of models by its bodies, Converse's too
_LARGE_BODY = re.compile(r"[0-9a-f-]{36}\w*_(input|output)")  # how a file in `data/` is named


class Bedrock(CallLog):
    name = family = "bedrock"
    row_name = "a Bedrock invocation log entry"

    def is_row(self, row: Row) -> bool:
        is_table = {"schematype", "modelid", "requestid", "operation"} <= field_names(row)
        return is_table or row.get("schemaType") == "ModelInvocationLog"

    def attachment_key(self, name: str) -> str | None:
        return stem(name) if _LARGE_BODY.fullmatch(stem(name)) else None

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        for item in super().split(chunk):
            if isinstance(item, Reject) or b"s3://" not in item.data:
                yield item
                continue
            try:
                (whole,) = self.records_in_row(_with_bodies(loads(item.data), chunk.attachments))
            except ValueError as error:
                yield Reject(item.offset, 0, f"the file with this call's body is damaged: {error}")
                whole = item
            whole.offset = item.offset
            yield whole

    def call_in(self, row: Row) -> Call:
        fields = fold_keys(row)
        asked, got = (fold_keys(object_in(fields.get(side))) for side in ("input", "output"))
        model, stated = as_str(fields.get("modelid")), object_in(fields.get("requestmetadata"))
        request, response = parsed(asked.get("inputbodyjson")), parsed(got.get("outputbodyjson"))
        if isinstance(request, dict) and "inputText" in request:  # Titan
            request = {"prompt" if key == "inputText" else key: v for key, v in request.items()}
        if isinstance(request, dict):
            request = {key: v for key, v in request.items() if key != "requestMetadata"}
        start = time_of(fields.get("timestamp"))
        latency = count(member(response, "metrics").get("latencyMs"))
        caller = object_in(fields.get("identity")).get("arn")
        facts = {
            "identity": caller,
            "cloud.region": first(fields, "inferenceregion", "region"),
            "inputBodyS3Path": asked.get("inputbodys3path"),
            "outputBodyS3Path": got.get("outputbodys3path"),
        }
        return Call(
            id=as_str(fields.get("requestid")),
            name=text_of(fields.get("operation", "InvokeModel")),
            kind="llm" if _INVOKE.serves(f"/model/{model}/invoke") else "other",
            start_ns=start,
            end_ns=start + latency * 10**6 if start and latency and latency < 10**9 else None,
            request=request,
            response=response,
            error=as_str(fields.get("errorcode")),
            model=model,
            provider=_INVOKE.provider.name,
            usage={
                "inputTokens": asked.get("inputtokencount"),
                "cacheReadInputTokens": asked.get("cachereadinputtokencount"),
                "cacheWriteInputTokens": asked.get("cachewriteinputtokencount"),
                "outputTokens": got.get("outputtokencount"),
            },
            caller=_role_of(caller),
            session=as_str(first(fold_keys(stated), "traceid", "sessionid", "conversationid")),
            attributes=stated | with_values(facts),
        )

    def span_of(self, call: Call, trace: Trace) -> Span:
        body, is_whole = call.response, True
        if isinstance(body, list):  # InvokeModelWithResponseStream logs the events
            body, is_whole = _INVOKE.from_events(objects(body))
        is_plain = call.kind == "llm" and isinstance(body, dict) and not is_response(body)
        call.response = None if is_plain else body
        span = super().span_of(call, trace)
        if is_plain and body:  # from a model that only continues a text
            span.reply = _INVOKE.read_reply(counted := Span(name=span.name), body)
            span.finish_reason = counted.finish_reason
        if not is_whole:
            span.add_gap(gaps.CUT_OUTPUT)
        span.error_type = call.error
        return span


def _with_bodies(row: Row, attachments: Attachments) -> Row:
    for side in ("input", "output"):
        part = fold_keys(object_in(row.get(side)))
        if data := attachments.read(stem(text_of(part.get(f"{side}bodys3path", "")))):
            row[side] = object_in(row[side]) | {f"{side}BodyJson": loads(data)}
    return row


def _role_of(arn: Json) -> Json:
    """An assumed role's ARN ends in a session's name, which may change within a conversation."""
    is_assumed = isinstance(arn, str) and ":assumed-role/" in arn
    return arn.rpartition("/")[0] if is_assumed else arn
