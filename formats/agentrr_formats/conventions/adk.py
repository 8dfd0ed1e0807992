"""Google's Agent Development Kit, which keeps whole Gemini bodies in attributes of its own."""

from agentrr.model import gaps
from agentrr.model.run import Part
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.bodies import read_request, read_response
from agentrr_formats.messages.chat import missing_message

_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_SESSION = "gcp.vertex.agent.session_id"
_UNRECORDED = ("N/A", "<not serializable>", "<not specified>")


def _read(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.set_session(_SESSION)
    if "(merged" in span.name:  # sums up calls that ran side by side, each with its own span
        builder.classify("other")
    elif _ARGUMENTS in attributes or _RESULT in attributes:
        builder.classify("tool")
        _read_tool(builder)
    elif _REQUEST in attributes and not span.name.startswith(("tool_", "execute_tool")):
        builder.classify("llm")
        _read_model_call(builder)


def _read_tool(builder: SpanBuilder) -> None:
    for dummy in (_REQUEST, _RESPONSE):
        builder.take(dummy)
    arguments, result = builder.take(_ARGUMENTS), builder.take(_RESULT)
    # With content capture off, both are an empty object.
    if parsed(result) != {} or parsed(arguments) != {}:
        builder.set_input(None if arguments in _UNRECORDED else arguments)
        builder.set_output(None if result in _UNRECORDED else result)


def _read_model_call(builder: SpanBuilder) -> None:
    span = builder.span
    asked, answer = builder.take(_REQUEST), builder.take(_RESPONSE)
    request = builder.parse_json(asked, gaps.CUT_INPUT)
    if isinstance(request, dict):
        builder.set_request(read_request(span, request) if request else None)
    elif request is None and asked is not None:
        builder.set_request([missing_message(text_of(asked))])
    response = builder.parse_json(answer, gaps.CUT_OUTPUT)
    if response is None and answer is not None:
        builder.set_reply((Part("missing", text_of(answer)),))
    builder.set_reply(read_response(span, response))


CONVENTION = Convention({_REQUEST, _ARGUMENTS, _RESULT, _SESSION}, _read)
