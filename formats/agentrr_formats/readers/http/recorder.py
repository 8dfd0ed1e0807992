"""A real run of an agent, into a capture and from there into a bundle."""

import secrets
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.report import IngestReport
from agentrr.model.run import Json
from agentrr.replay.engine import Agent, AgentExecution, run_agent
from agentrr.replay.job import RANDOM_SEED
from agentrr.replay.matching.request_fields import PINNED
from agentrr.replay.network.upstream import Upstream
from agentrr.store.folder import Store, staging
from agentrr_formats.protocols.adapter import REPLAY_ADAPTER
from agentrr_formats.protocols.variables import Endpoints
from agentrr_formats.readers.http.capture import Capture, CaptureWriter


def record(
    agent: Agent, endpoints: Endpoints, pins: dict[str, Json], name: str, destination: Store | Path
) -> tuple[IngestReport, AgentExecution]:
    # A real run cannot be had again, so find out first whether it could be kept.
    if isinstance(destination, Path) and destination.exists():
        raise AgentrrError(f"{destination} exists already; a bundle is never overwritten")
    with staging(destination):
        pass
    # A fresh seed, never --seed: Python's `random` also mints the agent's trace ids.
    seed = secrets.randbits(48)
    agent = replace(agent, tools=replace(agent.tools, all_live=True), seed=seed)
    path = Path(tempfile.mkdtemp(prefix="agentrr-record-"), "capture.jsonl")
    try:
        with path.open("wb") as file:
            capture = CaptureWriter(file)
            source = Upstream(endpoints, pins)
            done = run_agent(agent, source, REPLAY_ADAPTER, on_step=capture.step, keeps_keys=True)
            facts: dict[str, Json] = {"exit_code": done.ending.exit_code}
            facts |= {RANDOM_SEED: seed} if done.guard.hook_loaded else {}
            facts |= {PINNED + key: value for key, value in pins.items()}
            capture.ending(done.start_ns, done.end_ns, done.ending.fault, facts)
        report = ingest([str(path)], [Capture()], destination, IngestOptions(name=name))
    except (AgentrrError, OSError) as error:
        if path.stat().st_size:
            raise AgentrrError(f"{error}\nThe capture is kept at {path}; ingest it.") from None
        shutil.rmtree(path.parent)
        raise
    shutil.rmtree(path.parent)
    return report, done
