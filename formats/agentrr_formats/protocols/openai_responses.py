"""The OpenAI Responses API."""

from collections.abc import Iterator

from agentrr.model import Json, Part, Span
from agentrr.model.times import SECOND
from agentrr.replay.server.exchange import Unservable
from agentrr_formats.messages.parts import SERVER_CALL, SERVER_RESULT
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.openai_chat import OPENAI, is_custom
from agentrr_formats.protocols.rebuilding import (
    call_id,
    details_of,
    model_name,
    other_block,
    response_id,
    stop_reason,
    unservable,
)

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_INCOMPLETE = {"length": "max_output_tokens"}
# Built-in tools that the client runs, not the provider.
_CLIENT_TOOLS = {
    "computer_call": "computer",
    "local_shell_call": "local_shell",
    "shell_call": "shell",
    "apply_patch_call": "apply_patch",
    "tool_search_call": "tool_search",
}


class OpenAiResponses(ModelApi):
    title = "OpenAI Responses"
    provider = OPENAI
    path = "/responses"
    other_paths = ("/input_tokens",)
    pinnable = ("temperature",)

    def build_body(self, step: Span, request: Object) -> Object:
        items = [_item(step, part, at, request) for at, part in enumerate(step.reply or ())]
        reason = stop_reason(step, _INCOMPLETE)
        cached = step.cached_tokens or 0
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        return {
            "id": response_id(step, "resp_"),
            "object": "response",
            "created_at": (step.start_ns or 0) // SECOND,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": {"reason": reason} if reason else None,
            "model": model_name(step, request),
            "output": items,
            "parallel_tool_calls": request.get("parallel_tool_calls", True),
            "tool_choice": request.get("tool_choice", "auto"),
            "tools": request.get("tools", []),
            "usage": {
                "input_tokens": tokens_in,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": tokens_out,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": tokens_in + tokens_out,
            },
        }

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        opening: Json = {"response": body | {"status": "in_progress", "output": [], "usage": None}}
        events = [("created", opening), ("in_progress", opening)]
        for index, item in enumerate(objects(body.get("output"))):
            events += ((kind, {"output_index": index, **data}) for kind, data in _events(item))
        ending = body.get("status") if f"response.{body.get('status')}" in _ENDS else "completed"
        for number, (kind, data) in enumerate([*events, (ending, {"response": body})]):
            yield {"type": f"response.{kind}", "sequence_number": number, **data}

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        body: Object = {}
        items: dict[str, Object] = {}
        ended = False
        for event in events:
            kind, key = event.get("type"), str(event.get("output_index"))
            body = fields(event.get("response")) or body
            ended |= kind in _ENDS
            if kind == "error":
                body = body | {"error": event.get("error") or event}
            elif isinstance(event.get("item"), dict):
                items[key] = event["item"]
            elif key in items and kind == "response.function_call_arguments.delta":
                append_text(items[key], "arguments", event.get("delta"))
            elif key in items and kind == "response.output_text.delta":
                texts = objects(items[key].get("content")) or [{"type": "output_text"}]
                append_text(texts[-1], "text", event.get("delta"))
                items[key]["content"] = texts
        # Some servers leave the output out of the last event.
        output = objects(body.get("output")) or list(items.values())
        return {"object": "response", **body, "output": output}, ended

    def tools_in(self, body: Object) -> list[Json]:
        kinds = (*_CLIENT_TOOLS, "function_call", "custom_tool_call")
        calls = [item for item in objects(body.get("output")) if item.get("type") in kinds]
        return [_CLIENT_TOOLS.get(c["type"], c.get("name")) for c in calls if not _is_hosted(c)]


def _is_hosted(call: Object) -> bool:
    """A shell and a tool search may run on either side."""
    in_container = fields(call.get("environment")).get("type") == "container_reference"
    return in_container or call.get("execution") == "server"


def _item(step: Span, part: Part, index: int, request: Object) -> Object:
    suffix = f"{response_id(step, 'resp_').removeprefix('resp_')}_{index}"
    details, text = details_of(part), part.content or ""
    item: Object
    if part.type == "text":
        said = {"type": "output_text", "text": text, "annotations": details.get("annotations", [])}
        content = {"type": "refusal", "refusal": text} if details.get("refusal") else said
        item = {"type": "message", "id": f"msg_{suffix}", "role": "assistant", "content": [content]}
    elif part.type == "tool_call":
        item = {"call_id": call_id(step, part, index, "call_"), "name": part.name or ""}
        if is_custom(part, request):
            item |= {"type": "custom_tool_call", "id": f"ctc_{suffix}", "input": text}
        else:
            item |= {"type": "function_call", "id": f"fc_{suffix}", "arguments": text or "{}"}
        if namespace := _declared_namespace(part, request):
            item["namespace"] = namespace
    elif part.type == "reasoning":
        return {
            "type": "reasoning",
            "id": part.id or f"rs_{suffix}",
            "summary": [{"type": "summary_text", "text": part.content}] if part.content else [],
            "encrypted_content": part.signature,
        }
    else:
        block = other_block(part, typed=True)
        if block["type"] in (SERVER_CALL, SERVER_RESULT):
            raise unservable(part)
        return block
    kept = {
        key: details[key] for key in ("phase", "namespace", "caller", "async") if key in details
    }
    return item | kept | {"status": "completed"}


def _declared_namespace(call: Part, request: Object) -> Json:
    """For a trace that left a call's namespace out: the only one that has such a tool."""
    tools = objects(request.get("tools"))
    homes = [None for tool in tools if tool.get("name") == call.name and "tools" not in tool]
    homes += [
        group.get("name")
        for group in tools
        if any(tool.get("name") == call.name for tool in objects(group.get("tools")))
    ]
    if len(homes) > 1 and None not in homes and "namespace" not in details_of(call):
        raise Unservable(f"the trace does not say in which namespace {call.name} was called")
    return homes[0] if homes else None


def _events(item: Object) -> Iterator[tuple[str, Object]]:
    where = {"item_id": item.get("id")}
    kind = item.get("type")
    emptied: Object = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield "output_item.added", {"item": item | emptied.get(str(kind), {})}
    if kind == "function_call":
        arguments = item.get("arguments")
        yield "function_call_arguments.delta", where | {"delta": arguments}
        done = {"name": item.get("name"), "arguments": arguments}
        yield "function_call_arguments.done", where | done
    for index, summary in enumerate(objects(item.get("summary"))):
        at, text = where | {"summary_index": index}, summary.get("text")
        yield "reasoning_summary_part.added", at | {"part": summary | {"text": ""}}
        yield "reasoning_summary_text.delta", at | {"delta": text}
        yield "reasoning_summary_text.done", at | {"text": text}
        yield "reasoning_summary_part.done", at | {"part": summary}
    for index, part in enumerate(objects(item.get("content")) if kind == "message" else ()):
        at = where | {"content_index": index}
        name, key = ("refusal", "refusal") if "refusal" in part else ("output_text", "text")
        yield "content_part.added", at | {"part": part | {key: ""}}
        yield f"{name}.delta", at | {"delta": part.get(key), "logprobs": []}
        yield f"{name}.done", at | {key: part.get(key), "logprobs": []}
        yield "content_part.done", at | {"part": part}
    yield "output_item.done", {"item": item}
