"""The platforms, by the name that `pull` takes."""

from collections.abc import Mapping

from agentrr.errors import AgentrrError
from agentrr.pull.platform import Platform
from agentrr_formats.remote.jaeger import Jaeger
from agentrr_formats.remote.langfuse import Langfuse
from agentrr_formats.remote.langsmith import LangSmith
from agentrr_formats.remote.phoenix import Phoenix
from agentrr_formats.remote.tempo import Tempo

PLATFORMS: Mapping[str, type[Platform]] = {
    platform.name: platform for platform in (Langfuse, LangSmith, Phoenix, Jaeger, Tempo)
}


def platform_named(name: str) -> type[Platform]:
    if name.lower() not in PLATFORMS:
        raise AgentrrError(f"cannot pull from {name}; the platforms are {', '.join(PLATFORMS)}")
    return PLATFORMS[name.lower()]
