"""The environment variables through which model SDKs find their servers."""

import re
from collections.abc import Iterable, Mapping

from agentrr.replay.adapter import Redirection
from agentrr.replay.server.exchange import SINK_PATH
from agentrr_formats.protocols.exporters import exporter_variables
from agentrr_formats.protocols.openai_chat import AZURE
from agentrr_formats.protocols.provider import Provider
from agentrr_formats.protocols.registry import PROVIDERS

DUMMY_KEY = "agentrr-replay-not-a-key"

_KEYS = [name for provider in PROVIDERS for name in provider.key_variables]
_TOKENS = [name for provider in PROVIDERS for name in provider.token_variables]
# Anthropic has a client, a URL and a key for each cloud that hosts its models.
_CLOUD_URL = re.compile(r"ANTHROPIC_\w+_BASE_URL")
_CLOUD_KEY = re.compile(r"ANTHROPIC_\w+_API_KEY")
_CLOUD_URLS_WITH_DEFAULTS = ("ANTHROPIC_AWS_BASE_URL", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL")
# Vendors that OpenAI's client can call, but whose own clients read none of our variables.
_COMPATIBLE_VENDORS = (
    *("mistral", "groq", "together", "openrouter", "deepseek", "xai", "fireworks", "ollama"),
    *("perplexity", "cerebras", "huggingface"),
)
_OTHER_VENDORS = ("cohere", "watsonx", "replicate", "sagemaker")
# Replaced only where they are set: a model call that misses the server then fails, unpaid.
_OTHER_KEYS = (
    *("OPENAI_ADMIN_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "CO_API_KEY"),
    *(f"{vendor.upper()}_API_KEY" for vendor in (*_COMPATIBLE_VENDORS, *_OTHER_VENDORS)),
)


def agent_variables(redirection: Redirection) -> dict[str, str | None]:
    """The variables that send an agent's model calls to the server, and its traces nowhere."""
    environment = redirection.environment
    changed = _url_variables(redirection)
    if any(name.lower().endswith("_proxy") for name in environment):
        for name in ("NO_PROXY", "no_proxy"):
            hosts = environment.get(name) or environment.get(name.swapcase())
            changed[name] = hosts if hosts == "*" else f"{hosts or 'localhost'},127.0.0.1"
    if redirection.mode == "record":
        return changed
    served = [*_KEYS, *_TOKENS, *filter(_CLOUD_KEY.fullmatch, environment)]
    changed |= dict.fromkeys(_KEYS, DUMMY_KEY)
    changed |= {key: DUMMY_KEY for key in (*served, *_OTHER_KEYS) if key in environment}
    if redirection.mode == "live_model":
        changed |= {key: environment[key] for key in served if key in environment}
    elif not redirection.has_live_calls:
        # Outside a namespace, the agent's other calls may need its real cloud credentials.
        for provider in PROVIDERS:
            if redirection.is_sealed or _is_named(provider, redirection.providers):
                changed |= dict(provider.placeholders)
    sink = redirection.url + SINK_PATH
    return changed | exporter_variables(sink, environment, redirection.is_sealed, DUMMY_KEY)


def _url_variables(redirection: Redirection) -> dict[str, str | None]:
    url, environment = redirection.url, redirection.environment
    changed: dict[str, str | None] = {
        name: url + p.base_path for p in PROVIDERS for name in p.url_variables
    }
    changed |= {
        name: url for p in PROVIDERS for name in p.other_url_variables if name in environment
    }
    if _is_named(AZURE, redirection.providers):  # the agent may load the real one from `.env`
        changed["AZURE_OPENAI_ENDPOINT"] = url
    if "AZURE_OPENAI_ENDPOINT" in changed and "OPENAI_API_BASE" not in environment:
        del changed["OPENAI_API_BASE"]  # LangChain's Azure client refuses to start with both
    if (
        redirection.mode == "record"
    ):  # it could not tell where to pass the other clouds' calls on to
        return changed
    clouds = (*_CLOUD_URLS_WITH_DEFAULTS, *filter(_CLOUD_URL.fullmatch, environment))
    changed |= {name: url for name in clouds if name not in changed}
    if "ANTHROPIC_FOUNDRY_RESOURCE" in environment:  # its client takes this or a URL, never both
        changed |= {"ANTHROPIC_FOUNDRY_RESOURCE": None, "ANTHROPIC_FOUNDRY_BASE_URL": url}
    return changed


def can_redirect(provider: str, environment: Mapping[str, str]) -> bool:
    """False only for a vendor known to be out of reach: traces also put frameworks' names here."""
    name = re.sub(r"[\W_]", "", provider.lower())
    if any(_is_named(served, [provider]) for served in PROVIDERS):
        return True
    if any(vendor in name for vendor in _COMPATIBLE_VENDORS):
        return "OPENAI_BASE_URL" in environment or "OPENAI_API_BASE" in environment
    return not any(vendor in name for vendor in _OTHER_VENDORS)


def _is_named(provider: Provider, recorded: Iterable[str]) -> bool:
    words = (provider.name, *provider.aliases)
    return any(word in name.lower() for name in recorded for word in words)
