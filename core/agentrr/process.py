"""Settings of the whole process. Entry points make them; importing agentrr never does."""

import gc
import sys
from typing import Any

_RECURSION_LIMIT = 10_000  # five frames for each level that `jsontext.MAX_DEPTH` allows
_UNUSED = ("numpy", "pandas")  # pyarrow and DuckDB load these wherever they are installed


class _ImportBlocker:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def allow_deep_json() -> None:
    """Raise the recursion limit. Every process that reads traces needs this: JSON nests deeply."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


def tune_for_speed(block_imports: bool) -> None:
    """For a process that runs only agentrr, which makes many objects and little cyclic garbage."""
    gc.set_threshold(100_000)
    if block_imports and not any(name in sys.modules for name in _UNUSED):
        sys.meta_path.insert(0, _ImportBlocker)


def imports_are_blocked() -> bool:
    return _ImportBlocker in sys.meta_path
