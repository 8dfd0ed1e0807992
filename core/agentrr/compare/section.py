"""The [compare] section of agentrr.toml. Apart from options.py, since pydantic is slow to load."""

from pydantic import BaseModel, ConfigDict

from agentrr.diff.options import Level


class CompareSection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    level: Level | None = None
    decision: str | None = None
    ignore: list[str] = []
    noise_from: list[tuple[str, str]] = []
    fail_on_gaps: bool = False
