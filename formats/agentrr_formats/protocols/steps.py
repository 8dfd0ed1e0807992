"""Turn an HTTP exchange into a span, for the server, `record`, HAR and vcrpy alike."""

from agentrr.model import Span, extend
from agentrr.replay.server.exchange import NO_ANSWER, Request, Response, Wire, body_bytes, body_text
from agentrr.text.jsontext import loads, parsed
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages import bodies
from agentrr_formats.protocols.events import fields
from agentrr_formats.protocols.model_api import ModelApi
from agentrr_formats.protocols.registry import APIS, PROVIDERS

_KEPT_HEADERS = (*(name for p in PROVIDERS for name in p.response_headers), "x-should-retry")


def api_for(method: str, path: str) -> ModelApi | None:
    is_post = method.upper() == "POST"
    return next((api for api in APIS if is_post and api.serves(path.rstrip("/"))), None)


def _kept_as(path: str) -> str | None:
    """No other request's body is kept: it may be a file or a credential."""
    return next(filter(None, (api.kept_as(path) for api in APIS)), None)


def keeps_body(path: str) -> bool:
    return api_for("POST", path) is not None or _kept_as(path) is not None


def is_other_model_call(request: str, response: str) -> bool:
    """For an API that is not served, such as Ollama's or Cohere's, whose bodies can be read."""
    sent = fields(parsed(request))
    if "model" not in sent or not bodies.is_request(sent):
        return False
    got = parsed(response)
    is_stream_or_error = "error" in got if isinstance(got, dict) else bool(response)
    return bodies.is_response(got) or ("messages" in sent and is_stream_or_error)


def read_request(method: str, path: str, body: bytes, trace: Trace | None = None) -> Request:
    """Raises ValueError for a model call that is not a JSON object."""
    api = api_for(method, path)
    if api is None:
        kept = _kept_as(path)
        span = Span(name=f"{method} {kept or path}", input=body_text(body) if kept else None)
        return Request(method, path, body, span)
    document = loads(body)
    if not isinstance(document, dict):
        raise ValueError("not a JSON object")
    step = Span(name=f"POST {api.path}", kind="llm", provider=api.provider.name)
    request = Request(method, path.rstrip("/"), body, step, api, document)
    messages = api.read_request(request)
    step.history = trace.history(messages) if trace else extend(None, messages)
    return request


def read_response(request: Request, response: Response) -> None:
    step, api = request.step, api_for(request.method, request.path)
    if response.status == NO_ANSWER and response.body:  # a recorded time-out, served again
        step.error, step.error_type = body_text(response.body), response.content_type or None
        return
    if api is not None or step.input is not None:
        headers = {name.lower(): value for name, value in response.headers.items()}
        kept = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
        sent, got = body_text(request.body), body_text(response.body)
        wire = Wire(request.path, sent, response.status, response.content_type, got, kept)
        step.wire = wire.dump()
    if api is not None:
        api.read_response(step, response)


def refusal(path: str, message: str) -> Response:
    api = api_for("POST", path) or APIS[0]
    return api.error_response(400, "invalid_request_error", f"agentrr: {message}")


def span_of(method: str, wire: Wire, trace: Trace) -> Span:
    """Status 0 stands for a request that got no response."""
    if not keeps_body(wire.path) and is_other_model_call(wire.request, wire.response):
        return _other_model_call(method, wire, trace)
    request = read_request(method, wire.path, body_bytes(wire.request), trace)
    if wire.status and (wire.response or wire.status >= 300):
        read_response(request, wire.reply())
    return request.step


def _other_model_call(method: str, wire: Wire, trace: Trace) -> Span:
    """A step like one from a trace: it has no wire bytes, since nothing could serve them."""
    step = Span(name=f"{method} {wire.path}", kind="llm")
    step.history = trace.history(bodies.read_request(step, fields(parsed(wire.request))) or [])
    if wire.status >= 300:
        APIS[0].read_error(step, wire.reply(), fields(parsed(wire.response)))
    else:
        step.reply = bodies.read_response(step, parsed(wire.response))
    return step
