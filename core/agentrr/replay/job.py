"""One replay, from a run and a command to a verdict."""

from collections.abc import Callable
from dataclasses import replace

from agentrr.diff.ignores import Ignores
from agentrr.errors import AgentrrError
from agentrr.model import gaps
from agentrr.model.run import Run
from agentrr.replay.check import refuse_unsafe
from agentrr.replay.engine import Agent, run_agent
from agentrr.replay.matching.recorded_calls import RecordedCalls, why_unservable
from agentrr.replay.matching.recording import Recording
from agentrr.replay.result import ReplayResult, judge
from agentrr.replay.server.exchange import ProtocolAdapter, Variables

RANDOM_SEED = "python.random_seed"  # the attribute of a recorded run


def replay(
    run: Run,
    agent: Agent,
    wiring: ProtocolAdapter,
    ignores: Ignores | None = None,
    on_ready: Callable[[str, Variables], None] = lambda url, variables: None,
) -> ReplayResult:
    script = RecordedCalls(run, agent.tools.functions)
    steps = [*script.model_calls, *script.tool_calls]
    if all(map(why_unservable, steps)):
        hint = f"\n{gaps.CAPTURE_HINT}" if steps else ""
        raise AgentrrError(f"{run.title} has no recorded answer to serve{hint}")
    refuse_unsafe(script, agent.tools, agent.command)
    recording = Recording(script, ignores)
    return judge(recording, run_agent(agent, recording, wiring, script, on_ready))


def frozen(agent: Agent, run: Run) -> Agent:
    """With the run's clock and seed. An export has no seed of Python's, so the model's is used."""
    times = [step.start_ns for step in run.steps] + [run.start_ns]
    clock_ns = next((moment for moment in times if moment is not None), None)
    if clock_ns is None:
        raise AgentrrError(f"--freeze: {run.title} has no recorded time to set the clock to")
    seeds = [run.attributes.get(RANDOM_SEED), *((s.params or {}).get("seed") for s in run.steps)]
    return replace(agent, clock_ns=clock_ns, seed=next((s for s in seeds if type(s) is int), 0))
