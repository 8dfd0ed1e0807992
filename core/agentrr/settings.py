"""agentrr.toml: settings that a team reuses. Each feature has its own section and model."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from agentrr.errors import AgentrrError
from agentrr.text.decoding import read_text

DEFAULT_FILE = Path("agentrr.toml")
SECTIONS = ("agent", "compare", "redact", "replay", "tools", "triage")

_Model = TypeVar("_Model")
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


class Table:
    """The base of a dataclass that a user's TOML fills. pydantic loads only if there is any."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except OSError as error:
        raise AgentrrError(f"{path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise AgentrrError(f"{path} is not valid TOML: {error}") from None


def validated(model: type[_Model], table: object, path: Path, prefix: str = "") -> _Model:
    """A table that a user wrote as `model`, or an error that names each wrong key."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(model).validate_python(table)
    except ValidationError as error:
        problems = (
            f"{path}: {prefix}{'.'.join(map(str, problem['loc']))}: "
            + ("not a known setting" if problem["type"] in _UNKNOWN_KEY else problem["msg"])
            for problem in error.errors()
        )
        raise AgentrrError("\n".join(problems)) from None


@dataclass(frozen=True)
class Settings:
    path: Path
    tables: dict[str, Any]

    def section(self, name: str, model: type[_Model]) -> _Model:
        return validated(model, self.tables.get(name, {}), self.path, f"{name}.")


def load_settings(path: Path | None) -> Settings | None:
    """The file at `path`, or the one in the current folder if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return None
    path = path or DEFAULT_FILE
    tables = read_toml(path)
    for name in tables.keys() - set(SECTIONS):
        known = ", ".join(f"[{section}]" for section in SECTIONS)
        raise AgentrrError(f"{path}: {name} is not a known section; the sections are {known}")
    return Settings(path, tables)
