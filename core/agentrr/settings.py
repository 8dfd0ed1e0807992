"""agentrr.toml: settings that a team reuses. Each feature has its own section and model."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agentrr.errors import AgentrrError

if TYPE_CHECKING:
    from pydantic import BaseModel

DEFAULT_FILE = Path("agentrr.toml")
SECTIONS = ("compare", "redact", "replay", "triage")

_Model = TypeVar("_Model", bound="BaseModel")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise AgentrrError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise AgentrrError(f"{path} is not valid TOML: {error}") from None


def validated(model: type[_Model], table: object, path: Path, prefix: str = "") -> _Model:
    """A table that a user wrote as `model`, or an error that names each wrong key."""
    from pydantic import ValidationError

    try:
        return model.model_validate(table)
    except ValidationError as error:
        faults = (
            f"{path}: {prefix}{'.'.join(map(str, fault['loc']))}: "
            + ("not a known setting" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        )
        raise AgentrrError("\n".join(faults)) from None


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
