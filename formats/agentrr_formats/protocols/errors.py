"""Recover what failed from a step: a model call's HTTP error, or a tool's exceptions."""

import ast
import re
from contextlib import suppress

import msgspec

from agentrr.model import Json, Span
from agentrr.model.times import SECOND
from agentrr.replay.server.exchange import NO_ANSWER, Response, Wire
from agentrr.replay.server.failures import names_time_out
from agentrr.replay.tools.hook.messages import RecordedException
from agentrr.text.jsontext import parsed, to_bytes
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import fields

HUNG_UP = "the agent stopped waiting for the answer"

_STATUS = re.compile(r"(?:Error code: |status_code: |^|Error: )([45]\d\d)\b(?: - | [A-Z_]+\. | )?")
_PATH = re.compile(r" \(path: \S+\)$")
# The exception classes of the OpenAI and Anthropic SDKs, for errors recorded without a status.
_STATUS_OF = {
    "BadRequestError": 400,
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "ConflictError": 409,
    "UnprocessableEntityError": 422,
    "RateLimitError": 429,
    "OverloadedError": 529,
}
_NO_CONNECTION = re.compile(r"Connect\w*Error|Connection error|RemoteProtocolError|ECONNRE")
_MARGIN = 1.0  # seconds that a silence lasts beyond the recorded one, so that the client ends it
_EXACT = "agentrr.raised"
_TRACEBACK = "Traceback (most recent call last):\n"
_LINK = re.compile(r"\n+(?:The above exception was the direct|During handling of the above).*\s*\Z")
_CLASS = re.compile(r"\w\.[A-Z]|[a-z](Error|Exception)$")
_FRAME = re.compile(r'^  File ".*", line \d+, in (.+)$', re.MULTILINE)
_LAST = re.compile(r"^([A-Za-z_][\w.<>]*)(?:: (.*))?$", re.MULTILINE | re.DOTALL)


def no_answer(step: Span) -> Response | None:
    """For a call that timed out or lost its connection, and so has no status."""
    error, kind = step.error or "", step.error_type or ""
    if _STATUS.search(error) or _STATUS.search(kind) or kind.rpartition(".")[2] in _STATUS_OF:
        return None
    if names_time_out(step) or error == HUNG_UP:
        waited = step.end_ns - step.start_ns if step.end_ns and step.start_ns else 0
        silence = max(waited, 0) / SECOND + _MARGIN
    elif _NO_CONNECTION.search(f"{kind} {error}"):
        silence = 0
    else:
        return None
    return Response(NO_ANSWER, kind, to_bytes(error), silence=silence)


def recorded_error(step: Span) -> tuple[int, str | dict[str, Json]]:
    """The status, and the response body if the error quotes it, or else the message."""
    text, wire = step.error or "", Wire.of(step)
    stated = _STATUS.search(text) or _STATUS.search(step.error_type or "")
    if wire is not None and wire.status >= 400:
        status = wire.status
    elif stated:
        status = int(stated[1])
    else:
        status = _STATUS_OF.get((step.error_type or "").rpartition(".")[2], 500)
    if stated and stated.string is text:
        text = _PATH.sub("", text[stated.end() :])  # the SDK adds these again
    body = parsed(text)  # some SDKs quote the body, as JSON or as a repr
    if not isinstance(body, dict) and text.startswith("{"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            body = ast.literal_eval(text)
    return status, body if isinstance(body, dict) else text


def read_exceptions(step: Span) -> list[RecordedException]:
    """From the events where OpenTelemetry keeps them."""
    # A tool that runs code returns a traceback as its result, and has raised nothing.
    stack = step.error or "" if step.output is None else ""
    for event in objects(step.events):
        attributes = fields(event.get("attributes"))
        try:
            return [msgspec.convert(attributes[_EXACT], RecordedException)]
        except (KeyError, msgspec.ValidationError):
            stack = str(attributes.get("exception.stacktrace") or stack)
    chain: list[RecordedException] = []
    for section in stack.split(_TRACEBACK)[1:]:
        if last := _LAST.search(_LINK.sub("", section).rstrip("\n")):
            functions = _FRAME.findall(section)
            chain.append({"type": last[1], "message": last[2] or "", "functions": functions})
    is_class = step.output is None or _CLASS.search(step.error_type or "")
    if not chain and step.error_type and step.error is not None and is_class:
        chain.append({"type": step.error_type, "message": step.error})
    return chain


def write_exception(step: Span, raised: RecordedException) -> None:
    step.error, step.error_type = raised["message"], raised["type"]
    step.events = [{"name": "exception", "attributes": {_EXACT: raised}}]
