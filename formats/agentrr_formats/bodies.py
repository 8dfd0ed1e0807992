"""Request and response bodies of the model APIs, wherever they turn up, into a span's fields."""

from functools import lru_cache

from agentrr.jsontext import Json, dumps, parsed
from agentrr.model import Message, Part, Span
from agentrr_formats.messages import first, read_messages, read_reply, unwrapped, word

_PARAM_NAMES = {
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "stop_sequences": "stop",
    "choice.count": "n",
}
# Kept elsewhere, or about transport and not about the answer.
_NOT_PARAMS = {
    *("model", "model_name", "messages", "input", "prompt", "system", "instructions", "tools"),
    *("functions", "_type", "stream", "stream_options", "streaming", "timeout", "max_retries"),
    *("api_key", "headers", "extra_headers", "extra_query", "base_url", "api_base"),
}
_FINISH_REASONS = {
    **dict.fromkeys(("tool_call", "tool-calls", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("content-filter", "refusal"), "content_filter"),
}


def count(value: Json) -> int | None:
    """A token count, which exporters also write as text or as a float."""
    if type(value) is not int:
        try:
            value = int(float(value))
        except (TypeError, ValueError, OverflowError):
            return None
    return value if 0 <= value < 2**53 else None


def finish_reason(value: Json) -> str | None:
    value = parsed(value)
    reason = word(value[0] if isinstance(value, list) and value else value or None)
    return reason and _FINISH_REASONS.get(reason.lower(), reason.lower())


def add_params(span: Span, values: dict[str, Json]) -> None:
    extra = values.get("extra_body")
    if isinstance(extra, dict):
        values = {key: value for key, value in values.items() if key != "extra_body"} | extra
    params = {
        _PARAM_NAMES.get(key, key): value
        for key, value in values.items()
        if value is not None and key not in _NOT_PARAMS
    }
    span.params = params | (span.params or {})


def tool_definitions(value: Json) -> str | None:
    """Definitions as a JSON list of name, description and parameters."""
    return _definitions_in(value) if isinstance(value, str) else _definitions(value)


@lru_cache(maxsize=64)
def _definitions_in(text: str) -> str | None:
    return _definitions(parsed(text))


def _definitions(value: Json) -> str | None:
    if not isinstance(value, list):
        return None
    tools = []
    for item in map(parsed, value):
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if isinstance(item, dict) and "name" in item:
            schema = parsed(first(item, "parameters", "input_schema", "inputSchema"))
            item = {
                "name": item["name"],
                "description": item.get("description"),
                "parameters": schema,
            }
            item = {key: field for key, field in item.items() if field is not None}
        tools.append(item)
    return dumps(tools)


def read_request(span: Span, body: dict[str, Json]) -> list[Message] | None:
    """Take the model, parameters and tools of a request, and return its messages."""
    span.model = span.model or word(first(body, "model", "model_name"))
    span.tools = span.tools or tool_definitions(first(body, "tools", "functions"))
    add_params(span, body)
    system, said = first(body, "system", "instructions"), first(body, "messages", "input", "prompt")
    if said is None:
        return None
    preface = read_messages({"role": "system", "content": system}) if system else []
    return preface + read_messages(said)


def read_response(span: Span, body: Json) -> tuple[Part, ...] | None:
    """Take all that a response says about itself, and return its reply. None if it is not one."""
    if not isinstance(body, dict):
        return None
    if (choice := _head(body.get("choices"))) is not None:
        reply = first(choice, "message", "text")
        about = choice | body
    elif (generation := _head(body.get("generations"))) is not None:
        message = first(generation, "message", "text")
        reply = unwrapped(message) if isinstance(message, dict) else message
        inner = reply if isinstance(reply, dict) else {}
        about = {"usage": inner.get("usage_metadata")}
        for extra in (generation.get("generation_info"), body.get("llm_output")):
            about |= _recorded(extra)
        about |= _recorded(inner.get("response_metadata"))
    elif isinstance(body.get("output"), list) and ("model" in body or "object" in body):
        reply = body["output"]
        about = body | {"stop_reason": _recorded(body.get("incomplete_details")).get("reason")}
    elif "content" in body and not body.keys().isdisjoint(("stop_reason", "usage", "model")):
        reply, about = {"role": "assistant", "content": body["content"]}, body
    else:
        return None
    span.response_id = span.response_id or word(about.get("id"))
    span.response_model = span.response_model or word(first(about, "model", "model_name"))
    span.fingerprint = span.fingerprint or word(about.get("system_fingerprint"))
    stop = finish_reason(first(about, "finish_reason", "stop_reason"))
    span.finish_reason = span.finish_reason or stop
    span.logprobs = span.logprobs or log_probabilities(about.get("logprobs"))
    read_usage(span, first(about, "usage", "token_usage"))
    return None if reply is None else read_reply(reply)


def _head(value: Json) -> dict[str, Json] | None:
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else None


def _recorded(value: Json) -> dict[str, Json]:
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def log_probabilities(value: Json) -> str | None:
    """A JSON list with, for each token, its text, its log probability and its rivals'."""
    tokens = value.get("content") if isinstance(value, dict) else value
    if not isinstance(tokens, list):
        return None
    kept = []
    for token in map(_recorded, tokens):
        rivals = token.get("top_logprobs")
        others = map(_recorded, rivals if isinstance(rivals, list) else [])
        top = {str(other.get("token")): other.get("logprob") for other in others}
        kept.append({"token": token.get("token"), "logprob": token.get("logprob"), "top": top})
    return dumps(kept) if kept else None


def read_usage(span: Span, usage: Json) -> None:
    """The input total always includes cached tokens, which Anthropic counts apart."""
    if not isinstance(usage, dict) or span.input_tokens is not None:
        return
    total = count(first(usage, "input_tokens", "prompt_tokens", "input", "promptTokens"))
    apart = [count(usage.get(f"cache_{how}_input_tokens")) for how in ("read", "creation")]
    details = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    within = first(_recorded(details) | usage, "cached_tokens", "cache_read")
    if total is not None and "input_tokens" in usage:
        total += sum(filter(None, apart))
    span.input_tokens = total
    span.cached_tokens = count(within) if apart[0] is None else apart[0]
    written = first(usage, "output_tokens", "completion_tokens", "output", "completionTokens")
    span.output_tokens = count(written)
