"""The Anthropic Messages API."""

from collections.abc import Iterator

from agentrr.model import Json, Part, Span
from agentrr.text.jsontext import dumps, parsed
from agentrr_formats.messages.parts import SERVER_CALL, SERVER_RESULT
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.provider import Provider
from agentrr_formats.protocols.rebuilding import (
    arguments_of,
    call_id,
    details_of,
    model_name,
    other_block,
    response_id,
    stop_reason,
    stop_sequence,
    unservable,
)

_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
# The tools that Anthropic runs, whose results are blocks of the type NAME_tool_result.
_SERVER_TOOLS = (
    *("web_search", "web_fetch", "code_execution"),
    *("bash_code_execution", "text_editor_code_execution"),
)
# For each kind of delta, the field that it adds to.
_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class AnthropicMessages(ModelApi):
    title = "Anthropic Messages"
    provider = Provider(
        name="anthropic",
        default_url="https://api.anthropic.com",
        url_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        key_variables=("ANTHROPIC_API_KEY",),
        path_pattern="^/v1/messages",
        request_header="anthropic-version",
        token_variables=("ANTHROPIC_AUTH_TOKEN",),
        response_headers=("request-id",),
    )
    path = "/v1/messages"
    other_paths = ("/count_tokens",)
    pinnable = ("temperature",)

    def build_body(self, step: Span, request: Object) -> Object:
        blocks = (_block(step, part, index) for index, part in enumerate(step.reply or ()))
        cached = step.cached_tokens or 0
        has_calls = any(part.type == "tool_call" for part in step.reply or ())
        sequence = stop_sequence(step)
        usual = "stop_sequence" if sequence else "tool_use" if has_calls else "end_turn"
        return {
            "id": response_id(step, "msg_"),
            "type": "message",
            "role": "assistant",
            "model": model_name(step, request),
            "content": list(blocks),
            "stop_reason": stop_reason(step, _REASONS) or usual,
            "stop_sequence": sequence if isinstance(sequence, str) else None,
            "usage": {
                "input_tokens": max((step.input_tokens or 0) - cached, 0),
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": cached,
                "output_tokens": step.output_tokens or 0,
            },
        }

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        ending = {key: body.get(key) for key in ("stop_reason", "stop_sequence")}
        yield {"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}}
        for index, block in enumerate(objects(body.get("content"))):
            empty, deltas = _start_and_deltas(block)
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": fields(body.get("usage")).get("output_tokens", 0)}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        body: Object = {}
        blocks: dict[str, Object] = {}
        for event in events:
            kind, key, delta = event.get("type"), str(event.get("index")), event.get("delta")
            if kind == "message_start":
                body |= fields(event.get("message"))
            elif kind == "content_block_start":
                blocks[key] = fields(event.get("content_block"))
            elif kind == "content_block_delta" and key in blocks:
                _add_delta(blocks[key], fields(delta))
            elif kind == "message_delta":
                counted = {k: v for k, v in fields(event.get("usage")).items() if v is not None}
                body |= fields(delta) | {"usage": fields(body.get("usage")) | counted}
            elif kind == "error":
                body["error"] = event.get("error")
        for block in blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = parsed(arguments)
        body["content"] = [*objects(body.get("content")), *blocks.values()]
        return body, body.get("stop_reason") is not None

    def tools_in(self, body: Object) -> list[Json]:
        return [b.get("name") for b in objects(body.get("content")) if b.get("type") == "tool_use"]


def _block(step: Span, part: Part, index: int) -> Object:
    details = {k: v for k, v in details_of(part).items() if k in ("citations", "caller")}
    if part.type == "text":
        return {"type": "text", "text": part.content or "", **details}
    if part.type == "reasoning":
        thought = part.content or ""
        return {"type": "thinking", "thinking": thought, "signature": part.signature or ""}
    if part.type == "tool_call":
        use_id, arguments = call_id(step, part, index, "toolu_"), arguments_of(part)
        return {"type": "tool_use", "id": use_id, "name": part.name, "input": arguments, **details}
    block = other_block(part, typed=True)
    if block["type"] not in (SERVER_CALL, SERVER_RESULT):
        return block
    if (name := block.get("name")) not in _SERVER_TOOLS:
        raise unservable(part)
    if block["type"] == SERVER_CALL:
        call = {"id": block.get("id"), "name": name, "input": block.get("arguments")}
        return {"type": "server_tool_use", **call}
    result = {"tool_use_id": block.get("id"), "content": block.get("response")}
    return {"type": f"{name}_tool_result", **result}


def _start_and_deltas(block: Object) -> tuple[Object, list[Object]]:
    """A block as its stream starts it, and the deltas that complete it."""
    if "input" in block:
        delta = {"type": "input_json_delta", "partial_json": dumps(block["input"])}
        return block | {"input": {}}, [delta]
    texts = {kind: key for kind, key in _TEXT_DELTAS.items() if isinstance(block.get(key), str)}
    deltas = [{"type": kind, key: block[key]} for kind, key in texts.items()]
    empty: Object = dict.fromkeys(texts.values(), "")
    if block.get("type") == "text" and (citations := objects(block.get("citations"))):
        deltas += [{"type": "citations_delta", "citation": citation} for citation in citations]
        empty["citations"] = []
    return block | empty, deltas


def _add_delta(block: Object, delta: Object) -> None:
    kind = str(delta.get("type"))
    if kind == "citations_delta":
        block["citations"] = [*objects(block.get("citations")), delta.get("citation")]
    elif key := _TEXT_DELTAS.get(kind, "partial_json" if "partial_json" in delta else None):
        append_text(block, key, delta.get(key))
    else:  # such as a compaction's summary, which comes whole
        block.update({key: value for key, value in delta.items() if key != "type"})
