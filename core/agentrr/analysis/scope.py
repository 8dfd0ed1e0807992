"""Which runs an analysis is about."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agentrr.errors import AgentrrError
from agentrr.query.database import Database
from agentrr.query.runs import condition

_STRING = re.compile(r"'[^']*'")
_FORK_COLUMN = re.compile(r"\b(origin|parent_run|fork_point)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Scope:
    """Forks are experiments and not traffic, so they are left out unless asked for."""

    where: str | None = None
    include_forks: bool = False

    def admits(self, *conditions: str) -> str:
        """SQL for the origins that count. A condition that speaks of forks asks for them."""
        texts = (_STRING.sub("", text) for text in (self.where or "", *conditions))
        asked = self.include_forks or any(map(_FORK_COLUMN.search, texts))
        return "true" if asked else "origin <> 'forked'"

    def count(self, database: Database, *conditions: str) -> tuple[int, int]:
        """How many runs are chosen, and how many forks left out. Choosing none is an error."""
        with blamed_on("--where"):
            [(runs, forks)] = database.rows(
                f"SELECT count(*) FILTER ({self.admits(*conditions)}), "
                f"count(*) FILTER (NOT {self.admits(*conditions)}) "
                f"FROM runs\nWHERE {condition(self.where)}"
            )
        if runs:
            return runs, forks
        if forks:
            raise AgentrrError("only forked runs match; --include-forks counts them")
        if self.where:
            raise AgentrrError(f"no run matches --where {self.where}")
        raise AgentrrError("the store holds no runs; start with `agentrr ingest FILE`")


@contextmanager
def blamed_on(source: str) -> Iterator[None]:
    """Say which of the user's pieces of SQL an error is in."""
    try:
        yield
    except AgentrrError as error:
        raise AgentrrError(f"{source}: {error}") from None
