"""The stored forks of a run, and what came of each."""

from dataclasses import dataclass

from agentrr.decision.actions import actions_of
from agentrr.decision.compare import DecisionDiff
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.decisions import compare_read_decisions
from agentrr.experiments.fork.plan import BORROWED, EDITED
from agentrr.model import Run, Span
from agentrr.replay.attempted import calls_asked_by
from agentrr.replay.server.answers import MISS_PREFIX
from agentrr.store.catalog import Catalog
from agentrr.store.entries import load


@dataclass(frozen=True)
class StoredFork:
    run: Run
    changed_steps: list[Span]
    writes: list[Span]
    stopped_at: Span | None  # the first step that nothing could answer
    attempted: list[Span]  # the tool calls that it would have made next
    decision: DecisionDiff | None  # against its parent's; None if it has none to compare


def forks_of(parent: Run, catalog: Catalog) -> list[Run]:
    """The latest first."""
    entries = {entry.run_id: entry for entry in catalog.equal("origin", "forked")}
    forks = [run for run in load(entries.values()) if run.parent_run == parent.hash.hex()]
    return sorted(forks, key=lambda run: -(run.start_ns or 0))


def describe_fork(parent: Run, fork: Run, options: CompareOptions) -> StoredFork:
    stopped_at = next((s for s in fork.steps if (s.error or "").startswith(MISS_PREFIX)), None)
    actions = actions_of(fork, ToolEffects.of(options.tools, parent, fork))
    is_ended = stopped_at is None and fork.outcome is not None
    try:
        decision = compare_read_decisions(parent, fork, options) if is_ended else None
    except AgentrrError:  # neither has the chosen field
        decision = None
    changed = [step for step in fork.steps if step.provenance in (EDITED, BORROWED)]
    writes = list(actions.writes) if actions else []
    if stopped_at is not None and stopped_at.kind == "tool":
        attempted = [stopped_at]
    else:  # its last reply may have been held back
        attempted = calls_asked_by(fork.steps[-1]) if fork.steps and not is_ended else []
    return StoredFork(fork, changed, writes, stopped_at, attempted, decision)
