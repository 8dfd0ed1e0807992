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
    """The chosen runs. Forks are experiments and not traffic, so by default they are not."""

    where: str | None = None
    include_forks: bool = False

    def origin_filter(self, *conditions: str) -> str:
        """SQL that leaves out forks, unless a flag or a condition on their columns asks."""
        texts = (_STRING.sub("", text) for text in (self.where or "", *conditions))
        asked = self.include_forks or any(map(_FORK_COLUMN.search, texts))
        return "true" if asked else "origin <> 'forked'"

    def count(self, database: Database, *conditions: str) -> tuple[int, int]:
        """How many runs are chosen, and how many forks left out. Choosing none is an error."""
        with errors_prefixed("--where"):
            [(runs, forks)] = database.rows(
                f"SELECT count(*) FILTER ({self.origin_filter(*conditions)}), "
                f"count(*) FILTER (NOT {self.origin_filter(*conditions)}) "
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
def errors_prefixed(source: str) -> Iterator[None]:
    """Say which of the user's pieces of SQL an error is in."""
    try:
        yield
    except AgentrrError as error:
        raise AgentrrError(f"{source}: {error}") from None
