"""`--cluster`. The workers' current folder is never the command's."""

import pickle
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from random import Random

import pytest

from agentrr.cluster.worker import requirements_for, run_task
from agentrr.errors import AgentrrError
from support.dask_cluster import agentrr_with_dask, result_of, running_cluster, start, wait_for
from support.driver import FIXTURES, write_lines
from support.signed_bundles import codes, deep_log, loan

RUN = FIXTURES / "run-a.jsonl"

# The first worker to open such a file runs the action.
ON_OPENING = """
import os, signal, sys, time

def hook(event, arguments):
    if event == "open" and {marker!r} in str(arguments[0]):
        try:
            os.mkdir("triggered")
        except FileExistsError:
            return
        {action}

sys.addaudithook(hook)
"""
DIE, STALL = "os.kill(os.getpid(), signal.SIGKILL)", "time.sleep(600)"


@pytest.fixture
def cluster(agentrr, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Large enough for several shards."""
    random = Random(7)
    runs = (loan(f"run-{at}", 500 + at % 300, random.randbytes(12_000).hex()) for at in range(2500))
    steps = [step for run in runs for step in run]
    return write_lines(tmp_path_factory.mktemp("logs") / "day.jsonl", [*steps, '{"run_id": "cut'])


@pytest.mark.heavy
@pytest.mark.parametrize("marker", ["/3.draft", "/messages/"], ids=["reading", "half a shard"])
def test_the_root_is_the_local_one_although_a_worker_is_killed(agentrr, cluster, day, marker):
    local = agentrr.json("ingest", day, "--workers", 1, "-o", "local")
    assert len(list(Path("local/spans").iterdir())) > 2
    workers = cluster.add_workers(2, ON_OPENING.format(marker=marker, action=DIE))
    remote = agentrr_with_dask("ingest", day, "--cluster", cluster.address, "--json")
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert remote.json | {"bundle": None} == local | {"bundle": None}
    assert (local["runs"], local["rejected"]) == (2500, 1)
    assert not list(Path(".agentrr").glob(".agentrr-partial-*"))
    agentrr("verify", "--root", local["root"])


@pytest.mark.heavy
def test_verify_finds_the_same_on_a_cluster_that_loses_a_worker(agentrr, cluster, day):
    bundle = Path(agentrr.json("ingest", day)["bundle"])
    agentrr("ingest", RUN, "-o", ".agentrr/small.zip")
    workers = cluster.add_workers(2, ON_OPENING.format(marker="/spans/", action=DIE))
    verify = partial(agentrr_with_dask, "verify", "--json", "--cluster", cluster.address)
    assert verify().json == agentrr.json("verify")
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    shard = next(bundle.glob("messages/*"))
    shard.write_bytes(shard.read_bytes()[1:])
    found = verify(code=1).json
    assert "checksum_mismatch" in codes(found) and found == agentrr.json("verify", code=1)


@pytest.mark.heavy
def test_a_cluster_that_does_not_fit_is_refused(cluster):
    def refusal(path=RUN, *words):
        return agentrr_with_dask("ingest", path, "--cluster", cluster.address, *words, code=2).err

    assert "has no worker" in refusal()
    cluster.add_workers()
    write_lines("junk.txt", ["not a trace"])
    assert "junk.txt" in refusal("junk.txt")
    if sys.platform == "linux":  # where this path leads each process to its own folder
        Path("a.jsonl").write_bytes(RUN.read_bytes())
        assert "does not see /proc/self/cwd/a.jsonl" in refusal("/proc/self/cwd/a.jsonl")
        (cluster.folder / "a.jsonl").write_bytes(RUN.read_bytes())
        assert "sees another file" in refusal("/proc/self/cwd/a.jsonl")
        assert "cannot write in" in refusal(RUN, "-o", "/proc/self/cwd/out")
    cluster.add_workers(preload="import agentrr\nagentrr.__version__ = '0.0.0'\n")
    assert "runs agentrr 0.0.0" in refusal()
    assert [path.name for path in Path(".agentrr").iterdir()] == [".gitignore"]


@pytest.mark.heavy
def test_workers_read_deep_json(cluster):
    cluster.add_workers(preload="import sys\nsys.setrecursionlimit(1000)\n")
    found = agentrr_with_dask("ingest", deep_log(), "--cluster", cluster.address, "--json").json
    assert (found["runs"], found["rejected"]) == (1, 0)


@pytest.mark.heavy
def test_a_worker_without_agentrr_is_named(cluster):
    cluster.add_workers(preload="import sys\nsys.modules['agentrr'] = None\n")
    refused = agentrr_with_dask("ingest", RUN, "--cluster", cluster.address, code=2)
    assert "worker tcp://127.0.0.1:" in refused.err and "lacks agentrr" in refused.err


@pytest.mark.heavy
@pytest.mark.parametrize("lost", ["scheduler", "worker"])
def test_a_cluster_that_goes_away_is_an_error_and_leaves_nothing(cluster, lost):
    [worker] = cluster.add_workers(preload=ON_OPENING.format(marker="/spans/", action=STALL))
    ingest = start("ingest", RUN, "--cluster", cluster.address)
    wait_for((cluster.folder / "triggered").exists)
    (worker if lost == "worker" else cluster.scheduler).kill()
    message = {"scheduler": "lost the scheduler", "worker": "has had no worker"}[lost]
    assert message in result_of(ingest, 2).err
    assert [path.name for path in Path(".agentrr").iterdir()] == [".gitignore"]


@pytest.mark.heavy
def test_a_scheduler_that_is_not_there(agentrr):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        refused = agentrr_with_dask("ingest", RUN, "--cluster", address, code=2)
    assert f"cannot reach a Dask scheduler at {address}" in refused.err


def test_cluster_says_what_it_needs(agentrr, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    agentrr("ingest", RUN)
    for words in (["ingest", RUN], ["verify"]):
        assert "'.[cluster]'" in agentrr(*words, "--cluster", "unused", code=2).err
        assert "scheduler's address" in agentrr(*words, "--cluster", "", code=2).err
        assert "--workers" in agentrr(*words, "--cluster", "unused", "--workers", 2, code=2).err
    assert "--dry-run" in agentrr("ingest", RUN, "--cluster", "unused", "--dry-run", code=2).err


def test_a_task_that_finished_is_not_run_again(tmp_path):
    required, task = (
        requirements_for(["agentrr"], [], tmp_path),
        pickle.dumps((tmp_path / "once").mkdir),
    )
    assert run_task(required, 1, task) == run_task(required, 1, task)
    with pytest.raises(FileExistsError):
        run_task(required, 2, task)


def test_a_worker_that_joins_late_is_checked_too():
    required = requirements_for(["agentrr"], [], None)
    required.code["agentrr"] = "of another commit"
    with pytest.raises(AgentrrError, match="another build"):
        run_task(required, 1, pickle.dumps(int))
