"""Amazon Bedrock's InvokeModel, whose bodies are those of each family of models."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress

from agentrr.model import Json, Message, Part, Span, text_in
from agentrr.replay.server.exchange import Request, Response, Unservable
from agentrr.text.jsontext import dump_bytes, dumps, loads
from agentrr_formats.messages import bodies
from agentrr_formats.messages.chat import read_messages
from agentrr_formats.parsing.json_values import first, objects
from agentrr_formats.protocols.anthropic_messages import AnthropicMessages
from agentrr_formats.protocols.bedrock import BedrockApi
from agentrr_formats.protocols.bedrock_converse import BedrockConverse
from agentrr_formats.protocols.events import Object, append_text, fields
from agentrr_formats.protocols.model_api import ModelApi, with_value
from agentrr_formats.protocols.openai_chat import OpenAiChat
from agentrr_formats.protocols.rebuilding import stop_reason

_CLAUDE, _NOVA, _CHAT = AnthropicMessages(), BedrockConverse(), OpenAiChat()
_NOT_TEXT_MODELS = ("embed", "rerank", "image", "canvas", "stability")
_NOVA_KEYS = {"output", "messageStart", "contentBlockStart", "contentBlockDelta"}
# Where the models that only continue a text put it: Llama, Titan, Mistral and the first Claudes.
_TEXT_KEYS = ("generation", "outputText", "text", "completion")
_TITAN_SETTINGS = "textGenerationConfig"


class BedrockInvoke(BedrockApi):
    title = "Bedrock InvokeModel"
    path = "/invoke"
    stream_path = "/invoke-with-response-stream"

    def serves(self, path: str) -> bool:
        return super().serves(path) and not any(word in path for word in _NOT_TEXT_MODELS)

    def kept_as(self, path: str) -> str | None:
        is_other_model = "/model/" in path and path.endswith(self.path)
        return path[path.index("/model/") :] if is_other_model else None

    def read_request(self, request: Request) -> list[Message]:
        messages, params = super().read_request(request), request.step.params or {}
        text = params.pop("inputText", None)
        return messages if text is None else read_messages(text)

    def with_parameter(self, request: Request, name: str, value: Json) -> Object:
        if "inputText" in request.document:
            return with_value(request.document, (_TITAN_SETTINGS, name), value)
        family = _family_asked(request.document) or _CHAT
        return family.with_parameter(request, name, value)

    def build_body(self, step: Span, request: Object) -> Object:
        if family := _family_asked(request):
            return family.build_body(step, request)
        parts, model = step.reply or (), step.model or ""
        text, reason = text_in(parts), stop_reason(step, {}) or "stop"
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        if all(part.type == "text" for part in parts):
            if "inputText" in request:
                ending = "FINISH" if reason == "stop" else reason.upper()
                result = {"tokenCount": tokens_out, "outputText": text, "completionReason": ending}
                return {"inputTextTokenCount": tokens_in, "results": [result]}
            if "llama" in model:
                counts = {"prompt_token_count": tokens_in, "generation_token_count": tokens_out}
                return {"generation": text, "stop_reason": reason, **counts}
            if "mistral" in model:
                return {"outputs": [{"text": text, "stop_reason": reason}]}
        raise Unservable("the form of this model's replies is not known; use `agentrr record`")

    def read_reply(self, step: Span, body: Object) -> tuple[Part, ...] | None:
        if _family_of(body):
            return super().read_reply(step, body)
        result = _text_result(body)
        reason = first(result, "stop_reason", "completionReason", "finish_reason")
        step.finish_reason = bodies.finish_reason("stop" if reason == "FINISH" else reason)
        step.input_tokens = bodies.count(first(result, "prompt_token_count", "inputTextTokenCount"))
        step.output_tokens = bodies.count(first(result, "generation_token_count", "tokenCount"))
        text = first(result, *_TEXT_KEYS)
        return (Part("text", text) if isinstance(text, str) else Part("other", dumps(body)),)

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        if family := _family_of(body):
            return family.to_events(body, request)
        return iter([_text_result(body) if "results" in body else body])

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        errors = [event for event in events if event.keys() == {"error"}]
        if errors or not events:
            return (errors or [{}])[0], False
        if family := _family_of(events[0]):
            return family.from_events(events)
        body: Object = {}
        for result in map(_text_result, events):
            for key, value in result.items():
                if key in _TEXT_KEYS:
                    append_text(body, key, value)
                elif value is not None:
                    body[key] = value
        is_whole = first(body, "stop_reason", "completionReason", "finish_reason") is not None
        if "outputText" in body:
            return {"results": [body]}, is_whole
        return ({"outputs": [body]} if "outputs" in events[0] else body), is_whole

    def decode_stream(self, stream: bytes) -> list[Object]:
        """Each chunk wraps one of the model's own events."""
        events = []
        for event in super().decode_stream(stream):
            with suppress(ValueError):
                wrapped = fields(event.get("chunk")).get("bytes")
                events.append(fields(loads(base64.b64decode(str(wrapped)))) if wrapped else event)
        return events

    def encode_stream(self, events: Iterable[Object], request: Request) -> Response:
        wrapped = (base64.b64encode(dump_bytes(event)).decode() for event in events)
        return super().encode_stream(({"chunk": {"bytes": text}} for text in wrapped), request)

    def tools_in(self, body: Object) -> list[Json]:
        if family := _family_of(body):
            return family.tools_in(body)
        return [call.get("name") for call in objects(body.get("tool_calls"))]  # Cohere's


def _family_asked(request: Object) -> ModelApi | None:
    """None for a model that only continues a text."""
    if "messages" not in request:
        return None
    if "anthropic_version" in request:
        return _CLAUDE
    blocks = [
        b for message in objects(request["messages"]) for b in objects(message.get("content"))
    ]
    return _NOVA if blocks and "type" not in blocks[0] else _CHAT


def _family_of(reply: Object) -> ModelApi | None:
    """By a body, or by the first event of a stream."""
    if reply.get("type") in ("message", "message_start"):
        return _CLAUDE
    if "choices" in reply:
        return _CHAT
    return None if _NOVA_KEYS.isdisjoint(reply) else _NOVA


def _text_result(body: Object) -> Object:
    """The body, with its first result in place of the list of them."""
    lists = ("results", "outputs", "generations")
    results = objects(first(body, *lists)) or [{}]
    return {key: value for key, value in body.items() if key not in lists} | results[0]
