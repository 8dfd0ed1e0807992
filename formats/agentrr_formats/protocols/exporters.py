"""Keep a replay's traces out of production: the variables and the requests of exporters."""

import re
from collections.abc import Mapping

_SIGNALS = ("traces", "logs", "metrics")
# Set whether or not they were, since their defaults are real servers and `.env` files fill gaps.
_ENDPOINTS = (
    *("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT", "LANGFUSE_HOST", "LANGFUSE_BASE_URL"),
    *("TRACELOOP_BASE_URL", "PHOENIX_COLLECTOR_ENDPOINT"),
)
_SECRET = re.compile(
    r"(LANGSMITH|LANGCHAIN|LANGFUSE|TRACELOOP|PHOENIX|ARIZE|BRAINTRUST|MLFLOW|OPIK|LOGFIRE)_"
    r"\w*?(API_KEY|SECRET_KEY|TOKEN|PASSWORD)"
)
_SERVER = re.compile(r"MLFLOW_TRACKING_URI|OPIK_URL_OVERRIDE|BRAINTRUST_(API|APP)_URL")
_SWITCHED_OFF = {
    **{f"OTEL_{signal.upper()}_EXPORTER": "none" for signal in _SIGNALS},
    **{f"LANG{name}_TRACING{end}": "false" for name in ("SMITH", "CHAIN") for end in ("", "_V2")},
    # LangSmith's replicas, which its client also refuses to have beside an endpoint.
    **dict.fromkeys(("LANGSMITH_RUNS_ENDPOINTS", "LANGCHAIN_RUNS_ENDPOINTS"), ""),
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "DD_LLMOBS_ENABLED": "false",
    "WEAVE_DISABLED": "true",
}
_EXPORT_PATH = re.compile(
    r"""(
        /v1/(traces|logs|metrics) | /opentelemetry\.proto\.collector\.[\w.]+/Export
      | /api/v2/spans                                       # Zipkin
      | /v1/traces/ingest                                   # OpenAI Agents
      | /runs/(batch|multipart)                             # LangSmith
      | /api/public/ingestion                               # Langfuse
      | /mlflow/traces(/.*)? | /mlflow-artifacts/.*/traces/.*
      | /v1/private/(traces|spans)(/batch)?                 # Opik
      | /logs3                                              # Braintrust
      | /v0\.\d/traces | /api/v2/llmobs                     # Datadog
      | /api/\d+/envelope                                   # Sentry
    )/?$""",
    re.VERBOSE,
)


def is_export(method: str, path: str) -> bool:
    return method in ("POST", "PUT", "PATCH") and _EXPORT_PATH.search(path) is not None


def exporter_variables(
    sink: str, environment: Mapping[str, str], is_sealed: bool, dummy_key: str
) -> dict[str, str]:
    changed = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink, **_SWITCHED_OFF}
    for signal in _SIGNALS:
        changed[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{sink}/v1/{signal}"
    changed |= {name: "" for name in environment if name.startswith("OTEL_") and "HEADERS" in name}
    if is_sealed:  # these servers also hold prompts, which --allow may let the agent fetch
        return changed
    servers = [n for n, url in environment.items() if _SERVER.fullmatch(n) and _is_remote(url)]
    changed |= dict.fromkeys((*_ENDPOINTS, *servers), sink)
    return changed | dict.fromkeys(filter(_SECRET.fullmatch, environment), dummy_key)


def _is_remote(url: str) -> bool:
    """MLflow's may also be a folder or a database."""
    return url.startswith(("http", "databricks"))
