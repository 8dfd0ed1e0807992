"""`record`, and the replay of what it wrote."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import zstandard
from blake3 import blake3

from agentrr.replay.server.exchange import Wire
from support.agents import (
    AGENT,
    EXAMPLE,
    calling,
    load,
    model_process,
    post,
    program,
    running,
    serve,
    tools_that_ran,
)

KEY = "key-0123456789abcdef"


@pytest.fixture(scope="module")
def model():
    with model_process(EXAMPLE / "model.py") as url:
        yield url


@pytest.fixture
def endpoint(agentrr, monkeypatch):
    """A server whose `answer(handler, body)` a test sets. The base URLs point at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.path, self.headers, body))
            server.answer(self, body)

        def send(self, body, status=200, **headers):
            self.send_response(status)
            for name, value in ({"Content_Type": "application/json"} | headers).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen = []
    with running(server) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/gateway/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{url}/other")
        yield server


def completion(message):
    return {"choices": [{"message": message, "finish_reason": "stop"}]}


def test_a_recording_is_a_normal_bundle_and_replays_byte_for_byte(agentrr, model):
    flags = ["--name", "paid", "--upstream", model, "--tools", "shop", "--seed", 7]
    report = agentrr.json("record", *flags, "--", *AGENT)
    assert (report["llm_calls"], report["tool_calls"], report["exit_code"]) == (3, 2, 0)
    agentrr("verify", report["bundle"])
    run = load("paid")
    first, refund = run.steps[0], run.steps[3]
    assert (run.origin, json.loads(run.outcome)["decision"]) == ("recorded", "refund")
    assert (first.params["seed"], first.response_model) == (7, "example-1-2026-01-15")
    assert first.attributes["input_blake3"] == blake3(Wire.of(first).request.encode()).hexdigest()
    assert refund.attributes["output_blake3"] == blake3(refund.output.encode()).hexdigest()
    assert (refund.derived, refund.input) == (False, '{"order_id":"A-17","amount":39.9}')

    assert agentrr.json("replay", "paid", "--tools", "shop", "--", *AGENT)["served"] == 5
    assert Path("ledger.txt").read_text() == "refund A-17 39.9\n"
    wires = [Wire.of(step) for step in run.steps if step.kind == "llm"]
    replies, _ = serve(run, lambda url: [post(url + w.path, w.request.encode())[1] for w in wires])
    assert replies == [wire.response.encode() for wire in wires]

    assert agentrr.json("ingest", report["bundle"])["first_runs"][0]["id"] == run.run_id


def test_python_values_exceptions_and_random_numbers_come_back(agentrr, endpoint, capfd):
    endpoint.answer = lambda it, _: it.send(completion(calling(("pair", {}), ("fail", {}))))
    agent = program("""
        import random

        class Busy(Exception):
            def __init__(self, status):
                super().__init__(f"status {status}")
                self.status = status

        def helper(): return 1
        def pair(): ran("pair"); return (helper(), {2: '{"a": 3}'})
        def fail(): ran("fail"); raise Busy(503)

        ask(user(f"lot {random.random()}"))
        try:
            print(pair(), end=" ")
            fail()
        except Busy as error:
            print(error.status, error)
    """)
    assert agentrr.json("record", "--name", "r", "--tools", "agent", *agent)["tool_calls"] == 2
    agentrr.json("replay", "r", "--tools", "agent", "--freeze", *agent)
    assert capfd.readouterr().err.splitlines() == ["""(1, {2: '{"a": 3}'}) 503 status 503"""] * 2
    assert tools_that_ran() == ["pair", "fail"]


def test_keys_go_upstream_and_are_never_stored(agentrr, endpoint, monkeypatch):
    def refuse(it, _):
        it.send({"error": {"message": f"bad key {KEY}"}}, 401, Set_Cookie="session=crumb")

    endpoint.answer = refuse
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    agent = program("""
        key = os.environ["OPENAI_API_KEY"]
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?key=" + key
        headers = {"Authorization": "Bearer " + key, "Cookie": "id=crumb"}
        urllib.request.urlopen(urllib.request.Request(url, b'{"messages": []}', headers))
    """)
    report = agentrr.json("record", "--name", "r", *agent, KEY, code=1)
    path, headers, _ = endpoint.seen[0]
    assert (path, headers["Authorization"]) == (
        f"/gateway/v1/chat/completions?key={KEY}",
        f"Bearer {KEY}",
    )
    (source,) = Path(report["bundle"], "sources").iterdir()
    stored = zstandard.ZstdDecompressor().stream_reader(source.read_bytes()).read().decode()
    assert KEY not in stored and "crumb" not in stored
    run = load("r")
    assert (run.steps[0].error, run.error) == ("401 bad key [removed]", "exit 1")


def test_pins_apply_only_where_the_api_has_them(agentrr, endpoint):
    endpoint.answer = lambda it, _: it.send({"content": [], "stop_reason": "end_turn"})
    agent = program("""
        body = b'{"messages": [], "temperature": 1}'
        urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
    """)
    done = agentrr("record", "--name", "r", "--seed", 7, "--temperature", 0, *agent)
    path, _, body = endpoint.seen[0]
    assert (path, body) == ("/other/v1/messages", {"messages": [], "temperature": 0})
    assert "--seed did not apply to 1 call" in done.err
    agentrr("replay", "r", *agent)


def test_a_stream_is_passed_on_as_it_comes_and_kept_if_the_agent_dies(agentrr, endpoint):
    finished = threading.Event()

    def stream(it, _):
        event = {"choices": [{"index": 0, "delta": {"content": "Half"}}]}
        it.send(f"data: {json.dumps(event)}\n\n".encode(), Content_Type="text/event-stream")
        finished.wait(30)

    endpoint.answer = stream
    agent = program("""
        body = json.dumps({"messages": [user()], "stream": True}).encode()
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).readline()
        os.kill(os.getpid(), 9)
    """)
    report = agentrr.json("record", "--name", "r", "--timeout", 20, *agent, code=1)
    finished.set()
    (step,) = load("r").steps
    assert (report["exit_code"], step.reply[0].content, step.gaps) == (137, "Half", ("cut_output",))


def test_a_request_that_was_never_answered_is_kept(agentrr, endpoint):
    finished = threading.Event()

    def kill_the_agent(_, body):
        os.kill(int(body["messages"][0]["content"]), 9)
        finished.wait(30)

    endpoint.answer = kill_the_agent
    agentrr("record", "--name", "r", *program("ask(user(str(os.getpid())))"), code=1)
    finished.set()
    (step,) = load("r").steps
    assert step.history.message.text.isdigit() and step.gaps == ("no_output",)


def test_embeddings_are_kept_and_served(agentrr, endpoint, capfd):
    vector = {"data": [{"embedding": [0.25]}]}
    endpoint.answer = lambda it, body: it.send(vector if "input" in body else completion("A"))
    agent = program("""
        url = os.environ["OPENAI_BASE_URL"] + "/embeddings"
        print(urllib.request.urlopen(url, b'{"input": "x"}').read().decode(), ask(user()))
    """)
    agentrr("record", "--name", "r", *agent)
    assert "1 model call, 0 tool calls, 1 other step" in agentrr("replay", "r", *agent).words
    assert capfd.readouterr().out.count("0.25") == 2 and len(endpoint.seen) == 2


def test_an_endpoint_that_is_down_is_recorded_as_an_error(agentrr):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        agentrr("record", "--name", "r", "--upstream", url, "--", *AGENT, code=1)
    assert load("r").steps[0].error.startswith("502 agentrr: no answer from 127.0.0.1")


def test_nothing_runs_if_the_bundle_could_not_be_written(agentrr, model):
    Path("taken").write_text("")
    agent = ["--name", "r", "--upstream", model, "--", *AGENT]
    assert "exists already" in agentrr("record", "-o", "taken", *agent, code=2).err
    assert not Path("ledger.txt").exists()


def test_an_agent_that_calls_no_model_is_reported(agentrr, model):
    done = agentrr("record", "--name", "r", "--upstream", model, "--", "true", code=2)
    assert "no request reached agentrr" in done.err


def test_a_call_that_the_agent_gave_up_on_times_out_again(agentrr, endpoint):
    released = threading.Event()

    def answer(handler, body):
        if body["messages"][0]["content"] == "slow":
            released.wait(30)
        else:
            handler.send(completion({"role": "assistant", "content": "quick"}))

    endpoint.answer = answer
    command = program("""
        body = json.dumps({"model": "m", "messages": [user("slow")]}).encode()
        try:
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, 0.5)
        except TimeoutError:
            print(ask(user())["content"])
    """)
    agentrr.process("record", "--name", "r", *command)
    released.set()
    done = agentrr.process("replay", "r", *command)
    assert done.out.startswith("quick") and "identical" in done.words
