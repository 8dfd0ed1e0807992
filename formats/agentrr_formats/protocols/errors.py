"""Error responses: those that a trace recorded, and replay's own refusals."""

import ast
import re

from agentrr.model.run import Json, Span
from agentrr.replay.server.exchange import JSON_TYPE, Response, Wire
from agentrr.text.jsontext import dump_bytes, parsed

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
_NO_RETRY = {"x-should-retry": "false"}


def refusal(message: str) -> Response:
    return error_response(400, "invalid_request_error", f"agentrr: {message}")


def error_response(status: int, kind: str, message: str) -> Response:
    """In a shape that the SDKs of both vendors read."""
    error = {"type": kind, "message": message, "param": None, "code": None}
    return Response(status, JSON_TYPE, dump_bytes({"type": "error", "error": error}), _NO_RETRY)


def recorded_error(step: Span) -> Response:
    """A span covers the SDK's own retries, so the SDK is told not to make them again."""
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
    body = _spelled(text)
    if isinstance(body, dict):
        return Response(status, JSON_TYPE, dump_bytes(body), _NO_RETRY)
    return error_response(status, "api_error", text)


def _spelled(text: str) -> Json:
    """Some SDKs quote the body, as JSON or as a repr."""
    if isinstance(body := parsed(text), dict):
        return body
    try:
        return ast.literal_eval(text) if text.startswith("{") else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
