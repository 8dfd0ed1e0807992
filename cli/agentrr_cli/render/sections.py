"""A story with each sub-agent's work as a section, for the viewer and the report to fold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from agentrr_cli.render.story import Entry, Repeat
from agentrr_cli.render.terminal import Piece, Styled, abridge, plural

_DEEPEST = 6  # deeper steps stay in the section at this depth


@dataclass(eq=False)
class Section:
    """The steps of one agent, or those that ran inside one call."""

    agent: str | None
    depth: int
    items: list["Item"] = field(default_factory=list)

    @property
    def title(self) -> str:
        name = abridge(self.agent or "", 60)
        if not self.depth:
            return f"agent {name}"
        has_model = any(entry.span.kind == "llm" for entry in entries_in(self.items))
        return f"sub-agent {name}".rstrip() if has_model or name else "inside it"


Item: TypeAlias = Entry | Repeat | Section


def in_sections(rows: Iterable[Entry | Repeat]) -> list[Item]:
    top = Section(None, -1)
    inside = [top]
    for row in rows:
        if isinstance(row, Repeat):
            depth, agent = min(min(entry.depth for entry in row.entries), _DEEPEST), None
        else:
            depth, agent = min(row.depth, _DEEPEST), row.new_agent
        while inside[-1].depth > depth or (agent and inside[-1].depth == depth):
            inside.pop()
        if agent or depth > max(inside[-1].depth, 0):
            inside[-1].items.append(section := Section(agent, depth))
            inside.append(section)
        inside[-1].items.append(row)
    return top.items


def entries_in(items: Iterable[Item]) -> Iterator[Entry]:
    for item in items:
        if isinstance(item, Section):
            yield from entries_in(item.items)
        else:
            yield from item.entries if isinstance(item, Repeat) else [item]


def tally(entries: Sequence[Entry]) -> list[Piece]:
    """What a fold holds, so that no failure or write is out of sight unannounced."""
    failures, writes = sum(entry.failed for entry in entries), sum(entry.wrote for entry in entries)
    pieces: list[Piece] = [Styled(plural(len(entries), "step"), "dim")]
    pieces += [", ", Styled(f"{failures:,} failed", "red")] if failures else []
    return pieces + ([", ", Styled(plural(writes, "write"), "yellow")] if writes else [])
