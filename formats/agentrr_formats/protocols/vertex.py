"""Vertex AI, which serves Gemini and Claude under paths and hosts of its own."""

import re

from agentrr_formats.protocols.anthropic_messages import AnthropicMessages
from agentrr_formats.protocols.gemini import BASE_PATH, GEMINI, Gemini, Google

_RESOURCE = r"/(projects/[^/]+/locations|publishers)/"


class _Vertex(Google):
    def default_for(self, path: str) -> str:
        location = re.search(r"/locations/([a-z0-9-]+)/", path)
        if location is None or location[1] == "global":
            return self.default_url
        if location[1] in ("us", "eu"):
            return f"https://aiplatform.{location[1]}.rep.googleapis.com"
        return f"https://{location[1]}-aiplatform.googleapis.com"


VERTEX = _Vertex(
    name="gcp.vertex_ai",
    default_url="https://aiplatform.googleapis.com",
    # Where a variable and not an argument chooses Vertex, the SDK reads Gemini's base URL.
    url_variables=("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_GEMINI_BASE_URL"),
    key_variables=(),
    path_pattern=rf".*{_RESOURCE}.*",
    placeholders=GEMINI.placeholders,
    base_path=BASE_PATH,
    aliases=("vertex",),
)


class VertexGemini(Gemini):
    title = "Vertex AI"
    provider = VERTEX
    other_paths = (":predict", ":computeTokens", "/count-tokens:rawPredict")

    def serves(self, path: str) -> bool:
        return super().serves(path) and re.search(_RESOURCE, path) is not None


class VertexClaude(AnthropicMessages):
    title = "Claude on Vertex AI"
    provider = VERTEX
    path = ":rawPredict"
    stream_path = ":streamRawPredict"
    model_in_path = Gemini.model_in_path

    def serves(self, path: str) -> bool:
        is_claude = "/publishers/anthropic/" in path and "/count-tokens:" not in path
        return super().serves(path) and is_claude
