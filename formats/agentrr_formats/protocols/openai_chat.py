"""OpenAI Chat Completions, which many other servers speak too."""

from collections.abc import Iterable, Iterator

from agentrr.model import Json, Span
from agentrr.model.times import SECOND
from agentrr.replay.server.exchange import Request, Response
from agentrr.text.jsontext import dump_bytes
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import ModelApi, Provider, call_id, model_name, response_id

OPENAI = Provider(
    name="openai",
    default_url="https://api.openai.com/v1",
    url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    key_variables=("OPENAI_API_KEY",),
    path_prefix="",
    base_path="/v1",
    response_headers=("x-request-id",),
)
_TEXTS = ("reasoning_content", "reasoning", "content", "refusal")
_REASONS = ("length", "content_filter", "stop")


class OpenAiChat(ModelApi):
    title = "OpenAI Chat Completions"
    provider = OPENAI
    path = "/chat/completions"
    other_paths = ("/embeddings", "/moderations", "/models")
    pinnable = ("seed", "temperature")

    def build_body(self, step: Span, request: Object) -> Object:
        parts = step.reply or ()
        message: Object = {"role": "assistant", "content": None, "refusal": None}
        for kind, key in (("text", "content"), ("reasoning", "reasoning_content")):
            if texts := [part.content or "" for part in parts if part.type == kind]:
                message[key] = "\n".join(texts)
        calls = []
        for index, part in enumerate(parts):
            if part.type == "tool_call":
                function = {"name": part.name, "arguments": part.content or "{}"}
                call: Object = {"id": call_id(step, part, index, "call_"), "type": "function"}
                calls.append(call | {"function": function})
        if calls and "functions" in request and "tools" not in request:
            message["function_call"], reason = calls[0]["function"], "function_call"
        else:
            message |= {"tool_calls": calls} if calls else {"content": message["content"] or ""}
            reason = "tool_calls" if calls else "stop"
        reason = step.finish_reason if step.finish_reason in _REASONS else reason
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        return {
            "id": response_id(step, "chatcmpl-"),
            "object": "chat.completion",
            "created": (step.start_ns or 0) // SECOND,
            "model": model_name(step, request),
            "system_fingerprint": step.fingerprint,
            "choices": [choice],
            "usage": {
                "prompt_tokens": tokens_in,
                "completion_tokens": tokens_out,
                "total_tokens": tokens_in + tokens_out,
                "prompt_tokens_details": {"cached_tokens": step.cached_tokens or 0},
            },
        }

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        head = {key: value for key, value in body.items() if key not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
        for index, choice in enumerate(objects(body.get("choices"))):
            message = fields(choice.get("message"))
            texts = {key: message[key] for key in (*_TEXTS, "function_call") if message.get(key)}
            deltas = [{"role": "assistant"}, *({key: value} for key, value in texts.items())]
            for at, call in enumerate(objects(message.get("tool_calls"))):
                deltas.append({"tool_calls": [{"index": at, **call}]})
            for delta in deltas:
                yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
            ending = {key: choice.get(key) for key in ("logprobs", "finish_reason")}
            yield head | {"choices": [{"index": index, "delta": {}, **ending}]}
        if fields(request.get("stream_options")).get("include_usage"):
            yield head | {"choices": [], "usage": body.get("usage")}

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        body: Object = {}
        choices: dict[str, Object] = {}
        calls: dict[str, dict[str, Object]] = {}
        for event in events:
            body |= {key: value for key, value in event.items() if value and key != "obfuscation"}
            for chunk in objects(event.get("choices")):
                key = str(chunk.get("index", 0))
                message: Object = {"role": "assistant", "content": None}
                choice = choices.setdefault(key, {"index": len(choices), "message": message})
                _add_chunk(choice, calls.setdefault(key, {}), chunk)
        for key, choice in choices.items():
            if calls[key]:
                choice["message"]["tool_calls"] = list(calls[key].values())
        ended = bool(choices) and all(choice["finish_reason"] for choice in choices.values())
        return body | {"object": "chat.completion", "choices": list(choices.values())}, ended

    def encode_stream(self, events: Iterable[Object], request: Request) -> Response:
        lines = b"".join(b"data: %b\n\n" % dump_bytes(event) for event in events)
        return Response(200, self.stream_type, lines + b"data: [DONE]\n\n")

    def tools_in(self, body: Object) -> list[Json]:
        names = []
        for choice in objects(body.get("choices")):
            message = fields(choice.get("message"))
            for call in objects(message.get("tool_calls")):
                names.append(fields(call.get("function") or call.get("custom")).get("name"))
            if message.get("function_call"):
                names.append(fields(message["function_call"]).get("name"))
        return names


def _add_chunk(choice: Object, calls: dict[str, Object], chunk: Object) -> None:
    delta, message = fields(chunk.get("delta")), choice["message"]
    choice["finish_reason"] = chunk.get("finish_reason") or choice.get("finish_reason")
    for key in _TEXTS:
        append_text(message, key, delta.get(key) or None)
    if tokens := objects(fields(chunk.get("logprobs")).get("content")):
        choice.setdefault("logprobs", {"content": []})["content"] += tokens
    if delta.get("function_call"):
        _add_fragment(message.setdefault("function_call", {}), delta["function_call"])
    for fragment in objects(delta.get("tool_calls")):
        # Some servers give no index, or index 0 for every call; a new id then starts a new call.
        new_id = fragment.get("id")
        key = str(fragment.get("index", next(reversed(calls), 0)))
        if new_id and key in calls and calls[key]["id"] not in (None, new_id):
            kept = {f"{k}/{len(calls)}" if k == key else k: call for k, call in calls.items()}
            calls.clear()  # the key is now free for the new call, and the order is kept
            calls.update(kept)
        call = calls.setdefault(key, {"id": None, "type": "function", "function": {}})
        call["id"] = call["id"] or new_id
        _add_fragment(call["function"], fragment.get("function"))


def _add_fragment(function: Object, fragment: Json) -> None:
    function["name"] = function.get("name") or fields(fragment).get("name")
    append_text(function, "arguments", fields(fragment).get("arguments") or "")
