"""The [triage] section of agentrr.toml. Apart from patterns.py, since pydantic is slow to load."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Pattern(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")
    description: str = ""
    sql: str | None = None
    where: str | None = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if bool(self.sql) == bool(self.where):
            raise ValueError("give either sql (a SELECT with run_id) or where (over runs)")
        return self


class TriageSection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patterns: list[_Pattern] = []
