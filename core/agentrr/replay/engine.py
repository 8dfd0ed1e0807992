"""Run an agent against a source of answers, and collect what it did as a new run."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from agentrr.assembly.run import assemble
from agentrr.errors import AgentrrError
from agentrr.model import Draft, Run, Span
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
        environment = {**os.environ, **self.values}
        for name, folder in self.path_prefixes.items():
            environment[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
        return environment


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
        seeds = [run.attributes.get(SEED_ATTRIBUTE)]
        seeds += [(step.params or {}).get("seed") for step in run.steps]
        return replace(self, clock_ns=clock_ns, seed=next((s for s in seeds if type(s) is int), 0))

    async def start(self, env: dict[str, str]) -> asyncio.subprocess.Process:
        out, err = self.stdout, self.stderr
        try:
            return await asyncio.create_subprocess_exec(
                *self.command, env=env, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as error:
            raise AgentrrError(f"cannot run {self.command[0]}: {error.strerror}") from None


@dataclass(frozen=True)
class AgentExecution:
    """What one run of the agent asked for and got."""

    events: list[AgentEvent]
    exit_status: ExitStatus
    guard: ToolGuard

    def as_run(self, parent: Run | None = None, fork_point: str | None = None) -> Run | None:
        """The steps as a run, each with its provenance. None if the agent asked for nothing."""
        if not self.events:
            return None
        spans = [msgspec.structs.replace(event.step) for event in self.events]
        draft = Draft(trace_id=secrets.token_hex(16), spans=spans, listed_in_order=True)
        draft.origin = "forked" if parent else "recorded"
        draft.parent_run, draft.fork_point = parent.hash.hex() if parent else None, fork_point
        run = assemble(draft)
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
    guard = ToolGuard(agent.tools, recorded)
    dispatcher = Dispatcher(source, guard, adapter, on_step)
    control = ControlEndpoint(dispatcher, recorded, agent.seed)

    async def serve(folder: Path) -> ExitStatus:
        with interruptions() as interrupted:
            async with aclosing(source), serving(control, agent.port) as port:
                url = f"http://{HOST}:{port}"
                paths = control.install(folder, port, agent.clock_ns)
                variables = AgentVariables(adapter.agent_variables(url, os.environ, mode), paths)
                on_ready(url, variables)
                if not agent.command:
                    return ExitStatus(None, await wait_for_stop(interrupted, agent.timeout))
                child = await agent.start(variables.applied())
                return await supervise(child, interrupted, agent.timeout)

    with tempfile.TemporaryDirectory(prefix="agentrr-replay-") as folder:
        exit_status = asyncio.run(serve(Path(folder)))
    dispatcher.close()
    return AgentExecution(dispatcher.events, exit_status, guard)
