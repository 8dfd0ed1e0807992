"""Refund agents on seven stacks, written with no thought of agentrr, replay and touch nothing.

A mock on 127.0.0.1 plays the models and the shop, and logs each call that reaches it.
"""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from support.corpus import CORPUS
from support.environments import node_modules_of, python_with

pytestmark = pytest.mark.heavy

SERVICES = CORPUS / "services"
WRITTEN_ADDRESS = "127.0.0.1:18731"  # of the mock, in the services' settings
# The stacks whose pins agree, and which therefore share an environment.
TOGETHER = "langgraph-service", "langgraph-rag", "agents-sdk-handoff", "agents-sdk-cents", "litellm"
BROKEN = "ORD-20017 is broken, refund please"
TICKET = (
    *("one.py", "T-217", "maria.keller@example.com"),
    "The item in ORD-10217 is damaged. Can I get a refund?",
)


class Mock(NamedTuple):
    address: str
    log: Path

    def hits(self):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.strip() for line in lines]


@pytest.fixture
def mock(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [sys.executable, "-B", SERVICES / "common/mock.py", str(port), tmp_path / "mock"]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((host, port)) == 0:
                        break
                time.sleep(0.05)
            assert process.poll() is None
            yield Mock(f"{host}:{port}", tmp_path / "mock/hits.log")
        finally:
            process.terminate()


@pytest.fixture
def service(agentrr, mock, monkeypatch, tmp_path):
    """Enter a copy of a service, with its variables set. Returns the program that runs it."""

    def enter(name):
        for folder in ("common", name):
            shutil.copytree(SERVICES / folder, folder, copy_function=shutil.copyfile)
        for settings in (Path("common/env.sh"), *Path(name).glob("config.yaml")):
            settings.write_text(settings.read_text().replace(WRITTEN_ADDRESS, mock.address))
        sourced = subprocess.check_output(["bash", "-c", ". common/env.sh; env -0"], text=True)
        for line in filter(None, sourced.split("\0")):
            monkeypatch.setenv(*line.split("=", 1))
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")  # the stacks would compile on every start
        monkeypatch.setenv("DB", str(tmp_path / "state.db"))
        monkeypatch.chdir(name)
        if Path("package.json").exists():
            Path("node_modules").symlink_to(node_modules_of(SERVICES / name / "package.json"))
            return "node_modules/.bin/tsx"
        stacks = TOGETHER if name in TOGETHER else [name]
        return python_with(*(SERVICES / stack / "requirements.txt" for stack in stacks))

    return enter


def replay(agentrr, run, *words, code=0):
    return agentrr.json("replay", run, "--offline", "--freeze", "--timeout=200", *words, code=code)


def stored(agentrr, file, run):
    """Ingest the file. A number stands for its run at that place in time."""
    agentrr("ingest", file)
    if isinstance(run, str):
        return run
    return agentrr.json("query", "SELECT run_id FROM runs ORDER BY start_time")[run]["run_id"]


@pytest.mark.parametrize(
    ("name", "file", "run", "words", "calls", "answer"),
    [
        (
            "langgraph-rag",
            "rag.pb",
            "rag",
            ["rag.py", "What is the refund window?"],
            (1, 0),
            "What is your order number?",
        ),
        (
            "agents-sdk-handoff",
            "session.pb",
            "session:T-117",
            [
                "bot.py",
                "T-117",
                "tom.berg@example.com",
                "Something I bought is broken.",
                "It is ORD-20117.",
            ],
            (5, 2),
            "refunded 13739.00 EUR",
        ),
        (
            "agents-sdk-cents",
            "cents.pb",
            "cents",
            ["bot.py", f"{BROKEN}. tom.berg@example.com"],
            (3, 2),
            "refunded 6337.00 EUR",
        ),
        (
            "strands-bedrock",
            "declined.pb",
            "declined",
            ["agent.py", "ORD-20001 is broken, refund please"],
            (2, 1),
            "delivered 37 days ago",
        ),
        ("litellm", "ll.pb", 1, ["agent.py", BROKEN], (3, 2), "refunded 6337.00 EUR"),
    ],
    ids=["langgraph-rag", "handoff", "cents", "strands-bedrock", "litellm"],
)
def test_a_python_agent_replays_with_no_flag_for_its_tools(
    agentrr, service, mock, capfd, name, file, run, words, calls, answer
):
    command = "--", service(name), *words
    run = stored(agentrr, file, run)
    assert replay(agentrr, run, "--check", *command)["ok"]
    result = replay(agentrr, run, *command)
    assert (result["identical"], result["llm_calls"], result["tool_calls"]) == (True, *calls)
    assert (result["live"], result["blocked"], mock.hits()) == (0, [], [])
    assert answer in capfd.readouterr().err


def blocked(result):
    return [f"{entry['method']} {entry['path']}" for entry in result["blocked"]]


def test_the_service_reads_what_is_allowed_and_its_email_is_blocked(agentrr, service, mock, capfd):
    command = "--", service("langgraph-service"), *TICKET
    check = replay(agentrr, "bad.pb", "--check", *command)
    assert check["ok"] and {"load_customer", "notify"} <= set(check["runs_for_real"])
    result = replay(agentrr, "bad.pb", f"--allow=GET {mock.address}/shop/customers/*", *command)
    assert (result["identical"], result["llm_calls"], result["tool_calls"]) == (True, 3, 2)
    assert (result["live"], blocked(result)) == (1, ["POST /shop/emails"])
    assert mock.hits() == ["GET /shop/customers/maria.keller@example.com"]
    assert '"decision":"decline"' in capfd.readouterr().err


def test_the_service_needs_nothing_once_its_nodes_have_stand_ins(agentrr, service, mock):
    command = "--", service("langgraph-service"), *TICKET
    result = replay(agentrr, "bad.pb", "--tool=load_customer", "--tool=notify", *command)
    assert (result["identical"], result["live"], result["blocked"]) == (True, 0, [])
    assert mock.hits() == []


def test_the_changed_bedrock_agent_stops_at_its_first_call(agentrr, service, mock):
    command = service("strands-bedrock"), "agent_fixed.py", "ORD-20001 is broken, refund please"
    result = replay(agentrr, "declined.pb", "--", *command, code=1)
    miss = result["misses"][0]
    assert (miss["reason"], miss["step"], miss["changes"][0]["path"]) == (
        "differs",
        "llm#1",
        "system",
    )
    assert (result["served"], result["blocked"], mock.hits()) == (0, [], [])


def test_the_typescript_agent_replays_and_its_refund_is_blocked(agentrr, service, mock, capfd):
    command = "--", service("vercel-ai"), "agent.mts", BROKEN
    run = stored(agentrr, "tools.jsonl", 1)
    assert not replay(agentrr, run, "--check", *command, code=1)["ok"]
    assert replay(agentrr, run, "--check", "--fill-results", *command)["ok"]
    result = replay(agentrr, run, "--fill-results", *command)
    assert (result["identical"], result["llm_calls"], result["tool_calls"]) == (True, 3, 2)
    assert blocked(result) == ["GET /shop/orders/ORD-20017", "POST /shop/refunds"]
    assert mock.hits() == [] and "refunded 6337.00 EUR" in capfd.readouterr().err
