"""Run an agent against a source, and collect what it did as a new run."""

import asyncio
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from agentrr.assembly.run import assemble
from agentrr.model.run import Draft, Run, Span
from agentrr.replay import agent_process
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.server.answers import LIVE, AnswerSource
from agentrr.replay.server.dispatcher import AgentEvent, Dispatcher
from agentrr.replay.server.exchange import ProtocolAdapter, Variables
from agentrr.replay.server.http import HOST, serving
from agentrr.replay.tools.control import Control
from agentrr.replay.tools.guard import Guard, Tools


@dataclass(frozen=True)
class Agent:
    """How to run it. With no command, the server runs alone until it is interrupted."""

    command: Sequence[str] = ()
    tools: Tools = field(default_factory=Tools)
    timeout: float | None = None
    seed: int | None = None  # for Python's `random`
    clock_ns: int | None = None
    environment: Mapping[str, str] | None = None  # by default, this process's
    stdout: int | None = None  # file descriptors; by default, this process's
    stderr: int | None = None
    port: int = 0


@dataclass(frozen=True)
class AgentExecution:
    """What one run of the agent asked for and got."""

    events: list[AgentEvent]
    ending: agent_process.Ending
    guard: Guard
    start_ns: int
    end_ns: int

    def as_run(self, parent: Run | None = None, fork_point: str | None = None) -> Run | None:
        """The steps as a run, each with its provenance. None if the agent asked for nothing."""
        if not self.events:
            return None
        run = assemble(
            Draft(
                trace_id=secrets.token_hex(16),
                spans=[replace(event.step) for event in self.events],
                origin="forked" if parent else "recorded",
                parent_run=parent.hash.hex() if parent else None,
                fork_point=fork_point,
                listed_in_order=True,
            )
        )
        for step in run.steps:
            if step.derived:  # no stand-in gave this result, so the agent's own code did
                step.provenance = LIVE
        return run


def run_agent(
    agent: Agent,
    source: AnswerSource,
    wiring: ProtocolAdapter,
    script: RecordedCalls | None = None,
    on_ready: Callable[[str, Variables], None] = lambda url, variables: None,
    on_step: Callable[[Span], None] = lambda step: None,
    keeps_keys: bool = False,
) -> AgentExecution:
    """`script` says which tools to expect. `keeps_keys` is for a source that may go live."""
    board = Dispatcher(source, Guard(agent.tools, script), wiring, on_step)
    present = os.environ if agent.environment is None else agent.environment

    async def attend(control: Control) -> agent_process.Ending:
        with agent_process.interruptions() as interrupted:
            try:
                async with serving(board, control, agent.port) as port:
                    url = f"http://{HOST}:{port}"
                    paths = control.install(port)
                    variables = Variables(wiring.variables(url, present, keeps_keys), paths)
                    on_ready(url, variables)
                    if not agent.command:
                        return agent_process.Ending(
                            None, await agent_process.wait(interrupted, agent.timeout)
                        )
                    environment = variables.applied(present, os.pathsep)
                    streams = agent.stdout, agent.stderr
                    return await agent_process.supervise(
                        agent.command, environment, streams, interrupted, agent.timeout
                    )
            finally:
                await source.close()

    start_ns = time.time_ns()
    with tempfile.TemporaryDirectory(prefix="agentrr-replay-") as folder:
        control = Control(board, Path(folder), script, agent.seed, agent.clock_ns)
        ending = asyncio.run(attend(control))
    board.close()
    return AgentExecution(board.events, ending, board.guard, start_ns, time.time_ns())
