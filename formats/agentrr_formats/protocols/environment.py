"""The environment variables through which SDKs and trace exporters find their servers."""

from collections.abc import Mapping

from agentrr.replay.adapter import RunMode
from agentrr.replay.server.exchange import SINK_PATH
from agentrr_formats.protocols.registry import PROVIDERS

DUMMY_KEY = "agentrr-replay-not-a-key"

_KEYS = [name for provider in PROVIDERS for name in provider.key_variables]
_TOKENS = [name for provider in PROVIDERS for name in provider.token_variables]
# Replaced only where they are set: a model call that misses the server then fails, unpaid.
_OTHER_KEYS = (
    *("OPENAI_ADMIN_KEY", *_TOKENS, "CLAUDE_CODE_OAUTH_TOKEN", "AZURE_API_KEY"),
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


def agent_variables(url: str, environment: Mapping[str, str], mode: RunMode) -> dict[str, str]:
    """The variables that send an agent's model calls to the server at `url`."""
    changed = {name: url + p.base_path for p in PROVIDERS for name in p.url_variables}
    if any(name.lower().endswith("_proxy") for name in environment):
        for name in ("NO_PROXY", "no_proxy"):
            hosts = environment.get(name) or environment.get(name.swapcase())
            changed[name] = hosts if hosts == "*" else f"{hosts or 'localhost'},127.0.0.1"
    if mode == "record":
        return changed
    sink = url + SINK_PATH
    keys = (*_KEYS, *(key for key in _OTHER_KEYS if key in environment))
    changed |= dict.fromkeys(keys, DUMMY_KEY)
    changed |= {"AZURE_OPENAI_ENDPOINT": url} if "AZURE_OPENAI_ENDPOINT" in environment else {}
    changed |= dict.fromkeys(_EXPORTERS, sink)
    for signal in _SIGNALS:
        changed[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{sink}/v1/{signal}"
    changed |= {name: "" for name in environment if name.startswith("OTEL_") and "HEADERS" in name}
    if mode == "live_model":
        changed |= {key: environment[key] for key in (*_KEYS, *_TOKENS) if key in environment}
    return changed | _SWITCHED_OFF
