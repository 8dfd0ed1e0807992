"""Run an agent for real, capture its exchanges, and ingest them as a bundle."""

import secrets
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.report import IngestReport
from agentrr.model import Json
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.capture import CaptureWriter
from agentrr.replay.engine import SEED_ATTRIBUTE, Agent, AgentExecution, run_agent
from agentrr.replay.matching.request_fields import PINNED_PREFIX
from agentrr.replay.network.exchange_recorder import Credentials, ExchangeRecorder
from agentrr.replay.network.exchanges import HTTP_RUN, is_exchange
from agentrr.replay.network.policy import NetworkPolicy
from agentrr.replay.network.upstream import Upstream
from agentrr.store.folder import StoreFolder, staging


@dataclass(frozen=True)
class RecordResult:
    report: IngestReport
    execution: AgentExecution
    unpinned: dict[str, int]  # by pinned parameter, the model calls whose API does not have it
    unwatched_tools: list[str]  # the model called them, and the hook found no function
    unkept_requests: list[str]  # passed on with their bodies not kept
    exchanges: int | None  # how many were kept, if the agent's HTTP was recorded


def record(
    agent: Agent,
    adapter: ProtocolAdapter,
    upstream: str | None,
    pins: dict[str, Json],
    name: str,
    destination: StoreFolder | Path,
    keeps_http: bool = False,
) -> RecordResult:
    source = Upstream(adapter, upstream, pins)
    # A real run cannot be had again, so find out first whether it could be kept.
    if isinstance(destination, Path) and destination.exists():
        raise AgentrrError(f"{destination} exists already; a bundle is never overwritten")
    with staging(destination):
        pass
    # A fresh seed, never --seed: Python's `random` also mints the agent's trace ids.
    seed = secrets.randbits(48)
    agent = replace(agent, tools=replace(agent.tools, all_live=True), seed=seed)
    credentials = Credentials(adapter.remove_credentials) if keeps_http else None
    recorder = ExchangeRecorder(credentials) if credentials else None
    if keeps_http:
        agent = replace(agent, network=NetworkPolicy(offline=True, allows_all=True))
    path = Path(tempfile.mkdtemp(prefix="agentrr-record-"), "capture.jsonl")
    try:
        with path.open("wb") as file:
            capture = CaptureWriter(file)
            execution = run_agent(
                agent,
                source,
                adapter,
                on_step=capture.write_step,
                mode="record",
                exchanges=recorder,
            )
            attributes: dict[str, Json] = {"exit_code": execution.exit_status.exit_code}
            attributes |= {SEED_ATTRIBUTE: seed} if execution.guard.hook_loaded else {}
            attributes |= {PINNED_PREFIX + key: value for key, value in pins.items()}
            attributes |= {HTTP_RUN: True} if keeps_http else {}
            capture.write_run(execution.exit_status.failure, attributes)
        if credentials is not None:  # a tool may have passed one on to the model
            path.write_bytes(credentials.without_known(path.read_bytes().decode()).encode())
        options = IngestOptions(name=name)
        report = ingest([str(path)], [adapter.capture_reader], destination, options)
    except (AgentrrError, OSError) as error:
        if path.stat().st_size:
            raise AgentrrError(f"{error}\nThe capture is kept at {path}; ingest it.") from None
        shutil.rmtree(path.parent)
        raise
    shutil.rmtree(path.parent)
    steps, guard = [event.step for event in execution.events], execution.guard
    calls = [step for step in steps if step.kind == "llm"]
    unpinned = {pin: sum(pin not in (step.params or {}) for step in calls) for pin in pins}
    requested = {call.name for step in calls for call in step.calls if call.name}
    unwatched = sorted(requested - guard.mocked) if guard.tools.targets else []
    others = [step for step in steps if step.kind == "other" and step.wire is None]
    kept = [step for step in others if is_exchange(step) and step.output is not None]
    unkept = {step.name for step in set(others).difference(kept)}
    unkept |= {str(sent) for sent in execution.traffic.allowed if sent.protocol != "http"}
    exchanges = len(kept) if keeps_http else None
    return RecordResult(report, execution, unpinned, unwatched, sorted(unkept), exchanges)
