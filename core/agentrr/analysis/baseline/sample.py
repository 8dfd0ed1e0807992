"""Choose and load the runs of the same agent. SQL narrows the store, so the cost is bounded.

They share half their tools or half their prompt's words with this run, and name no other agent. The
sample is the 60 nearest in time and others from the whole store, up to 340 runs or 3,000 steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.analysis.baseline.cases import system_prompts
from agentrr.analysis.calls import is_one_of
from agentrr.assembly.session import join_session
from agentrr.bundle.escape import escape
from agentrr.diff import weights
from agentrr.diff.requests import tools_by_name
from agentrr.model import Run, is_global_id
from agentrr.query.database import Database
from agentrr.query.views import literal
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import load
from agentrr.text.words import word_list

# The nearest in time share any change with the run, and those from all times may predate it.
_NEAREST, _MOST_RUNS = 60, 340
_MOST_STEPS, _FEWEST_RUNS = 3_000, 30  # so that long runs make a smaller sample
_SHARDS_READ = 4  # a shard is a random part of its bundle, so a few stand for all


@dataclass(frozen=True)
class Sample:
    runs: list[Run]
    is_everything: bool  # the store has no further run of this agent
    is_one_agent: bool  # `same_agent_condition` was not seen to let in another agent's run


def sql_text(text: str) -> str:
    """SQL for a text as a bundle stores it."""
    return literal(escape(text).replace("\0", ""))


def is_session(run: Run) -> bool:
    return run.run_id == f"session:{run.session_id}"


def load_like(run: Run, catalog: Catalog, run_ids: Sequence[str]) -> list[Run]:
    """Stored runs. If `run` is a whole session, the whole sessions that they are part of."""
    entries = stored_entries(catalog, run_ids)
    if not is_session(run):
        return load(entries)
    sessions = [escape(entry.session_id) for entry in entries if entry.session_id]
    turns = catalog.where(pc.is_in(catalog.entries["session_id"], pa.array(sessions, pa.string())))
    wanted = [entry for entry in catalog.current([*entries, *turns]) if entry.origin != "forked"]
    by_session: dict[str, list[Run]] = {}
    for turn in sorted(load(wanted), key=lambda turn: (turn.start_ns or 0, turn.run_id)):
        by_session.setdefault(turn.session_id or turn.run_id, []).append(turn)
    return [join_session(runs) if runs[1:] else runs[0] for runs in by_session.values()]


def same_agent_condition(run: Run) -> str:
    """Over the `runs` view: it called one of this run's tools, or none at all."""
    names = sorted(_offered(run) | _called(run))
    calls = f"SELECT run_id FROM steps WHERE kind <> 'llm' AND {is_one_of('name', names)}"
    return f"(tool_calls = 0 OR run_id IN ({calls}))" if names else "true"


def sample_runs(database: Database, catalog: Catalog, run: Run) -> Sample:
    """Other runs of the run's agent: no fork, no other export of it, and none of its session."""
    _keep_cheap(database, catalog)
    own = [f"run_id = {sql_text(run.run_id)}"]
    if run.session_id:
        own.append(f"session_id IS NOT DISTINCT FROM {sql_text(run.session_id)}")
    if is_global_id(run.trace_id):
        own.append(f"trace_id = {sql_text(run.trace_id)}")
    ranked = database.rows(
        f"""SELECT run_id, steps FROM (
            SELECT run_id, llm_calls + tool_calls AS steps,
                row_number() OVER (
                    ORDER BY abs(start_ns::HUGEINT - {run.start_ns or 0}), run_id) AS by_time,
                row_number() OVER (ORDER BY run_id NOT IN (FROM work.cheap), run_id) AS by_chance
            FROM runs
            WHERE origin <> 'forked' AND NOT ({" OR ".join(own)}) AND {same_agent_condition(run)})
        ORDER BY least(by_time * {_MOST_RUNS / _NEAREST}, by_chance), run_id LIMIT {_MOST_RUNS}"""
    )
    chosen: list[str] = []
    steps = 0
    for run_id, size in ranked:
        steps += size
        if steps <= _MOST_STEPS or len(chosen) < _FEWEST_RUNS:
            chosen.append(run_id)
    loaded = load_like(run, catalog, chosen)
    runs = [other for other in loaded if _is_same_agent(run, other)]
    return Sample(runs, len(chosen) == len(ranked) < _MOST_RUNS, len(runs) == len(loaded))


def _keep_cheap(database: Database, catalog: Catalog) -> None:
    """Run ids are hashes and shards are sorted by them, so a shard's first runs load together."""
    first = [f"{n}/{s}" for n, b in catalog.bundles.items() for s in b.shards[:_SHARDS_READ]]
    places = pc.binary_join_element_wise(catalog.entries["bundle"], catalog.entries["shard"], "/")
    cheap = catalog.entries.filter(pc.is_in(places, pa.array(first, pa.string())))
    database.keep_table("cheap", cheap.select(["run_id"]))


def _is_same_agent(a: Run, b: Run) -> bool:
    """One of its prompt and its tools may have changed, but not both beyond recognition."""
    agents = [{span.agent for span in run.steps if span.agent} for run in (a, b)]
    if all(agents) and agents[0].isdisjoint(agents[1]):
        return False
    tools = _overlap(_offered(a), _offered(b))
    if tools is None:
        tools = _overlap(_called(a), _called(b))
    if tools is not None and tools >= weights.SAME_AGENT_SHARE:
        return True
    words = [set(word_list(next(iter(system_prompts(run).values()), ""))) for run in (a, b)]
    prompt = _overlap(*words)
    if prompt is not None:
        return prompt >= weights.SAME_AGENT_SHARE
    if tools is not None or any(words):
        return tools is None and all(agents)
    # With no prompt, and no tools in one of them, there is only the model to go by.
    return _overlap(*({step.model for step in run.steps if step.model} for run in (a, b))) != 0


def _overlap(a: set[str], b: set[str]) -> float | None:
    """The share of the smaller set that is in the other. None if either is empty."""
    return len(a & b) / min(len(a), len(b)) if a and b else None


def _offered(run: Run) -> set[str]:
    return {
        name for tools in {s.tools for s in run.steps if s.tools} for name in tools_by_name(tools)
    }


def _called(run: Run) -> set[str]:
    return {step.title for step in run.steps if step.kind != "llm"}
