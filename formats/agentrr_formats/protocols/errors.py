"""Recover an HTTP error from the text of the exception that an SDK raised for it."""

import ast
import re

from agentrr.model.run import Json, Span
from agentrr.replay.server.exchange import Wire
from agentrr.text.jsontext import parsed

_STATUS = re.compile(r"(?:Error code: |status_code: |^|Error: )([45]\d\d)\b(?: - | )?")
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
    "APIConnectionError": 502,
    "APITimeoutError": 504,
    "OverloadedError": 529,
}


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
    body = _quoted_body(text)
    return status, body if isinstance(body, dict) else text


def _quoted_body(text: str) -> Json:
    """Some SDKs quote the body, as JSON or as a repr."""
    if isinstance(body := parsed(text), dict):
        return body
    try:
        return ast.literal_eval(text) if text.startswith("{") else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
