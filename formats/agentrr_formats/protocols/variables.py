"""The environment variables through which SDKs and trace exporters find their servers."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from agentrr.replay.server.exchange import SINK_PATH, Request

DUMMY_KEY = "agentrr-replay-not-a-key"

_OPENAI_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_ANTHROPIC_URLS = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
# Replaced only where they are set: a model call that misses the server then fails, unpaid.
_OTHER_KEYS = (
    *("OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "AZURE_API_KEY"),
    *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY"),
    *("MISTRAL_API_KEY", "GROQ_API_KEY", "COHERE_API_KEY", "CO_API_KEY", "TOGETHER_API_KEY"),
    *("OPENROUTER_API_KEY", "DEEPSEEK_API_KEY", "XAI_API_KEY", "FIREWORKS_API_KEY"),
    *("AWS_BEARER_TOKEN_BEDROCK", "LANGSMITH_API_KEY", "LANGCHAIN_API_KEY", "LANGFUSE_SECRET_KEY"),
    *("TRACELOOP_API_KEY", "PHOENIX_API_KEY", "ARIZE_API_KEY", "BRAINTRUST_API_KEY"),
)
# Set whether or not they were, since their defaults are real servers and `.env` files fill gaps.
_EXPORTERS = (
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT", "LANGFUSE_HOST"),
    *("LANGFUSE_BASE_URL", "TRACELOOP_BASE_URL", "PHOENIX_COLLECTOR_ENDPOINT"),
)
_SIGNALS = ("traces", "logs", "metrics")
_SWITCHED_OFF = {
    **{f"OTEL_{signal.upper()}_EXPORTER": "none" for signal in _SIGNALS},
    **dict.fromkeys(("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"), "false"),
    "OTEL_EXPORTER_OTLP_TIMEOUT": "1",  # a gRPC exporter gets no answer, and must give up soon
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "DD_LLMOBS_ENABLED": "false",
    "WEAVE_DISABLED": "true",
}


def variables(url: str, present: Mapping[str, str], keeps_keys: bool) -> dict[str, str]:
    """`keeps_keys` is for a real run, whose keys and trace exporters stay as they are."""
    changed = dict.fromkeys(_OPENAI_URLS, f"{url}/v1") | dict.fromkeys(_ANTHROPIC_URLS, url)
    if any(name.lower().endswith("_proxy") for name in present):
        for name in ("NO_PROXY", "no_proxy"):
            hosts = present.get(name) or present.get(name.swapcase())
            changed[name] = hosts if hosts == "*" else f"{hosts or 'localhost'},127.0.0.1"
    if keeps_keys:
        return changed
    sink = url + SINK_PATH
    changed |= dict.fromkeys((*_KEYS, *(key for key in _OTHER_KEYS if key in present)), DUMMY_KEY)
    changed |= {"AZURE_OPENAI_ENDPOINT": url} if "AZURE_OPENAI_ENDPOINT" in present else {}
    changed |= dict.fromkeys(_EXPORTERS, sink)
    for signal in _SIGNALS:
        changed[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{sink}/v1/{signal}"
    changed |= {name: "" for name in present if name.startswith("OTEL_") and "HEADERS" in name}
    return changed | _SWITCHED_OFF


def live_variables(url: str, present: Mapping[str, str], _: bool) -> dict[str, str]:
    """For a fork that may go live: the model's keys stay, and its traces still go nowhere."""
    kept = {key: present[key] for key in (*_KEYS, "ANTHROPIC_AUTH_TOKEN") if key in present}
    return variables(url, present, False) | kept


class Endpoints:
    """Where requests would have gone without agentrr, or else `upstream`."""

    def __init__(self, present: Mapping[str, str], upstream: str | None = None) -> None:
        openai = next(filter(None, map(present.get, _OPENAI_URLS)), "https://api.openai.com/v1")
        anthropic = next(
            filter(None, map(present.get, _ANTHROPIC_URLS)), "https://api.anthropic.com"
        )
        if upstream is not None:
            anthropic = upstream.rstrip("/").removesuffix("/v1")
            openai = upstream if urlsplit(upstream).path.strip("/") else f"{anthropic}/v1"
        self._openai, self._anthropic = openai.rstrip("/"), anthropic.rstrip("/")

    def __call__(self, request: Request) -> str:
        headers = map(str.lower, request.headers)
        if "anthropic-version" in headers or request.path.startswith("/v1/messages"):
            return self._anthropic + request.path
        return self._openai + request.path.removeprefix("/v1")
