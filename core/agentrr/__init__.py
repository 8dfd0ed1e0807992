"""Forensic replay for AI agents. Start with `open_store`; docs/python.md says what is public."""

import importlib

TYPE_CHECKING = False  # importing `typing` would take longer than the rest
if TYPE_CHECKING:
    from agentrr.api import Store, open_store
    from agentrr.compare.runs import Comparison
    from agentrr.errors import AgentrrError
    from agentrr.evidence.audit import Verification
    from agentrr.ingest.report import IngestReport
    from agentrr.model import Run
    from agentrr.replay.job import ReplayResult

__version__ = "0.1.0"
__all__ = [
    "AgentrrError",
    "Comparison",
    "IngestReport",
    "ReplayResult",
    "Run",
    "Store",
    "Verification",
    "__version__",
    "open_store",
]

_HOMES = {
    "AgentrrError": "errors",
    "Comparison": "compare.runs",
    "IngestReport": "ingest.report",
    "ReplayResult": "replay.job",
    "Run": "model",
    "Store": "api",
    "Verification": "evidence.audit",
    "open_store": "api",
}

if not TYPE_CHECKING:  # so that a type checker still finds a misspelled name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
