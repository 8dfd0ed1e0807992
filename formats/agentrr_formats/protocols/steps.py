"""An HTTP exchange as a span. The server, `record`, HAR and vcrpy all read through this."""

from agentrr.model import gaps
from agentrr.model.run import Json, Span, extend
from agentrr.replay.server.exchange import Request, Response, Wire, body_bytes, body_text
from agentrr.text.jsontext import loads, text_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages import bodies
from agentrr_formats.messages.chat import word
from agentrr_formats.protocols.anthropic_messages import AnthropicMessages
from agentrr_formats.protocols.events import fields
from agentrr_formats.protocols.openai_chat import OpenAiChat
from agentrr_formats.protocols.openai_responses import OpenAiResponses
from agentrr_formats.protocols.protocol import ModelApi

APIS: list[ModelApi] = [OpenAiChat(), OpenAiResponses(), AnthropicMessages()]
# Not steps, but an agent cannot go on without them. Other bodies may be files or credentials.
_KEPT_PATHS = ("/embeddings", "/moderations", "/count_tokens", "/input_tokens", "/models")
_KEPT_HEADERS = ("x-request-id", "request-id", "x-should-retry")


def api_for(method: str, path: str) -> ModelApi | None:
    is_post = method.upper() == "POST"
    return next((api for api in APIS if is_post and path.rstrip("/").endswith(api.path)), None)


def keeps_body(path: str) -> bool:
    return api_for("POST", path) is not None or path.endswith(_KEPT_PATHS)


def read_request(method: str, path: str, body: bytes, trace: Trace | None = None) -> Request:
    """Raises ValueError for a model call that is not a JSON object."""
    api = api_for(method, path)
    if api is None:
        kept = next((ending for ending in _KEPT_PATHS if path.endswith(ending)), None)
        span = Span(name=f"{method} {kept or path}", input=body_text(body) if kept else None)
        return Request(method, path, body, span)
    document = loads(body)
    if not isinstance(document, dict):
        raise ValueError("not a JSON object")
    step = Span(name=f"POST {api.path}", kind="llm", provider=api.provider)
    messages = bodies.read_request(step, document) or ()
    step.history = trace.history(messages) if trace else extend(None, messages)
    return Request(method, path.rstrip("/"), body, step, api, document)


def read_response(request: Request, response: Response) -> None:
    step, api = request.step, api_for(request.method, request.path)
    if api is not None or step.input is not None:
        headers = {name.lower(): value for name, value in response.headers.items()}
        step.wire = Wire(
            request.path,
            body_text(request.body),
            response.status,
            response.content_type,
            body_text(response.body),
            {name: headers[name] for name in _KEPT_HEADERS if name in headers},
        ).dump()
    if api is None:
        return
    body, is_whole = api.read(response)
    if response.status >= 300 or body.get("error"):
        _read_error(step, response, body.get("error"))
        return
    step.reply = bodies.read_response(step, body)
    if not is_whole:
        step.add_gap(gaps.CUT_OUTPUT)


def _read_error(step: Span, response: Response, error: Json) -> None:
    message = fields(error).get("message") or error or body_text(response.body[:2000])
    status = f"{response.status} " if response.status >= 300 else ""
    step.error = (status + text_of(message)).strip()
    step.error_type = word(fields(error).get("type") or fields(error).get("code"))


def span_of(method: str, wire: Wire, trace: Trace) -> Span:
    """Status 0 stands for a request that got no response."""
    request = read_request(method, wire.path, body_bytes(wire.request), trace)
    if wire.status and (wire.response or wire.status >= 300):
        read_response(request, wire.reply())
    return request.step
