"""Run an agent against a source of answers, and collect what it did as a new run."""

import asyncio
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from agentrr.assembly.run import assemble
from agentrr.errors import AgentrrError
from agentrr.model.run import Draft, Run, Span
from agentrr.replay.adapter import ProtocolAdapter, RunMode
from agentrr.replay.agent_process import ExitStatus, interruptions, supervise, wait_for_stop
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.server.answers import LIVE, AnswerSource
from agentrr.replay.server.dispatcher import AgentEvent, Dispatcher
from agentrr.replay.server.http import HOST, serving
from agentrr.replay.tools.control import ControlEndpoint
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.policy import ToolPolicy

SEED_ATTRIBUTE = "python.random_seed"  # the attribute of a recorded run


@dataclass(frozen=True)
class AgentVariables:
    """Changes to the agent's environment."""

    values: dict[str, str]
    path_prefixes: dict[str, str]  # a folder to put at the front of each search path

    def applied(self) -> dict[str, str]:
        paths = {
            name: os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
            for name, folder in self.path_prefixes.items()
        }
        return {**os.environ, **self.values, **paths}


@dataclass(frozen=True)
class Agent:
    """How to run the agent. With no command, the server runs alone until it is interrupted."""

    command: Sequence[str] = ()
    tools: ToolPolicy = field(default_factory=ToolPolicy)
    timeout: float | None = None
    seed: int | None = None  # for Python's `random`
    clock_ns: int | None = None
    stdout: int | None = None  # file descriptors; by default, this process's
    stderr: int | None = None
    port: int = 0

    def frozen_at(self, run: Run) -> "Agent":
        """With the run's clock and seed. An export has no Python seed, so the model's is used."""
        times = [step.start_ns for step in run.steps] + [run.start_ns]
        clock_ns = next((moment for moment in times if moment is not None), None)
        if clock_ns is None:
            raise AgentrrError(f"--freeze: {run.title} has no recorded time to set the clock to")
        seeds = [
            run.attributes.get(SEED_ATTRIBUTE),
            *((s.params or {}).get("seed") for s in run.steps),
        ]
        return replace(self, clock_ns=clock_ns, seed=next((s for s in seeds if type(s) is int), 0))


@dataclass(frozen=True)
class AgentExecution:
    """What one run of the agent asked for and got."""

    events: list[AgentEvent]
    exit_status: ExitStatus
    guard: ToolGuard
    start_ns: int
    end_ns: int

    def as_run(self, parent: Run | None = None, fork_point: str | None = None) -> Run | None:
        """The steps as a run, each with its provenance. None if the agent asked for nothing."""
        if not self.events:
            return None
        run = assemble(
            Draft(
                trace_id=secrets.token_hex(16),
                spans=[msgspec.structs.replace(event.step) for event in self.events],
                origin="forked" if parent else "recorded",
                parent_run=parent.hash.hex() if parent else None,
                fork_point=fork_point,
                listed_in_order=True,
            )
        )
        for step in run.steps:
            if step.derived:  # no mock gave this result, so the real tool did
                step.provenance = LIVE
        return run


def run_agent(
    agent: Agent,
    source: AnswerSource,
    adapter: ProtocolAdapter,
    recorded: RecordedCalls | None = None,
    on_ready: Callable[[str, AgentVariables], None] = lambda url, variables: None,
    on_step: Callable[[Span], None] = lambda step: None,
    mode: RunMode = "offline",
) -> AgentExecution:
    """Start the server, run the agent to its end, and answer it from `source`."""
    dispatcher = Dispatcher(source, ToolGuard(agent.tools, recorded), adapter, on_step)
    control = ControlEndpoint(dispatcher, recorded, agent.seed)

    async def serve(folder: Path) -> ExitStatus:
        with interruptions() as interrupted:
            async with aclosing(source), serving(dispatcher, control, agent.port) as port:
                url = f"http://{HOST}:{port}"
                paths = control.install(folder, port, agent.clock_ns)
                variables = AgentVariables(adapter.agent_variables(url, os.environ, mode), paths)
                on_ready(url, variables)
                if not agent.command:
                    return ExitStatus(None, await wait_for_stop(interrupted, agent.timeout))
                streams = agent.stdout, agent.stderr
                return await supervise(
                    agent.command, variables.applied(), streams, interrupted, agent.timeout
                )

    start_ns = time.time_ns()
    with tempfile.TemporaryDirectory(prefix="agentrr-replay-") as folder:
        exit_status = asyncio.run(serve(Path(folder)))
    dispatcher.close()
    return AgentExecution(
        dispatcher.events, exit_status, dispatcher.guard, start_ns, time.time_ns()
    )
