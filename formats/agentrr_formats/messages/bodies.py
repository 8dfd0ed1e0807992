"""Request and response bodies of the model APIs, wherever they turn up, into a span's fields."""

import re
from functools import lru_cache

from agentrr.model import Json, Message, Part, Span
from agentrr.model.cost import note_cost
from agentrr.text.jsontext import dumps, parsed
from agentrr_formats.messages.chat import (
    RESPONSE_DETAILS,
    further_choices,
    read_messages,
    read_reply,
    unwrapped,
)
from agentrr_formats.messages.parts import with_details
from agentrr_formats.parsing.json_values import (
    as_str,
    first,
    json_or_text,
    member,
    objects,
    without_nulls,
)

_PARAM_NAMES = {
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    **dict.fromkeys(("maxTokens", "maxOutputTokens"), "max_tokens"),
    **dict.fromkeys(("stop_sequences", "stopSequences"), "stop"),
    **dict.fromkeys(("choice.count", "candidate_count", "candidateCount"), "n"),
    "topP": "top_p",
    "topK": "top_k",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "toolChoice": "tool_choice",
}
# Containers that have only strings spell these as JSON.
_TYPED_PARAMS = {
    *("temperature", "top_p", "top_k", "seed", "n", "max_tokens", "frequency_penalty"),
    *("presence_penalty", "parallel_tool_calls", "response_format", "reasoning", "text", "stop"),
}
_UNSET = re.compile(r"(NOT_GIVEN|Infinity|\[\]|)\Z|<[\w.]+\.(NotGiven|Omit) object")
# Gemini and Bedrock group their parameters, and so does whoever traces a call's keywords.
_GROUPS = (
    *("kwargs", "extra_body", "config", "generation_config", "generationConfig"),
    *("inferenceConfig", "additionalModelRequestFields", "toolConfig"),
    *("textGenerationConfig", "model_settings"),
)
_ANY_GROUP = frozenset(_GROUPS)
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_SCHEMAS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parameters_json_schema", "parametersJsonSchema"),
)
_NOT_DEFINING = {*_SCHEMAS, "cache_control"}
STOP_SEQUENCE = "stop_sequence"  # the attribute for the one that ended a reply, or else True
_MESSAGE_KEYS = ("messages", "contents", "input", "prompt")
# Kept elsewhere, or about transport and not about the answer.
_NOT_PARAMS = {
    *(*_SYSTEM, *_MESSAGE_KEYS, "model", "model_name", "modelId", "tools", "self", "args"),
    *("functions", "_type", "stream", "stream_options", "streaming", "timeout", "max_retries"),
    *("api_key", "headers", "extra_headers", "extra_query", "base_url", "api_base"),
    *("maxRetries", "http_options", "httpOptions", "labels", "finishReason"),
    "anthropic_version",  # a header, which Bedrock and Vertex take in the body
    "prompt_cache_key",  # the OpenAI Agents SDK makes up a new one for each run
    *("context_window", "num_output", "is_chat_model", "is_function_calling_model"),
    *("system_role", "model_impl", "include_usage"),  # these describe a framework's client
    # A Responses API reply echoes the parameters, and some exporters record all of it as them.
    *("id", "object", "created_at", "completed_at", "status", "usage", "billing", "tool_usage"),
}
_FINISH_REASONS = {
    **dict.fromkeys(("tool_calls", "tool_call", "tool-calls"), "tool_calls"),
    **dict.fromkeys(("tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("content-filter", "refusal", "content_filtered", "safety"), "content_filter"),
}
_INPUT_TOKENS = (
    *("input_tokens", "prompt_tokens", "input", "promptTokens", "inputTokens"),
    *("prompt_token_count", "promptTokenCount"),
)
_OUTPUT_TOKENS = (
    *("output_tokens", "completion_tokens", "output", "completionTokens", "outputTokens"),
    *("candidates_token_count", "candidatesTokenCount"),
)
_CACHED_TOKENS = (
    *("cached_tokens", "cache_read"),
    *("cached_content_token_count", "cachedContentTokenCount"),
)


def count(value: Json) -> int | None:
    """A token count, which exporters also write as text or as a float."""
    if type(value) is not int:
        try:
            value = int(float(value))
        except (TypeError, ValueError, OverflowError):
            return None
    return value if 0 <= value < 2**53 else None


def finish_reason(value: Json) -> str | None:
    if type(value) is str and value in _FINISH_REASONS:
        return _FINISH_REASONS[value]
    value = parsed(value)
    reason = as_str(value[0] if isinstance(value, list) and value else value or None)
    reason = reason and reason.removeprefix("FinishReason.").lower()
    return reason and _FINISH_REASONS.get(reason, reason)


def note_stop_sequence(span: Span, reason: Json, sequence: Json = None) -> None:
    """The finish reason is "stop" either way, and a replay has to tell the two apart."""
    if reason in (STOP_SEQUENCE, [STOP_SEQUENCE]):
        span.attributes[STOP_SEQUENCE] = sequence if isinstance(sequence, str) else True


def add_params(span: Span, values: dict[str, Json]) -> None:
    params = {}
    for key, value in _ungrouped(values).items():
        if value is None or value == [] or key in _NOT_PARAMS:
            continue
        name = _PARAM_NAMES.get(key, key)
        if isinstance(value, str):
            if _UNSET.match(value):
                continue
            if name in _TYPED_PARAMS and (name != "stop" or value.startswith("[")):
                value = json_or_text(value)
        params[name] = value
    span.params = params | (span.params or {})


def _ungrouped(values: dict[str, Json]) -> dict[str, Json]:
    if _ANY_GROUP.isdisjoint(values):
        return values
    for group in _GROUPS:
        if isinstance(inner := values.get(group), dict):
            values = {key: value for key, value in values.items() if key != group} | inner
    return values


def tool_definitions(value: Json) -> str | None:
    """Definitions as a JSON list of name, description, parameters and whatever else they set."""
    return _definitions_in(value) if isinstance(value, str) else _definitions(value)


def _definitions(value: Json) -> str | None:
    if not isinstance(value := parsed(value), list):
        return None
    tools: list[Json] = []
    for item in map(parsed, value):
        declared = first(without_nulls(item), "function_declarations", "functionDeclarations")
        if isinstance(declared, list):  # Gemini's built-in tools may stand beside these
            built_in = {k: v for k, v in without_nulls(item).items() if v is not declared}
            tools += [*map(_definition, declared), *([built_in] if built_in else [])]
        elif not isinstance(item, dict) or item.keys() != {"cachePoint"}:
            tools.append(_definition(item))
    return dumps(tools)


_definitions_in = lru_cache(maxsize=64)(_definitions)


def _definition(item: Json) -> Json:
    if isinstance(inner := first(without_nulls(item), "function", "toolSpec", "custom"), dict):
        item = {key: value for key, value in item.items() if value is not inner} | inner
    if not isinstance(item, dict) or "name" not in item:
        return item
    schema = parsed(first(item, *_SCHEMAS))
    if isinstance(schema, dict) and schema.keys() == {"json"}:
        schema = schema["json"]
    fields = {"name": item["name"], "description": item.get("description"), "parameters": schema}
    rest = {key: value for key, value in item.items() if key not in _NOT_DEFINING}
    # To Anthropic an ordinary function is "custom". OpenAI's custom tools have no schema.
    if rest.get("type") == "function" or (rest.get("type") == "custom" and schema is not None):
        del rest["type"]
    return without_nulls(fields | rest)


def read_request(span: Span, body: dict[str, Json]) -> list[Message] | None:
    """Take the model, parameters and tools of a request, and return its messages."""
    body = _ungrouped(body)
    if "created_at" not in body:  # else it is the response's echo, with the model that answered
        span.model = span.model or as_str(first(body, "model", "model_name", "modelId"))
    span.tools = span.tools or tool_definitions(first(body, "tools", "functions"))
    add_params(span, body)
    if (messages := first(body, *_MESSAGE_KEYS)) is None:
        return None
    return system_messages(first(body, *_SYSTEM)) + read_messages(messages)


def is_request(body: Json) -> bool:
    return isinstance(body, dict) and first(_ungrouped(body), *_MESSAGE_KEYS) is not None


def system_messages(system: Json) -> list[Message]:
    if not system or (isinstance(system, str) and _UNSET.match(system)):
        return []
    content = system.get("parts", system) if isinstance(system, dict) else system
    return read_messages({"role": "system", "content": content})


def read_response(span: Span, body: Json) -> tuple[Part, ...] | None:
    """Take all that a response says about itself, and return its reply. None if it is not one."""
    if not isinstance(body, dict) or (found := _reply_in(body)) is None:
        return None
    reply, details = found
    span.response_id = span.response_id or as_str(first(details, "id", "response_id", "responseId"))
    model = first(details, "model", "model_name", "model_version", "modelVersion")
    span.response_model = span.response_model or as_str(model)
    span.fingerprint = span.fingerprint or as_str(details.get("system_fingerprint"))
    stop = first(details, "finish_reason", "stop_reason", "finishReason", "stopReason")
    span.finish_reason = span.finish_reason or finish_reason(stop)
    extras = member(details, "additionalModelResponseFields") or details
    note_stop_sequence(span, stop, extras.get("stop_sequence"))
    span.logprobs = span.logprobs or log_probabilities(details.get("logprobs"))
    read_usage(span, first(details, "usage", "token_usage", "usage_metadata", "usageMetadata"))
    if reply is None:
        return None
    parts = read_reply(reply)
    if parts and "candidates" in body:
        parts = (*parts[:-1], with_details(parts[-1], details, RESPONSE_DETAILS))
    return parts + further_choices(objects(first(body, "choices", "candidates"))[1:])


def is_response(body: Json) -> bool:
    return isinstance(body, dict) and _reply_in(body) is not None


def _reply_in(body: dict[str, Json]) -> tuple[Json, dict[str, Json]] | None:
    """The reply, and the fields that describe it."""
    if (choice := _first_object(body.get("choices"))) is not None:
        return first(choice, "message", "text"), choice | body
    if (candidate := _first_object(body.get("candidates"))) is not None:
        said = without_nulls(candidate.get("content"))  # a blocked reply has none
        return {"role": "model", "parts": [], **said}, candidate | body
    if member(body, "promptFeedback").get("blockReason"):
        blocked = {"role": "model", "parts": [{"promptFeedback": body["promptFeedback"]}]}
        return blocked, body | {"finishReason": "content_filter"}
    if (generation := _first_object(body.get("generations"))) is not None:
        message = first(generation, "message", "text")
        reply = unwrapped(message) if isinstance(message, dict) else message
        details = without_nulls(first(generation, "generation_info", "generationInfo"))
        return reply, _with_metadata(reply, details | without_nulls(body.get("llm_output")))
    output = body.get("output")
    if isinstance(output, list) and ("model" in body or "object" in body):
        stop = without_nulls(body.get("incomplete_details")).get("reason")
        return output, body | {"stop_reason": stop}
    if isinstance(output, dict) and "message" in output and "stopReason" in body:
        return output["message"], body
    if "response_metadata" in (message := unwrapped(body)):
        return message, _with_metadata(message, {})
    if body.get("kind") == "response" and "parts" in body:  # Pydantic AI
        return body, body
    content = body.get("content")
    if isinstance(content, dict) and "parts" in content:
        return content, body
    if "content" in body and not body.keys().isdisjoint(("stop_reason", "usage", "model")):
        calls = {key: body.get(key) for key in ("tool_calls", "invalid_tool_calls")}
        return {"role": "assistant", "content": content, **calls}, body
    if isinstance(body.get("message"), dict) and "role" in body["message"]:
        return body["message"], body
    return None


def _with_metadata(message: Json, details: dict[str, Json]) -> dict[str, Json]:
    """What LangChain keeps of the response inside its message."""
    fields = without_nulls(message)
    details = details | without_nulls(fields.get("response_metadata"))
    return details | without_nulls({"usage": fields.get("usage_metadata")})


def _first_object(value: Json) -> dict[str, Json] | None:
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else None


def log_probabilities(value: Json) -> str | None:
    """A JSON list with, for each token, its text, its log probability and its alternatives."""
    tokens = value.get("content") if isinstance(value, dict) else value
    if not isinstance(tokens, list):
        return None
    kept = []
    for token in map(without_nulls, tokens):
        alternatives = token.get("top_logprobs")
        others = map(without_nulls, alternatives if isinstance(alternatives, list) else [])
        top = {str(other.get("token")): other.get("logprob") for other in others}
        kept.append({"token": token.get("token"), "logprob": token.get("logprob"), "top": top})
    return dumps(kept) if kept else None


def read_usage(span: Span, usage: Json) -> None:
    """The input total always includes cached tokens, which Anthropic and Bedrock count apart."""
    if not isinstance(usage, dict):
        return
    note_cost(span.attributes, first(usage, "cost", "total_cost"))  # gateways add it
    if span.input_tokens is not None:
        return
    total = count(first(usage, *_INPUT_TOKENS))
    read = count(first(usage, "cache_read_input_tokens", "cacheReadInputTokens"))
    stored = count(first(usage, "cache_creation_input_tokens", "cacheWriteInputTokens"))
    breakdown = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    within = first(without_nulls(breakdown) | usage, *_CACHED_TOKENS)
    written = count(first(usage, *_OUTPUT_TOKENS))
    is_apart = "input_tokens" in usage or "inputTokens" in usage
    # Whoever has added them in already also states a total that shows it.
    if total is not None and is_apart and total + (written or 0) != usage.get("total_tokens"):
        total += (read or 0) + (stored or 0)
    span.input_tokens = total
    span.cached_tokens = count(within) if read is None else read
    thoughts = count(first(usage, "thoughts_token_count", "thoughtsTokenCount"))
    if written is not None:
        span.output_tokens = written + (thoughts or 0)
