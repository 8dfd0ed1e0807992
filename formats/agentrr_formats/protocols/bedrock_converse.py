"""Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from agentrr.model import Json, Part, Span
from agentrr.replay.server.exchange import Request, Unservable
from agentrr.text.jsontext import dumps, parsed
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.bedrock import BedrockApi
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import with_value
from agentrr_formats.protocols.rebuilding import (
    arguments_of,
    call_id,
    details_of,
    other_block,
    stop_reason,
    stop_sequence,
)

_REASONS = {"length": "max_tokens", "content_filter": "content_filtered"}
_INFERENCE = {
    "max_tokens": "maxTokens",
    "stop": "stopSequences",
    "temperature": "temperature",
    "top_p": "topP",
}


class BedrockConverse(BedrockApi):
    title = "Bedrock Converse"
    path = "/converse"
    stream_path = "/converse-stream"
    other_paths = ("/count-tokens", "/apply")

    def with_parameter(self, request: Request, name: str, value: Json) -> Object:
        if name in _INFERENCE:
            return with_value(request.document, ("inferenceConfig", _INFERENCE[name]), value)
        if name in request.document:
            return super().with_parameter(request, name, value)
        return with_value(request.document, ("additionalModelRequestFields", name), value)

    def build_body(self, step: Span, request: Object) -> Object:
        blocks = [_block(step, part, index) for index, part in enumerate(step.reply or ())]
        body: Object = {"output": {"message": {"role": "assistant", "content": blocks}}}
        usual = "tool_use" if self.tools_in(body) else "end_turn"
        if sequence := stop_sequence(step):
            usual = "stop_sequence"
        if isinstance(sequence, str):
            body["additionalModelResponseFields"] = {"stop_sequence": sequence}
        cached = step.cached_tokens or 0
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        usage = {
            "inputTokens": max(tokens_in - cached, 0),
            "outputTokens": tokens_out,
            "totalTokens": tokens_in + tokens_out,
        }
        return body | {
            "stopReason": stop_reason(step, _REASONS) or usual,
            "usage": usage | ({"cacheReadInputTokens": cached} if cached else {}),
            "metrics": {"latencyMs": 0},
        }

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(_blocks_in(body)):
            at = {"contentBlockIndex": index}
            start, deltas = _start_and_deltas(block)
            if start:
                yield {"contentBlockStart": at | {"start": start}}
            for delta in deltas:
                yield {"contentBlockDelta": at | {"delta": delta}}
            yield {"contentBlockStop": at}
        ending = ("stopReason", "additionalModelResponseFields")
        yield {"messageStop": {key: body[key] for key in ending if key in body}}
        yield {"metadata": {k: v for k, v in body.items() if k not in ("output", *ending)}}

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        body: Object = {"stopReason": None}
        blocks: dict[str, Object] = {}
        for kind, data in (item for event in events for item in event.items()):
            data = {key: value for key, value in fields(data).items() if key != "p"}  # padding
            key = str(data.get("contentBlockIndex"))
            if kind == "contentBlockStart":
                blocks[key] = {k: fields(v) for k, v in fields(data.get("start")).items()}
            elif kind == "contentBlockDelta":
                _add_delta(blocks.setdefault(key, {}), fields(data.get("delta")))
            elif kind in ("messageStop", "metadata"):
                body |= data
            elif kind == "error":
                body["error"] = data
        content = [_finished(block) for block in blocks.values() if block]
        body["output"] = {"message": {"role": "assistant", "content": content}}
        return body, body["stopReason"] is not None

    def tools_in(self, body: Object) -> list[Json]:
        calls = [fields(block["toolUse"]) for block in _blocks_in(body) if "toolUse" in block]
        return [call.get("name") for call in calls if call.get("type") != "server_tool_use"]


def _blocks_in(body: Object) -> list[Object]:
    return objects(fields(fields(body.get("output")).get("message")).get("content"))


def _block(step: Span, part: Part, index: int) -> Object:
    text = part.content or ""
    if part.type == "text":
        if citations := details_of(part).get("citations"):
            return {"citationsContent": {"content": [{"text": text}], "citations": citations}}
        return {"text": text}
    if part.type == "reasoning":
        signed = {"signature": part.signature} if part.signature else {}
        return {"reasoningContent": {"reasoningText": {"text": text, **signed}}}
    if part.type == "tool_call":
        use_id = call_id(step, part, index, "tooluse_")
        return {"toolUse": {"toolUseId": use_id, "name": part.name, "input": arguments_of(part)}}
    block = other_block(part, typed=False)
    return {"reasoningContent": block} if block.keys() == {"redactedContent"} else block


def _start_and_deltas(block: Object) -> tuple[Object | None, list[Object]]:
    match block:
        case {"text": text}:
            return None, [{"text": text}]
        case {"toolUse": {"input": arguments, **call}}:
            return {"toolUse": call}, [{"toolUse": {"input": dumps(arguments)}}]
        case {"toolResult": {"content": content, **result}}:
            return {"toolResult": result}, [{"toolResult": content}]
        case {"image": {"source": source, **image}}:
            return {"image": image}, [{"image": {"source": source}}]
        case {"reasoningContent": dict(reasoning)}:
            pieces = fields(reasoning.get("reasoningText")) or reasoning
            return None, [{"reasoningContent": {key: value}} for key, value in pieces.items()]
        case {"citationsContent": dict(cited)}:
            citations = [{"citation": citation} for citation in objects(cited.get("citations"))]
            return None, [*objects(cited.get("content")), *citations]
    raise Unservable(f"its {', '.join(block)} block cannot be streamed")


def _add_delta(block: Object, delta: Object) -> None:
    for kind, value in delta.items():
        if kind == "text":
            append_text(block, kind, value)
        elif kind == "citation":
            block["citations"] = [*objects(block.get("citations")), value]
        else:
            inner = block[kind] = fields(block.get(kind))
            if kind == "toolResult":
                inner["content"] = objects(inner.get("content")) + objects(value)
            for key, piece in fields(value).items():
                if isinstance(piece, str):
                    append_text(inner, key, piece)
                else:
                    inner[key] = piece


def _finished(block: Object) -> Object:
    """A block as a reply that is not streamed spells it."""
    if "citations" in block:
        content = [{"text": block.get("text", "")}]
        return {"citationsContent": {"content": content, "citations": block["citations"]}}
    if call := block.get("toolUse"):
        return {"toolUse": call | {"input": parsed(call.get("input") or "{}")}}
    if (reasoning := block.get("reasoningContent")) and "redactedContent" not in reasoning:
        return {"reasoningContent": {"reasoningText": {"text": "", **reasoning}}}
    return block
