"""Replay for a program: the agent's output is kept, and not printed."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from agentrr.diff.ignores import Ignores
from agentrr.model import Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.engine import Agent
from agentrr.replay.job import ReplayResult, replay
from agentrr.text.decoding import lossy_text


def replay_quietly(
    run: Run, agent: Agent, adapter: ProtocolAdapter, ignores: Ignores
) -> ReplayResult:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        agent = replace(agent, stdin=agent.stdin or b"", stdout=out.fileno(), stderr=err.fileno())
        work = partial(replay, run, agent, adapter, ignores)
        if _has_event_loop():  # as in a notebook; a replay needs one of its own
            with ThreadPoolExecutor(1) as thread:
                result = thread.submit(work).result()
        else:
            result = work()
        if result.execution.exit_status.stopped == "interrupted":
            raise KeyboardInterrupt
        out.seek(0)
        err.seek(0)
        return replace(result, stdout=lossy_text(out.read()), stderr=lossy_text(err.read()))


def _has_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
