"""The platforms, by the name that `pull` takes."""

from collections.abc import Mapping

from agentrr.errors import AgentrrError
from agentrr.pull.platform import Platform
from agentrr_formats.remote.jaeger import JaegerServer
from agentrr_formats.remote.langfuse import LangfuseServer
from agentrr_formats.remote.langsmith import LangSmithServer
from agentrr_formats.remote.phoenix import PhoenixServer
from agentrr_formats.remote.tempo import TempoServer

PLATFORMS: Mapping[str, type[Platform]] = {
    platform.name: platform
    for platform in (LangfuseServer, LangSmithServer, PhoenixServer, JaegerServer, TempoServer)
}


def platform_named(name: str) -> type[Platform]:
    if name.lower() not in PLATFORMS:
        raise AgentrrError(f"cannot pull from {name}; the platforms are {', '.join(PLATFORMS)}")
    return PLATFORMS[name.lower()]
