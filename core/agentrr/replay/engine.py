"""Run an agent against a source of answers, and collect what it did as a new run."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

import msgspec

from agentrr.assembly.run import assemble
from agentrr.errors import AgentrrError
from agentrr.model import Draft, Run, Span
from agentrr.replay.adapter import ProtocolAdapter, Redirection, RunMode
from agentrr.replay.agent_process import (
    ExitStatus,
    Streams,
    interruptions,
    supervise,
    wait_for_stop,
)
from agentrr.replay.attempted import attempted_calls, was_running
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.certificates import Authority
from agentrr.replay.network.connections import accepting
from agentrr.replay.network.exchange_recorder import ExchangeRecorder
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.network.gateway import Gateway
from agentrr.replay.network.isolation import OpenNetwork, isolate
from agentrr.replay.network.launcher import HOST
from agentrr.replay.network.policy import NetworkPolicy
from agentrr.replay.network.recorded_exchanges import RecordedExchanges
from agentrr.replay.network.traffic import Traffic
from agentrr.replay.server.answers import LIVE, STUBBED, AnswerSource
from agentrr.replay.server.dispatcher import AgentEvent, Dispatcher
from agentrr.replay.server.http import HttpServer
from agentrr.replay.tools.control import ControlEndpoint
from agentrr.replay.tools.discovery import with_found_tools
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.policy import ToolPolicy

SEED_ATTRIBUTE = "python.random_seed"  # the attribute of a recorded run
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")


@dataclass(frozen=True)
class AgentVariables:
    """Changes to the agent's environment."""

    values: dict[str, str | None]  # None removes one
    path_prefixes: dict[str, str]  # a folder to put at the front of each search path

    def applied(self) -> dict[str, str]:
        merged = {**os.environ, **self.values}
        environment = {name: value for name, value in merged.items() if value is not None}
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
    network: NetworkPolicy = field(default_factory=NetworkPolicy)
    stdin: bytes | None = None  # by default, it reads this process's

    def with_tools_of(self, runs: Sequence[Run]) -> "Agent":
        """With the tools of these runs that can be found without a flag."""
        tools = with_found_tools(self.tools, runs, self.command, self.network.offline)
        return replace(self, tools=tools)

    def frozen_at(self, run: Run) -> "Agent":
        """With the run's clock and seed. An export has no Python seed, so the model's is used."""
        times = [step.start_ns for step in run.steps] + [run.start_ns]
        clock_ns = next((moment for moment in times if moment is not None), None)
        if clock_ns is None:
            raise AgentrrError(f"--freeze: {run.title} has no recorded time to set the clock to")
        seeds = [run.attributes.get(SEED_ATTRIBUTE)]
        seeds += [(step.params or {}).get("seed") for step in run.steps]
        return replace(self, clock_ns=clock_ns, seed=next((s for s in seeds if type(s) is int), 0))


@dataclass(frozen=True)
class AgentExecution:
    """What one run of the agent asked for and got."""

    events: list[AgentEvent]
    exit_status: ExitStatus
    guard: ToolGuard
    traffic: Traffic
    filled: list[str]  # the tool of each call whose result was put into a request

    @property
    def attempted(self) -> list[Span]:
        """The tool calls at which the agent was stopped, because nothing could answer them."""
        return attempted_calls(self.events)

    @property
    def stubbed(self) -> list[Span]:
        steps = (event.step for event in self.events)
        return [step for step in steps if step.provenance == STUBBED and not is_exchange(step)]

    def as_attempted(self) -> Run | None:
        """The steps up to the first miss, then the attempted calls as if they had been made.

        This is for reading a decision, and is never stored. None if no call was attempted.
        """
        if not (attempted := self.attempted):
            return None
        before = list(takewhile(lambda event: event.miss is None, self.events))
        stop = self.events[len(before)].step
        done = (
            e.step
            for e in before
            if e.recorded_step or not (is_exchange(stop) and was_running(e.step, stop))
        )
        spans = [*map(msgspec.structs.replace, done), *attempted]
        for call in attempted:
            call.output = ""
        run = assemble(Draft(trace_id=secrets.token_hex(16), spans=spans, listed_in_order=True))
        run.outcome = None
        return run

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
    mode: RunMode = "replay",
    exchanges: ExchangeRecorder | RecordedExchanges | None = None,
) -> AgentExecution:
    """Start the server, run the agent to its end, and answer it from `source`."""
    guard = ToolGuard(agent.tools, recorded)
    dispatcher = Dispatcher(source, guard, adapter, on_step)
    control = ControlEndpoint(dispatcher, recorded, agent.seed)
    network, traffic = agent.network, Traffic()
    gateway = Gateway(network, traffic, adapter.is_export, exchanges, dispatcher.log)
    calls = recorded.model_calls if recorded else []
    providers = frozenset(step.provider for step in calls if step.provider)
    if agent.command and not (network.offline or network.any_provider):
        _refuse_unredirected(calls, adapter)

    async def serve(folder: Path, stack: AsyncExitStack) -> ExitStatus:
        interrupted = stack.enter_context(interruptions())
        streams = Streams(_input_file(agent.stdin, stack), agent.stdout, agent.stderr)
        # Made while the namespace is, since the agent waits for both.
        making = asyncio.create_task(asyncio.to_thread(Authority)) if network.offline else None
        isolation = (
            await isolate(agent.command, agent.port, streams, folder, traffic, stack)
            if network.offline
            else OpenNetwork(agent.port, streams, stack)
        )
        if agent.tools.fill_results and traffic.isolation != "namespace":
            raise AgentrrError(
                "--fill-results lets the real tools run, so it needs a network namespace, "
                f"and this machine gives none ({traffic.why_weaker})"
            )
        if agent.tools.unmocked and traffic.isolation != "namespace":
            raise AgentrrError(
                "the run was recorded with --http, so its real tools would run, which needs a "
                f"network namespace, and this machine gives none ({traffic.why_weaker}).\n"
                "Mock a tool with --tool NAME, or let it run all the same with --live-tools NAME: "
                f"{', '.join(sorted(agent.tools.unmocked))}"
            )
        authority = await making if making else None
        server = HttpServer(control, gateway)
        for part in (aclosing(source), aclosing(gateway), aclosing(server)):
            await stack.enter_async_context(part)
        listener = isolation.listener
        await stack.enter_async_context(
            accepting(listener, isolation.destination_of, authority, server)
        )
        port = listener.getsockname()[1]
        url, is_sealed = f"http://{HOST}:{port}", traffic.isolation == "namespace"
        is_live = bool(network.allowances or agent.tools.live or agent.tools.others_live)
        redirection = Redirection(url, os.environ, mode, providers, is_sealed, is_live)
        values = adapter.agent_variables(redirection)
        if authority is not None:
            # A proxy would hide where each request is going. Allowed ones go through it from here.
            values |= {name: None for name in os.environ if name.lower() in _PROXY_VARIABLES}
            values |= {"NO_PROXY": "*", "no_proxy": "*", **authority.trust_variables(folder)}
        variables = AgentVariables(values, control.install(folder, port, agent.clock_ns))
        on_ready(url, variables)
        if not agent.command:
            return ExitStatus(None, await wait_for_stop(interrupted, agent.timeout))
        try:
            child = await isolation.start(agent.command, variables.applied())
        except OSError as error:
            raise AgentrrError(f"cannot run {agent.command[0]}: {error.strerror}") from None
        return await supervise(child, interrupted, agent.timeout)

    async def serve_and_close(folder: Path) -> ExitStatus:
        async with AsyncExitStack() as stack:
            return await serve(folder, stack)

    with tempfile.TemporaryDirectory(prefix="agentrr-replay-") as folder:
        exit_status = asyncio.run(serve_and_close(Path(folder)))
    dispatcher.close()
    traffic.isolation = traffic.isolation or "none"
    return AgentExecution(dispatcher.events, exit_status, guard, traffic, list(dispatcher.filled))


def _input_file(data: bytes | None, stack: AsyncExitStack) -> int | None:
    if data is None:
        return None
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


def _refuse_unredirected(calls: Sequence[Span], adapter: ProtocolAdapter) -> None:
    for step in calls:
        if step.provider and not step.wire and not adapter.can_redirect(step.provider, os.environ):
            raise AgentrrError(
                f"{step.label} called {step.provider}, whose client agentrr cannot redirect with "
                "variables. It would call the live model, so the agent was not started.\n"
                "Use --offline; or --online if the agent takes its base URL from OPENAI_BASE_URL"
            )
