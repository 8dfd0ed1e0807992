"""Google's Agent Development Kit, which keeps whole Gemini bodies in attributes of its own."""

from agentrr.model import gaps
from agentrr.model.run import Json, Part
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.reading import Convention, Reading
from agentrr_formats.messages.bodies import read_request, read_response
from agentrr_formats.messages.chat import missing_message

_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_SESSION = "gcp.vertex.agent.session_id"
_UNRECORDED = ("N/A", "<not serializable>", "<not specified>")


def _read(reading: Reading) -> None:
    span, attributes = reading.span, reading.attributes
    reading.session(_SESSION)
    if "(merged" in span.name:  # sums up calls that ran side by side, each with its own span
        reading.classify("other")
    elif _ARGUMENTS in attributes or _RESULT in attributes:
        reading.classify("tool")
        _read_tool(reading)
    elif _REQUEST in attributes and not span.name.startswith(("tool_", "execute_tool")):
        reading.classify("llm")
        _read_model_call(reading)


def _read_tool(reading: Reading) -> None:
    for dummy in (_REQUEST, _RESPONSE):
        reading.take(dummy)
    arguments, result = reading.take(_ARGUMENTS), reading.take(_RESULT)
    # With content capture off, both are an empty object.
    if parsed(result) != {} or parsed(arguments) != {}:
        reading.input(_recorded(arguments))
        reading.output(_recorded(result))


def _recorded(value: Json) -> Json:
    return None if value in _UNRECORDED else value


def _read_model_call(reading: Reading) -> None:
    span = reading.span
    asked, answer = reading.take(_REQUEST), reading.take(_RESPONSE)
    request = reading.json(asked, gaps.CUT_INPUT)
    if isinstance(request, dict):
        reading.request(read_request(span, request) if request else None)
    elif request is None and asked is not None:
        reading.request([missing_message(text_of(asked))])
    response = reading.json(answer, gaps.CUT_OUTPUT)
    if response is None and answer is not None:
        reading.reply((Part("missing", text_of(answer)),))
    reading.reply(read_response(span, response))


CONVENTION = Convention("google-adk", frozenset({_REQUEST, _ARGUMENTS, _RESULT, _SESSION}), _read)
