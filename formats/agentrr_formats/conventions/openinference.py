"""OpenInference, as written by the instrumentations for Arize Phoenix."""

from agentrr.model import Json, Kind, Message, Part, gaps
from agentrr.text.jsontext import is_cut
from agentrr_formats.conventions.observed import with_echo
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder, columns
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.bodies import read_request, read_response, tool_definitions
from agentrr_formats.messages.chat import missing_message, read_message, read_messages, read_reply
from agentrr_formats.parsing.json_values import as_str, member, objects, take_tree

_KINDS: dict[str, Kind] = {
    "LLM": "llm",
    "TOOL": "tool",
    **dict.fromkeys(("RETRIEVER", "RERANKER"), "retrieval"),
    "GUARDRAIL": "guardrail",
    "AGENT": "agent",
}
_MODEL_CALL = columns(
    response_model=["llm.model_name"],
    provider=["llm.provider", "llm.system"],
    finish_reason=["llm.finish_reason"],
    input_tokens=["llm.token_count.prompt"],
    output_tokens=["llm.token_count.completion"],
    cached_tokens=["llm.token_count.prompt_details.cache_read"],
)
_TOOL = columns(tool=["tool.name"], call_id=["tool.id", "tool_call.id"])


def _read(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    kind = attributes.get("openinference.span.kind")
    if "._prepare_" in span.name:  # LlamaIndex types every method of a model as a call to it
        builder.classify("other")
    elif kind is not None:
        builder.classify(_KINDS.get(str(kind).upper(), "other"))
    elif "llm.model_name" in attributes:
        builder.classify("llm")
    elif "tool.name" in attributes:
        builder.classify("tool")
    if span.kind == "llm":
        _read_model_call(builder)
        return
    if span.kind == "tool":
        builder.fill(_TOOL)
    elif span.kind == "agent":
        span.agent = as_str(attributes.get("agent.name") or attributes.get("graph.node.id"))
    elif span.kind == "retrieval":
        found = take_tree(attributes, "retrieval.documents")
        found = found or take_tree(attributes, "reranker.output_documents")
        documents = [member(item, "document") for item in objects(found)]
        builder.set_output(found and {"documents": documents})
    builder.set_input(builder.take("input.value", "reranker.query"))
    builder.set_output(builder.take("output.value"))


def _read_model_call(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.fill(_MODEL_CALL)
    if (settings := builder.take("llm.invocation_parameters")) is not None:
        if isinstance(values := builder.parse_json(settings, gaps.CUT_INPUT), dict):
            read_request(span, values)
        else:
            attributes["llm.invocation_parameters"] = settings
    tools = take_tree(attributes, "llm.tools")
    schemas = [member(tool, "tool").get("json_schema") for tool in objects(tools)]
    if schemas and span.tools is None and None not in tools:
        if any(isinstance(schema, str) and is_cut(schema) for schema in schemas):
            span.add_gap(gaps.CUT_INPUT)
        span.tools = tool_definitions(schemas)

    # The API's own bodies are more exact than the flattened copies, where they are there.
    asked = builder.take("input.value")
    body = builder.parse_json(asked, gaps.CUT_INPUT)
    flattened = take_tree(attributes, "llm.input_messages")
    answer = attributes.get("output.value")
    response = builder.parse_json(answer, gaps.CUT_OUTPUT)
    if isinstance(body, dict) and _is_api_body(body):
        builder.set_request(read_request(span, body))
    elif objects(body) and isinstance(response, dict) and response.get("object") == "response":
        builder.set_request(with_echo(builder, read_messages(body), response))
    if span.history is None:
        builder.set_request(_messages(flattened, builder.trace))
    if span.history is None and (asked := builder.take("llm.prompts") or asked) is not None:
        listed = body.get("messages", asked) if isinstance(body, dict) else asked
        builder.set_request(builder.parse_messages(listed, "user", gaps.CUT_INPUT))

    whole = read_response(span, response)
    replies = _messages(take_tree(attributes, "llm.output_messages"), builder.trace)
    if whole is not None and (replies is None or "generations" not in response):
        builder.set_reply(whole)
    elif replies is not None:
        builder.set_reply(tuple(part for message in replies for part in message.parts))
    elif answer is not None:
        builder.set_reply((Part("missing", answer),) if response is None else read_reply(answer))


def _is_api_body(body: dict[str, Json]) -> bool:
    """Messages that were objects may have been recorded as the strings that they print as.

    LiteLLM's body has no model, and only there do its results have their calls' ids.
    """
    listed = body.get("messages") or body.get("contents")
    if isinstance(listed, list) and any(isinstance(message, str) for message in listed):
        return False
    return "model" in body or any(m.keys() >= {"role", "tool_call_id"} for m in objects(listed))


def _messages(flattened: Json, trace: Trace) -> list[Message] | None:
    """Past its attribute limit an SDK drops the oldest, which leaves gaps and partial messages."""
    if not isinstance(flattened, list):
        return None
    messages: list[Message] = []
    for item in flattened:
        fields = member(item, "message")
        if "role" in fields:
            messages += trace.read_once(fields, _message)
        elif messages[-1:] != [missing_message()]:
            messages.append(missing_message())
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


_MARKERS = {"openinference.span.kind", "llm.model_name", "input.value", "output.value"}
CONVENTION = Convention(_MARKERS, _read)
