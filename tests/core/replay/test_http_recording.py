"""`record --http`, and replays in which the real tools run against what it kept."""

import json
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from support.agents import calling, program, running, tools_that_ran
from support.driver import COMMAND
from support.namespaces import WITHOUT_NAMESPACES, needs_namespaces

pytestmark = needs_namespaces

KEY, TOKEN, COOKIE = "f3a9c1d27be04455a1", "tk9Qm2xV7pLw0aZr", "s3ss10nv4lu3abcdef99"
AGENT = """
import sys

sys.excepthook = lambda kind, error, _: print(error, file=sys.stderr)

def send(path, body=None, **headers):
    request = urllib.request.Request("ORIGIN" + path, body, headers)
    with urllib.request.urlopen(request) as got:
        return json.load(got), got.headers

def get_order(order_id):
    ran("get_order")
    order, _ = send(f"/orders/{order_id}?appid=" + os.environ["SHOP_API_KEY"])
    return order | {"total": order["total"] / DIVISOR}

login, headers = send("/login", b"user=bot&password=hunter2")
assert [c.partition("=")[0] for c in headers.get_all("Set-Cookie")] == ["session", "theme"]
[call] = (first := ask(user()))["tool_calls"]
order = get_order(**json.loads(call["function"]["arguments"]))
result = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(order)}
reply = ask(user(), first, result)["content"]
mail = json.dumps({"to": "RECIPIENT", "text": reply}).encode()
send("/emails", mail, Authorization="Bearer " + login["access_token"])
print(reply)
"""


class Services(BaseHTTPRequestHandler):
    """The model and the shop."""

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.hits.append(f"{self.command} {self.path}")
        answers = {"/login": {"access_token": TOKEN}, "/emails": {"ok": True}}
        answer = answers.get(self.path, {"total": 6337, "link": f"/invoice?t={TOKEN}"})
        if self.path.endswith("/completions"):
            message = calling(("get_order", {"order_id": "A-1"}))
            if len(json.loads(sent)["messages"]) > 1:
                message = {"role": "assistant", "content": "Refunded."}
            answer = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Set-Cookie", f"session={COOKIE}; Path=/")
        self.send_header("Set-Cookie", "theme=dark")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Services)
    server.hits = []
    return server


def agent(origin, divisor=1, to="kim@example.com", source=AGENT):
    source = source.replace("ORIGIN", origin).replace("DIVISOR", str(divisor))
    return program(source.replace("RECIPIENT", to))


@pytest.fixture
def origin(agentrr, server, monkeypatch):
    """Where the run named `night` found its services. They stay up, and count their hits."""
    with running(server) as url:
        record = "record", "--http", "--name=night", f"--upstream={url}/v1"
        assert agentrr.json(*record, *agent(url))["http_exchanges"] == 3
        assert f"GET /orders/A-1?appid={KEY}" in server.hits
        server.hits.clear()
        Path("ran.txt").unlink()
        monkeypatch.setenv("SHOP_API_KEY", "none")
        yield url
    assert server.hits == []


def replay(agentrr, *words, code=0):
    return agentrr.json("replay", "night", "--offline", *words, code=code)


def test_the_real_tool_runs_on_the_recording_which_has_no_credential(agentrr, origin):
    result = replay(agentrr, *agent(origin))
    assert (result["identical"], result["http_exchanges"], result["live"]) == (True, 3, 0)
    assert result["ran"] == tools_that_ran() == ["get_order"]
    assert replay(agentrr, "--check", *agent(origin))["runs_for_real"] == ["tool:get_order"]

    agentrr("export", "night", "-o", "night.jsonl")
    agentrr("test", "add", "night", "--must-call=get_order", *agent(origin))
    kept = Path("night.jsonl").read_text() + Path("agentrr-tests/night/run.yaml").read_text()
    assert "kim@example.com" in kept and "appid" in kept
    assert [secret for secret in (KEY, TOKEN, COOKIE, "hunter2") if secret in kept] == []


def test_a_changed_request_is_a_miss_that_shows_the_field(agentrr, origin):
    changed = agent(origin, to="lee@example.com")
    result = replay(agentrr, *changed, code=1)
    [miss] = result["misses"]
    assert miss["changes"] == [{"path": "body.to", "a": "kim@example.com", "b": "lee@example.com"}]
    assert [entry["path"] for entry in result["blocked"]] == ["/emails"]
    assert replay(agentrr, "--ignore=body.to", *changed)["identical"]


@pytest.mark.heavy
def test_a_tool_can_still_be_mocked(agentrr, origin):
    result = replay(agentrr, "--tool=get_order", *agent(origin, divisor=100))
    assert (result["identical"], result["ran"], result["http_exchanges"]) == (True, [], 2)
    assert tools_that_ran() == []


@pytest.mark.heavy
def test_a_fork_shows_the_call_whose_request_is_new(agentrr, origin):
    """The agent goes on after the refusal, and still the live model hears nothing."""
    change = "--set", "llm#1.calls.get_order.order_id=A-2", f"--upstream={origin}/v1"
    call = 'order = get_order(**json.loads(call["function"]["arguments"]))'
    source = AGENT.replace(call, f"try: {call}\nexcept OSError: order = {{}}")
    fork = replay(agentrr, *change, *agent(origin, source=source), code=1)
    assert fork["attempted"] == [{"tool": "get_order", "arguments": {"order_id": "A-2"}}]
    assert fork["misses"][0]["changes"] == [
        {"path": "path", "a": "/orders/A-1", "b": "/orders/A-2"}
    ]


def test_a_case_is_decided_on_the_tools_own_result(agentrr, origin):
    expect = "--expect", "tool:get_order.output.total=63.37"
    agentrr("test", "add", "night", *expect, *agent(origin))
    assert "total is 6337.0, not 63.37" in agentrr("test", code=1).words
    agent(origin, divisor=100)
    [case] = agentrr.json("test")["cases"]
    assert (case["ran"], case["miss"]["step"]) == (["get_order"], "llm#2")

    mocked = agentrr("test", "--tool=get_order", code=1).words
    assert "not run get_order (answered by agentrr)" in mocked and "does not test" in mocked


@pytest.mark.heavy
def test_a_result_that_a_miss_shaped_decides_nothing(agentrr, origin):
    expect = "--expect", "tool:get_order.output.total=63.37"
    source = AGENT.replace("/orders/", "/v2/orders/")
    agentrr("test", "add", "night", *expect, "--offline", *agent(origin, source=source))
    stub = f"GET {origin.removeprefix('http://')}/v2/orders/A-1="
    assert f"--stub '{stub}JSON'" in agentrr("test", code=2).words
    agentrr("test", "--stub", stub + '{"total": 63.37}')


@pytest.mark.heavy
def test_a_redacted_case_can_expect_and_forbid_requests(agentrr, origin, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    expect = f"--must-call=POST {origin}/login", f"--must-not-call=POST {origin}/emails"
    agentrr("test", "add", "night", *expect, "--redact", "--offline", *agent(origin))
    assert "kim@" not in Path("agentrr-tests/night/run.yaml").read_text()
    [case] = agentrr.json("test", code=1)["cases"]
    assert (case["messages"], case["miss"]) == ([f"it called POST {origin}/emails"], None)


@pytest.mark.heavy
def test_without_a_namespace_no_real_tool_runs_unasked(origin):
    words = [*WITHOUT_NAMESPACES, *COMMAND, "replay", "night", "--offline"]
    refused = subprocess.run([*words, *agent(origin)], capture_output=True, text=True)
    assert (refused.returncode, tools_that_ran()) == (2, [])
    assert "--live-tools NAME: get_order" in " ".join(refused.stderr.split())
    subprocess.run([*words, "--live-tools=get_order", *agent(origin)], check=True)
    assert tools_that_ran() == ["get_order"]


@pytest.mark.heavy
def test_https_and_a_model_whose_address_is_in_the_code(agentrr, server):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path("authority.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    origin = f"https://localhost:{server.server_port}"
    command = agent(origin, source='os.environ["OPENAI_BASE_URL"] = "ORIGIN/v1"' + AGENT)
    trusting = {"SSL_CERT_FILE": "authority.pem", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    with running(server):
        made = agentrr.process("record", "--http", "--name=night", *command, env=trusting)
    assert "2 model calls, 1 tool call, 3 HTTP exchanges" in made.words and len(server.hits) == 5
    assert replay(agentrr, *command)["identical"]
