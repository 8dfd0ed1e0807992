"""The attributes that platforms' own SDKs put on spans, in their exports and over OTLP alike."""

from agentrr.model import Json, Kind
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.observed import read_observed, set_defaults_aside
from agentrr_formats.conventions.raw_span import Observed
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.bodies import count
from agentrr_formats.messages.chat import unwrapped
from agentrr_formats.parsing.json_values import first, json_or_text, member, objects

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "chat_model"), "llm"),
    **dict.fromkeys(("retriever", "reranker", "search"), "retrieval"),
    "tool": "tool",
    "agent": "agent",
    "guardrail": "guardrail",
}
# Langfuse's OpenAI client records all of these, whether or not they were given.
_FILLED_IN = {"temperature", "top_p", "frequency_penalty", "presence_penalty"}
LANGFUSE = "langfuse.observation."


def kind_named(name: Json) -> Kind | None:
    """The platforms' words for a span's type do not clash, so one table serves them all."""
    return _KINDS.get(str(name).lower())


def _read_langfuse(builder: SpanBuilder) -> None:
    builder.set_session("langfuse.session.id")
    observed = Observed(
        kind=kind_named(builder.attributes.get(LANGFUSE + "type")),
        input=builder.take(LANGFUSE + "input"),
        output=builder.take(LANGFUSE + "output"),
        # Integrations overwrite the model that was asked for with the one that answered.
        model=builder.attributes.get("ls_model_name"),
        response_model=builder.take(LANGFUSE + "model.name"),
        params=builder.take(LANGFUSE + "model.parameters"),
        provider=builder.attributes.get("ls_provider"),
        usage=_langfuse_usage(parsed(builder.take(LANGFUSE + "usage_details"))),
    )
    if observed.kind == "llm":
        _mend_langchain_messages(observed)
    elif observed.kind is None and _is_langchain_tool(builder, observed.output):
        observed.kind = "tool"
    read_observed(builder, observed)
    if (builder.span.params or {}).keys() >= _FILLED_IN:
        set_defaults_aside(builder.span)


def _langfuse_usage(usage: Json) -> Json:
    """Langfuse prices each kind of token apart, so `input` may leave out the cached ones."""
    if not isinstance(usage, dict) or "input" not in usage:
        return usage
    counts = {key: count(value) or 0 for key, value in usage.items()}
    totals = {side: counts.get(side, 0) for side in ("input", "output")}
    if sum(totals.values()) != counts.get("total"):
        totals = {side: sum(n for key, n in counts.items() if side in key) for side in totals}
    cached = first(usage, "input_cache_read", "input_cached_tokens", "cache_read_input_tokens")
    return totals | {"cached_tokens": cached}


def _is_langchain_tool(builder: SpanBuilder, output: Json) -> bool:
    """Before Langfuse had a type for tools, they were plain spans."""
    if builder.attributes.get("color") == "green":  # which LangChain passes to tools alone
        return True
    message = parsed(output) if "tool_call_id" in str(output)[: 2**16] else None
    return isinstance(message, dict) and "tool_call_id" in unwrapped(message)


def _mend_langchain_messages(observed: Observed) -> None:
    """Tool definitions are listed as messages, and in JavaScript a result's role is its tool."""
    listed = parsed(observed.input)
    if not isinstance(listed, list) or len(objects(listed)) != len(listed):
        return
    messages, tools = [], []
    called: set[str] = set()
    for item in listed:
        role, content = str(item.get("role")), member(item, "content")
        is_definition = "name" in member(content, "function") or "input_schema" in content
        if role == "tool" and "tool_call_id" not in item and is_definition:
            tools.append(content)
            continue
        calls = objects(item.get("tool_calls"))
        called.update(str(first(member(call, "function") or call, "name")) for call in calls)
        messages.append(item | {"role": "tool", "name": role} if role in called else item)
    observed.input, observed.tools = messages, tools or None


def _read_mlflow(builder: SpanBuilder) -> None:
    attributes = builder.attributes
    for key in [key for key in attributes if key.startswith("mlflow.")]:
        attributes[key] = json_or_text(attributes[key])
    kind = kind_named(attributes.get("mlflow.spanType"))
    observed = Observed(
        kind=kind,
        input=builder.take("mlflow.spanInputs"),
        output=builder.take("mlflow.spanOutputs"),
        call_id=json_or_text(attributes.get("tool_call_id")),
    )
    if kind == "llm":
        observed.model = builder.take("mlflow.llm.model")
        observed.provider = builder.take("mlflow.llm.provider")
        observed.params = builder.take("invocation_params")
        observed.tools = builder.take("mlflow.chat.tools")
        observed.usage = builder.take("mlflow.chat.tokenUsage")
    read_observed(builder, observed)


def _read_whole_prompts(builder: SpanBuilder) -> None:
    """LangSmith's exporter, OpenLIT and Logfire put a whole request in one attribute."""
    asked = builder.take("gen_ai.prompt", "request_data")
    answer = builder.take("gen_ai.completion", "response_data")
    kind = kind_named(builder.attributes.get("langsmith.span.kind"))
    if kind is None and "langsmith.span.kind" not in builder.attributes:
        body = parsed(asked)
        kind = "llm" if isinstance(body, dict) and "messages" in body and "model" in body else None
    builder.set_session("langsmith.metadata.session_id", "langsmith.metadata.thread_id")
    read_observed(builder, Observed(kind=kind, input=asked, output=answer))


_WHOLE_PROMPTS = {"langsmith.span.kind", "gen_ai.prompt", "gen_ai.completion", "request_data"}
PLATFORMS = [
    Convention({LANGFUSE + field for field in ("type", "input", "output")}, _read_langfuse),
    Convention({"mlflow.spanType", "mlflow.spanInputs"}, _read_mlflow),
    Convention(_WHOLE_PROMPTS, _read_whole_prompts),
]
