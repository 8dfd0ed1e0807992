"""OpenInference, as written by the instrumentations for Arize Phoenix."""

from agentrr.model import gaps
from agentrr.model.run import Json, Kind, Message, Part
from agentrr.text.jsontext import is_cut
from agentrr_formats.conventions.observed import with_echo
from agentrr_formats.conventions.reading import Convention, Reading, columns, member, objects
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.bodies import read_request, read_response, tool_definitions
from agentrr_formats.messages.chat import (
    missing_message,
    read_message,
    read_messages,
    read_reply,
    word,
)

_KINDS: dict[str, Kind] = {
    "LLM": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
    "GUARDRAIL": "guardrail",
    "AGENT": "agent",
}
_MODEL_CALL = columns(
    {
        "llm.model_name": "response_model",
        "llm.provider": "provider",
        "llm.system": "provider",
        "llm.finish_reason": "finish_reason",
        "llm.token_count.prompt": "input_tokens",
        "llm.token_count.completion": "output_tokens",
        "llm.token_count.prompt_details.cache_read": "cached_tokens",
    }
)
_TOOL = columns({"tool.name": "tool", "tool.id": "call_id", "tool_call.id": "call_id"})


def _read(reading: Reading) -> None:
    span, attributes = reading.span, reading.attributes
    kind = attributes.get("openinference.span.kind")
    if "._prepare_" in span.name:  # LlamaIndex types every method of a model as a call to it
        reading.classify("other")
    elif kind is not None:
        reading.classify(_KINDS.get(str(kind).upper(), "other"))
    elif "llm.model_name" in attributes:
        reading.classify("llm")
    elif "tool.name" in attributes:
        reading.classify("tool")
    if span.kind == "llm":
        _read_model_call(reading)
        return
    if span.kind == "tool":
        reading.fill(_TOOL)
    elif span.kind == "agent":
        span.agent = word(attributes.get("agent.name") or attributes.get("graph.node.id"))
    elif span.kind == "retrieval":
        found = reading.tree("retrieval.documents") or reading.tree("reranker.output_documents")
        reading.output(
            found and {"documents": [member(item, "document") for item in objects(found)]}
        )
    reading.input(reading.take("input.value", "reranker.query"))
    reading.output(reading.take("output.value"))


def _read_model_call(reading: Reading) -> None:
    span = reading.span
    reading.fill(_MODEL_CALL)
    if (settings := reading.take("llm.invocation_parameters")) is not None:
        if isinstance(values := reading.json(settings, gaps.CUT_INPUT), dict):
            read_request(span, values)
        else:
            reading.attributes["llm.invocation_parameters"] = settings
    tools = reading.tree("llm.tools")
    schemas = [member(tool, "tool").get("json_schema") for tool in objects(tools)]
    if schemas and span.tools is None and None not in tools:
        if any(isinstance(schema, str) and is_cut(schema) for schema in schemas):
            span.add_gap(gaps.CUT_INPUT)
        span.tools = tool_definitions(schemas)

    # The API's own bodies are more exact than the flattened copies, where they are there.
    asked = reading.take("input.value")
    body = reading.json(asked, gaps.CUT_INPUT)
    flattened = reading.tree("llm.input_messages")
    answer = reading.attributes.get("output.value")
    response = reading.json(answer, gaps.CUT_OUTPUT)
    if isinstance(body, dict) and "model" in body and not _holds_reprs(body):
        reading.request(read_request(span, body))
    elif objects(body) and isinstance(response, dict) and response.get("object") == "response":
        reading.request(with_echo(reading, read_messages(body), response))
    if span.history is None:
        reading.request(_messages(flattened, reading.trace))
    if span.history is None and (asked := reading.take("llm.prompts") or asked) is not None:
        said = body.get("messages", asked) if isinstance(body, dict) else asked
        reading.request(reading.messages(said, "user", gaps.CUT_INPUT))

    whole = read_response(span, response)
    replies = _messages(reading.tree("llm.output_messages"), reading.trace)
    if whole is not None and (replies is None or "generations" not in response):
        reading.reply(whole)
    elif replies is not None:
        reading.reply(tuple(part for message in replies for part in message.parts))
    elif answer is not None:
        reading.reply((Part("missing", answer),) if response is None else read_reply(answer))


def _holds_reprs(body: dict[str, Json]) -> bool:
    """Messages that were objects may have been recorded as the strings that they print as."""
    said = body.get("messages") or body.get("contents")
    return isinstance(said, list) and any(isinstance(message, str) for message in said)


def _messages(flattened: Json, trace: Trace) -> list[Message] | None:
    """Past its attribute limit an SDK drops the oldest, which leaves holes and stumps."""
    if not isinstance(flattened, list):
        return None
    messages: list[Message] = []
    for item in flattened:
        fields = member(item, "message")
        if "role" not in fields:
            if messages[-1:] != [missing_message()]:
                messages.append(missing_message())
            continue
        messages += trace.read_once(fields, _message)
    return messages


def _message(fields: dict[str, Json]) -> list[Message]:
    if "contents" in fields:
        blocks = [member(block, "message_content") for block in objects(fields["contents"])]
        kept = [block for block in blocks if block.get("type") != "tool_use"]
        fields["content"] = [fields["content"], *kept] if "content" in fields else kept
    fields["tool_calls"] = [member(call, "tool_call") for call in objects(fields.get("tool_calls"))]
    if "function_call_name" in fields:
        arguments = fields.get("function_call_arguments_json")
        fields["tool_calls"].append({"name": fields["function_call_name"], "args": arguments})
    if "tool_call_id" in fields:
        fields["role"] = "tool"
    return read_message(fields)


CONVENTION = Convention(
    "openinference",
    frozenset({"openinference.span.kind", "llm.model_name", "input.value", "output.value"}),
    _read,
)
