"""A run as a story: its steps in reading order, who spoke before each, and what repeats.

This is the structure, for the terminal, the viewer and the report. summary.py has the words.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentrr.assembly.tree import Tree
from agentrr.decision.failures import failed, paused
from agentrr.decision.writes import ToolEffects
from agentrr.model import History, Message, Run, Span, message_text, unseen_links

_LONGEST_LOOP = 6  # entries in a sequence that repeats
_FEWEST_REPEATS = 2


@dataclass(eq=False)
class Entry:
    """A step, or another span that failed. In a run with no steps, any span."""

    span: Span
    depth: int  # how many sub-agents deep
    failed: bool
    is_write: bool  # even if it failed
    heard: Sequence[Message] = ()  # what a model was told here that no earlier entry shows
    new_agent: str | None = None  # the agent that takes over here, if the run has several
    same_call_as: Span | None = None  # the first call of this tool with these arguments
    only_calls: bool = False  # a reply with nothing in it but calls, which are entries themselves

    @property
    def wrote(self) -> bool:
        return self.is_write and not self.failed and not paused(self.span)


class Repeat(NamedTuple):
    """The `length` entries before this happened again `times` times, with the same results."""

    entries: Sequence[Entry]  # those that it stands for
    length: int

    @property
    def times(self) -> int:
        return len(self.entries) // self.length


def story_of(run: Run, effects: ToolEffects) -> list[Entry]:
    """In order of time, except that a sub-agent's steps stay together, under what started them."""
    tree, steps = Tree(run.spans), run.steps
    if steps:
        placed = _nested([*steps, *_other_failures(run, tree)], run, tree)
    else:
        placed = ((span, tree.depth[span]) for span in tree.walk())
    heard = _heard(steps)
    made = Counter(step.caller for step in steps)
    has_agents = len({step.agent for step in steps}) > 1
    entries, agents = [], list[str | None]()
    calls: dict[tuple[str, str], Span] = {}
    for span, depth in placed:
        entry = Entry(span, depth, failed(span), effects.is_write(span), heard.get(span, ()))
        if span.step:
            if has_agents and agents[depth : depth + 1] != [span.agent]:
                entry.new_agent = span.agent or ("main" if agents[depth:] else None)
            agents[depth:] = [None] * (depth - len(agents)) + [span.agent]
        if span.kind == "tool" and span.input:
            first = calls.setdefault((span.title, span.input), span)
            entry.same_call_as = None if first is span else first
        if span.reply and not (entry.failed or span.provenance):
            is_silent = not message_text(span.reply).strip()
            entry.only_calls = is_silent and 0 < len(span.calls) <= made[span.pos]
        entries.append(entry)
    return entries


def folded(entries: Sequence[Entry]) -> list[Entry | Repeat]:
    """The entries, with a Repeat in place of those that do exactly what was just done."""
    numbers: dict[object, int] = {}
    keys = [numbers.setdefault(_content(entry), len(numbers)) for entry in entries]
    rows: list[Entry | Repeat] = []
    at = 0
    while at < len(entries):
        for length in range(1, _LONGEST_LOOP + 1):
            end = at + length
            while end < len(keys) and keys[end : end + length] == keys[at : at + length]:
                end += length
            if end - at > length * _FEWEST_REPEATS:
                rows += [*entries[at : at + length], Repeat(entries[at + length : end], length)]
                at = end
                break
        else:
            rows.append(entries[at])
            at += 1
    return rows


def page(
    rows: Sequence[Entry | Repeat], limit: int | None
) -> tuple[Sequence[Entry | Repeat], str | None]:
    """About `limit` rows, and the label of the step after them. A page begins with a step."""
    for at, row in enumerate(rows[limit:] if limit else (), limit or 0):
        if isinstance(row, Entry) and row.span.step:
            return rows[:at], row.span.step
    has_steps = any(isinstance(row, Entry) and row.span.step for row in rows)
    return rows if has_steps else rows[:limit], None


def _content(entry: Entry) -> object:
    span = entry.span
    reply = tuple((part.type, part.name, part.content) for part in span.reply or ())
    if span.gaps:  # what was not recorded is not known to be the same
        return entry
    return (
        (entry.depth, span.agent, span.kind, span.title, span.input, span.output, span.error),
        (reply, tuple(entry.heard), span.input_digest, span.output_digest, span.provenance),
        (span.model, span.response_model, span.fingerprint),
    )


def _other_failures(run: Run, tree: Tree) -> list[Span]:
    """Failed spans that are not steps, unless they only pass on an error that is shown already."""
    errors = {step.error for step in run.steps}
    passing_on: set[Span] = set()
    for span, parent in reversed(tree.downward):
        if span.error is not None:
            passing_on.add(parent)
    others = (span for span in run.spans if span.step is None and span not in passing_on)
    return [span for span in others if failed(span) and span.error not in errors]


def _nested(shown: Sequence[Span], run: Run, tree: Tree) -> Iterator[tuple[Span, int]]:
    """A call holds the steps below it. So does an agent that works for another, which has steps."""
    calls = {span for span in shown if span.step and span.kind != "llm"}
    agents = {span for span in run.spans if span.kind == "agent"} - set(shown)
    above = tree.nearest(calls | agents)
    working = agents & {above.get(span) for span in shown if span.step}
    above = tree.nearest(calls | working)
    sub_agents = {agent for agent in working if above.get(agent) in working}
    above = tree.nearest(calls | sub_agents)
    children: dict[Span | None, list[Span]] = {}
    for span in sorted([*shown, *sub_agents], key=lambda span: -span.pos):
        children.setdefault(above.get(span), []).append(span)
    pending = [(span, 0) for span in children.get(None, ())]
    while pending:
        span, depth = pending.pop()
        if span not in sub_agents:
            yield span, depth
        pending += [(child, depth + 1) for child in children.get(span, ())]


def _heard(steps: Sequence[Span]) -> dict[Span, list[Message]]:
    """A request may go on from an earlier one, or be built afresh from the same messages."""
    links: set[History] = set()
    requests: set[History | None] = set()
    texts: set[str] = set()
    turns: set[tuple[str, str]] = set()
    heard: dict[Span, list[Message]] = {}
    for step in steps:
        added = unseen_links(step.history, links)
        goes_on = bool(added) and added[0].previous in requests
        for link in added:
            role, text = link.message.role, link.message.text.strip()
            before = link.previous.message if link.previous else None
            is_answer = role == "user" and before is not None and before.role != "system"
            turn = before.text if before and is_answer else "", text
            is_new = text not in texts or (is_answer and (goes_on or turn not in turns))
            is_attachment = role == "user" and not text
            if (text and is_new and role != "tool") or (is_attachment and turn not in turns):
                heard.setdefault(step, []).append(link.message)
            texts.add(text)
            turns.add(turn)
        links.update(added)
        requests.update([step.history] if step.history else [])
        texts.add(message_text(step.reply or ()).strip())
    return heard
