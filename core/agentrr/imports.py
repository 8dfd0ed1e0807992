"""pyarrow and DuckDB load NumPy and pandas wherever these are installed. agentrr uses neither."""

import sys
from typing import Any

_UNUSED = ("numpy", "pandas")


class _Absent:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide_unused() -> None:
    """For a process that runs agentrr alone: from now on, importing them fails."""
    if not any(name in sys.modules for name in _UNUSED):
        sys.meta_path.insert(0, _Absent)


def are_hidden() -> bool:
    return _Absent in sys.meta_path
