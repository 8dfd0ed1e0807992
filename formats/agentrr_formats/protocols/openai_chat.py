"""OpenAI Chat Completions, which many other servers speak too."""

from collections.abc import Iterable, Iterator

from agentrr.model import Json, Part, Span
from agentrr.model.times import SECOND
from agentrr.replay.server.exchange import Request, Response
from agentrr.text.jsontext import dump_bytes, parsed
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.provider import Provider
from agentrr_formats.protocols.rebuilding import (
    call_id,
    choices_of,
    details_of,
    model_name,
    response_id,
    stop_reason,
    unservable,
)

OPENAI = Provider(
    name="openai",
    default_url="https://api.openai.com/v1",
    url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    key_variables=("OPENAI_API_KEY",),
    path_pattern="",
    base_path="/v1",
    response_headers=("x-request-id",),
)
AZURE = Provider(
    name="azure.ai.openai",
    default_url="",  # each customer has their own
    url_variables=(),
    key_variables=(),
    path_pattern="^/openai/",
    token_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY"),
    other_url_variables=("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
    aliases=("azure",),
)
_TEXTS = ("reasoning_content", "reasoning", "content", "refusal")
_WHOLE = ("function_call", "annotations", "audio")  # these are streamed in one piece


class OpenAiChat(ModelApi):
    title = "OpenAI Chat Completions"
    provider = OPENAI
    path = "/chat/completions"
    other_paths = ("/embeddings", "/moderations", "/models")
    pinnable = ("seed", "temperature")

    def build_body(self, step: Span, request: Object) -> Object:
        choices = choices_of(step, request.get("n"))
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        return {
            "id": response_id(step, "chatcmpl-"),
            "object": "chat.completion",
            "created": (step.start_ns or 0) // SECOND,
            "model": model_name(step, request),
            "system_fingerprint": step.fingerprint,
            "choices": [_choice(choice, at, request) for at, choice in enumerate(choices)],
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
            texts = {key: message[key] for key in (*_TEXTS, *_WHOLE) if message.get(key)}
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


def _choice(step: Span, index: int, request: Object) -> Object:
    message: Object = {"role": "assistant", "content": None, "refusal": None}
    calls = []
    for at, part in enumerate(step.reply or ()):
        details, text = details_of(part), part.content or ""
        if part.type == "tool_call":
            calls.append({"id": call_id(step, part, at, "call_"), **_call(part, request)})
        elif part.type not in ("text", "reasoning"):
            raise unservable(part)
        elif "audio" in details:
            message["audio"] = fields(details["audio"]) | {"transcript": text}
        else:
            key = "refusal" if details.get("refusal") else "content"
            key = key if part.type == "text" else "reasoning_content"
            message[key] = text if message.get(key) is None else f"{message[key]}\n{text}"
            if annotations := objects(details.get("annotations")):
                message["annotations"] = message.get("annotations", []) + annotations
    if calls and "functions" in request and "tools" not in request:
        message["function_call"], usual = calls[0].get("function"), "function_call"
    elif calls:
        message["tool_calls"], usual = calls, "tool_calls"
    else:
        usual = "stop"
        if message["refusal"] is None and "audio" not in message:
            message["content"] = message["content"] or ""
    reason = "stop" if step.finish_reason == "stop" else stop_reason(step, {}) or usual
    logprobs = None if index else _log_probabilities(step)
    return {"index": index, "message": message, "logprobs": logprobs, "finish_reason": reason}


def _call(part: Part, request: Object) -> Object:
    if is_custom(part, request):
        return {"type": "custom", "custom": {"name": part.name, "input": part.content or ""}}
    return {"type": "function", "function": {"name": part.name, "arguments": part.content or "{}"}}


def is_custom(call: Part, request: Object) -> bool:
    """A custom tool takes free text. Many traces do not tell its calls from a function's."""
    tools = [tool for tool in objects(request.get("tools")) if tool.get("type") == "custom"]
    names = [(fields(tool.get("custom")) or tool).get("name") for tool in tools]
    return call.name in names or details_of(call).get("custom") is True


def _log_probabilities(step: Span) -> Object | None:
    def entry(token: Json, logprob: Json) -> Object:
        return {"token": token, "logprob": logprob, "bytes": None}

    tokens = [
        entry(token.get("token"), token.get("logprob"))
        | {"top_logprobs": [entry(*other) for other in fields(token.get("top")).items()]}
        for token in objects(parsed(step.logprobs))
    ]
    return {"content": tokens, "refusal": None} if tokens else None


def _add_chunk(choice: Object, calls: dict[str, Object], chunk: Object) -> None:
    delta, message = fields(chunk.get("delta")), choice["message"]
    choice["finish_reason"] = chunk.get("finish_reason") or choice.get("finish_reason")
    for key in _TEXTS:
        append_text(message, key, delta.get(key) or None)
    if tokens := objects(fields(chunk.get("logprobs")).get("content")):
        choice.setdefault("logprobs", {"content": []})["content"] += tokens
    if annotations := objects(delta.get("annotations")):
        message["annotations"] = message.get("annotations", []) + annotations
    for key, value in fields(delta.get("audio")).items():
        audio = message.setdefault("audio", {})
        if key in ("transcript", "data"):
            append_text(audio, key, value)
        else:
            audio[key] = value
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
        call = calls.setdefault(key, {"id": None})
        call["id"] = call["id"] or new_id
        kind = call.setdefault("type", "custom" if fragment.get("custom") else "function")
        text_key = "input" if kind == "custom" else "arguments"
        _add_fragment(call.setdefault(kind, {}), fragment.get(kind), text_key)


def _add_fragment(function: Object, fragment: Json, key: str = "arguments") -> None:
    function["name"] = function.get("name") or fields(fragment).get("name")
    append_text(function, key, fields(fragment).get(key) or "")
