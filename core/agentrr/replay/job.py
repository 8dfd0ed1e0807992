"""One replay, from a run and a command to a verdict."""

from collections.abc import Callable

from agentrr.diff.ignores import Ignores
from agentrr.errors import AgentrrError
from agentrr.model import gaps
from agentrr.model.run import Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.check import refuse_unsafe
from agentrr.replay.engine import Agent, Variables, run_agent
from agentrr.replay.matching.recorded_calls import RecordedCalls, why_unservable
from agentrr.replay.matching.recording import Recording
from agentrr.replay.result import ReplayResult, judge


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
