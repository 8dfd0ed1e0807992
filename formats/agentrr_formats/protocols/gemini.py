"""The Gemini API's generateContent."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from agentrr.model import Json, Part, Span
from agentrr.replay.server.exchange import JSON_TYPE, Request, Response, body_text
from agentrr.text.jsontext import dump_bytes, parsed
from agentrr_formats.messages.chat import RESPONSE_DETAILS
from agentrr_formats.parsing.json_values import as_str, first, objects
from agentrr_formats.protocols.events import Object, fields
from agentrr_formats.protocols.model_api import ModelApi, with_value
from agentrr_formats.protocols.provider import Provider, under_gateway
from agentrr_formats.protocols.rebuilding import (
    arguments_of,
    choices_of,
    details_of,
    model_name,
    other_block,
    response_id,
    stop_reason,
)

# Google's Python SDK sends a Vertex request with no path at all, unless its base URL ends so.
BASE_PATH = "/for.googleapis.com"

_REASONS = {"length": "max_tokens", "content_filter": "safety"}
_SETTINGS = {"max_tokens": "maxOutputTokens", "stop": "stopSequences", "n": "candidateCount"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_BASE64 = re.compile(r"[\w+/-]+=*")
_VERSIONED = re.compile(r"/(upload/)?v\d")


class Google(Provider):
    def url_for(
        self, request: Request, environment: Mapping[str, str], upstream: str | None
    ) -> str:
        path = request.path.removeprefix(self.base_path)
        if upstream and (url := under_gateway(upstream, path)):
            return url
        base = (upstream or self.configured_url(environment) or self.default_for(path)).rstrip("/")
        # Some clients keep the API's version in the base URL, and others in the path.
        root, _, last = base.rpartition("/")
        has_version = _VERSIONED.match(f"/{last}") and not root.endswith("/")
        if _VERSIONED.match(path):
            return (root if has_version else base) + path
        return base + ("" if has_version else "/v1beta" if self is GEMINI else "/v1") + path

    def default_for(self, path: str) -> str:
        return self.default_url


GEMINI = Google(
    name="gcp.gemini",
    default_url="https://generativelanguage.googleapis.com",
    url_variables=("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
    key_variables=("GEMINI_API_KEY",),
    path_pattern=rf"^{BASE_PATH}|/models/[^/]+:[a-zA-Z]+$",
    request_header="x-goog-api-key",
    token_variables=("GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    # The SDK may be set to use Vertex, and would then ask Google for a token.
    placeholders=(
        ("GOOGLE_APPLICATION_CREDENTIALS", str(Path(__file__).with_name("google_login.json"))),
    ),
    base_path=BASE_PATH,
    aliases=("gemini", "google", "gcp"),
)


class Gemini(ModelApi):
    title = "Gemini"
    provider = GEMINI
    path = ":generateContent"
    stream_path = ":streamGenerateContent"
    other_paths = (":countTokens", ":embedContent", ":batchEmbedContents")
    pinnable = ("seed", "temperature")
    model_in_path = re.compile(r"/(?:models|tunedModels|endpoints)/([^/]+):\w+$")

    def with_parameter(self, request: Request, name: str, value: Json) -> Object:
        document = request.document
        group = "generation_config" if "generation_config" in document else "generationConfig"
        key = name if name in fields(document.get(group)) else _SETTINGS.get(name, _camel(name))
        return with_value(document, (group, key), value)

    def build_body(self, step: Span, request: Object) -> Object:
        settings = fields(first(request, "generationConfig", "generation_config"))
        choices = choices_of(step, first(settings, "candidateCount", "candidate_count"))
        tokens_in, tokens_out = step.input_tokens or 0, step.output_tokens or 0
        usage = {
            "promptTokenCount": tokens_in,
            "candidatesTokenCount": tokens_out,
            "totalTokenCount": tokens_in + tokens_out,
        }
        cached = {"cachedContentTokenCount": step.cached_tokens} if step.cached_tokens else {}
        body = {
            "usageMetadata": usage | cached,
            "modelVersion": model_name(step, request),
            "responseId": response_id(step, ""),
        }
        blocked = fields(parsed(step.reply[0].content)) if step.reply else {}
        if "promptFeedback" in blocked and step.reply and step.reply[0].type == "other":
            return body | blocked
        return body | {"candidates": [_candidate(c, index) for index, c in enumerate(choices)]}

    def to_events(self, body: Object, request: Object) -> Iterator[Object]:
        yield body  # each event is a response, with as many parts as there are so far

    def from_events(self, events: list[Object]) -> tuple[Object, bool]:
        body: Object = {}
        candidates: dict[str, Object] = {}
        for event in events:
            body |= event
            for chunk in objects(event.get("candidates")):
                candidate = candidates.setdefault(str(chunk.get("index", 0)), {})
                parts = _parts_in(candidate)
                for part in _parts_in(chunk):
                    _add_part(parts, part)
                candidate |= chunk | {"content": {"role": "model", "parts": parts}}
        if not candidates:
            return body, "promptFeedback" in body
        ended = all(candidate.get("finishReason") for candidate in candidates.values())
        return body | {"candidates": list(candidates.values())}, ended

    def is_stream(self, response: Response) -> bool:
        return super().is_stream(response) or response.body.lstrip()[:1] == b"["

    def decode_stream(self, stream: bytes) -> list[Object]:
        """Without `alt=sse` in the query, a stream is one JSON array."""
        return super().decode_stream(stream) or objects(parsed(body_text(stream)))

    def encode_stream(self, events: Iterable[Object], request: Request) -> Response:
        if "alt=sse" not in request.query:
            return Response(200, JSON_TYPE, dump_bytes(list(events)))
        lines = (b"data: %b\r\n\r\n" % dump_bytes(event) for event in events)
        return Response(200, self.stream_type, b"".join(lines))

    def is_as_asked(self, recorded: Response, request: Request) -> bool:
        is_framed_so = super().is_stream(recorded) == ("alt=sse" in request.query)
        return super().is_as_asked(recorded, request) and is_framed_so

    def error_response(self, status: int, kind: str, error: str | Object) -> Response:
        if isinstance(error, str):
            name = _STATUSES.get(status, "INTERNAL")
            error = {"error": {"code": status, "message": error, "status": name}}
        return super().error_response(status, kind, error)

    def read_error(self, step: Span, response: Response, body: Object) -> None:
        super().read_error(step, response, body)
        step.error_type = as_str(fields(body.get("error")).get("status")) or step.error_type

    def tools_in(self, body: Object) -> list[Json]:
        parts = [part for each in objects(body.get("candidates")) for part in _parts_in(each)]
        calls = [first(part, "functionCall", "function_call") for part in parts]
        return [call["name"] for call in objects(calls) if "name" in call]


def _parts_in(candidate: Object) -> list[Object]:
    return objects(fields(candidate.get("content")).get("parts"))


def _add_part(parts: list[Object], part: Object) -> None:
    """A stream cuts a text into parts, and may end it with an empty one that is signed."""
    last = parts[-1] if parts else {}
    are_texts = isinstance(last.get("text"), str) and isinstance(part.get("text"), str)
    if are_texts and last.get("thought") == part.get("thought"):
        parts[-1] = last | part | {"text": last["text"] + part["text"]}
    else:
        parts.append(part)


def _candidate(choice: Span, index: int) -> Object:
    parts = choice.reply or ()
    about = {k: v for part in parts for k, v in details_of(part).items() if k in RESPONSE_DETAILS}
    return about | {
        "index": index,
        "content": {"role": "model", "parts": [_part(part) for part in parts]},
        "finishReason": (stop_reason(choice, _REASONS) or "stop").upper(),
    }


def _part(part: Part) -> Object:
    if part.type == "tool_call":
        call = {"name": part.name, "args": arguments_of(part)}
        block: Object = {"functionCall": call | ({"id": part.id} if part.id else {})}
    elif part.type in ("text", "reasoning"):
        block = {"text": part.content or ""} | ({} if part.type == "text" else {"thought": True})
    else:  # a dump of the SDK's objects has its own spelling of the keys
        block = {_camel(k): v for k, v in other_block(part, typed=False).items() if v is not None}
    is_signed = _BASE64.fullmatch(part.signature or "")
    return block | ({"thoughtSignature": part.signature} if is_signed else {})


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)
