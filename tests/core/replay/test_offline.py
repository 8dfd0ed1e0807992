"""--offline. The only servers are this file's own, on 127.0.0.1; all names end in `.test`."""

import json
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from agentrr.errors import AgentrrError
from agentrr.replay.network.policy import Destination, NetworkPolicy, parse_allowances
from support.agents import llm, program, running
from support.driver import COMMAND, Result, needs_programs, write_lines
from support.namespaces import AS_NOBODY, WITHOUT_NAMESPACES, needs_namespaces

pytestmark = needs_namespaces

FETCH = """
def fetch(url, body=None):
    try:
        with urllib.request.urlopen(url, body, timeout=20) as got:
            return got.read().decode()
    except urllib.error.HTTPError as error:
        return error.code

QUESTION = json.dumps({"model": "m", "messages": [user()]}).encode()
"""


class Shop(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.hits.append(f"{self.command} {self.path}")
        message = {"role": "assistant", "content": "live"}
        is_model = self.path.endswith("completions")
        body = json.dumps({"choices": [{"message": message}]}).encode() if is_model else b"gold"
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def shop(agentrr):
    """Production, as far as these tests go. Also writes a run that has one model call."""
    write_lines("run.jsonl", [llm("go", "recorded")])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Shop)
    server.hits, server.connections = [], []
    server.verify_request = lambda _, client: server.connections.append(client) or True
    with running(server) as server.url:
        yield server


def agent(source):
    return program(FETCH + "\n".join(line.removeprefix(" " * 8) for line in source.splitlines()))


def replay(agentrr, *words, code=0):
    return agentrr.json("replay", "run.jsonl", "--offline", *words, code=code)


def in_process(prefix, *words, code=0):
    done = subprocess.run([*prefix, *COMMAND, *map(str, words)], capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr).expect(code)


def attempts(found, key="blocked"):
    return [(a["protocol"], a["host"], a["port"], a["method"], a["path"]) for a in found[key]]


@pytest.mark.heavy
@needs_programs("curl", "node")
@pytest.mark.parametrize("prefix", [[], AS_NOBODY], ids=["as started", "unprivileged"])
def test_no_program_reaches_the_hosts_loopback(shop, prefix):
    port = shop.server_port
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("127.0.0.1", 0))
    datagrams.setblocking(False)
    udp = datagrams.getsockname()
    command = agent(f"""
        import contextlib, socket, subprocess, sys
        ask(user())
        clean = {{"PATH": os.environ["PATH"]}}
        for words in (
            ["curl", "-s", "{shop.url}/curl"],
            ["node", "-e", "fetch('{shop.url}/node', {{method: 'POST'}})"],
            [sys.executable, "-Ic", "import urllib.request as u; u.urlopen('{shop.url}/python')"],
        ):
            subprocess.run(words, env=clean, capture_output=True)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", {port})) as raw:
            raw.sendall(b"hello\\n")
            raw.recv(1)
        with contextlib.suppress(OSError):
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", {udp})
        connected = socket.socket(type=socket.SOCK_DGRAM)
        connected.connect({udp})
        connected.send(b"x")
        open("uid.txt", "w").write(str(os.getuid()))
    """)
    with datagrams:
        found = in_process(prefix, "replay", "run.jsonl", "--offline", "--json", *command).json
        assert shop.connections == []
        with pytest.raises(BlockingIOError):
            datagrams.recv(1)
        assert (found["isolation"], found["identical"], found["live"]) == ("namespace", True, 0)
        assert attempts(found) == [
            ("http", "127.0.0.1", port, "GET", "/curl"),
            ("http", "127.0.0.1", port, "POST", "/node"),
            ("http", "127.0.0.1", port, "GET", "/python"),
            ("tcp", "127.0.0.1", port, None, None),
            ("udp", *udp, None, None),
        ]
        assert found["blocked"][-1]["count"] == 2
        assert not prefix or Path("uid.txt").read_text() != "0"

        # The same agent does reach both, once nothing stops it.
        in_process(prefix, "replay", "run.jsonl", *command)
        assert shop.hits == ["GET /curl", "POST /node", "GET /python"]
        assert datagrams.recv(1) == b"x"


@pytest.mark.heavy
@needs_programs("curl", "node")
def test_model_calls_are_served_wherever_they_are_addressed(agentrr, shop):
    urls = [
        "https://api.model.test/v1",
        "https://gateway.test:8443/llm/v1",
        "http://gateway.test:4000",
        "https://127.9.9.9:9443/v1",
        f"{shop.url}/v1",
    ]
    write_lines("run.jsonl", [llm("go", "recorded")] * (len(urls) + 2))
    command = agent(f"""
        import subprocess
        for url in {urls}:
            assert "recorded" in fetch(url + "/chat/completions", QUESTION)
        url = "{urls[1]}/chat/completions"
        script = "fetch(process.argv[1], {{method: 'POST', body: process.argv[2]}})"
        for words in (["curl", "-sS", url, "-d"], ["node", "-e", script, url]):
            subprocess.run([*words, QUESTION], check=True)
    """)
    found = replay(agentrr, "--allow", f"127.0.0.1:{shop.server_port}", *command)
    assert (found["served"], found["blocked"], found["live"]) == (len(urls) + 2, [], 0)
    assert shop.connections == []


def test_other_requests_are_listed_and_traces_are_swallowed(agentrr, shop):
    command = agent("""
        import smtplib, socket, ssl
        ask(user())
        assert fetch("https://otel.test:4318/v1/traces", b"{}") == "{}"
        assert fetch("https://mail.test/send?key=SECRET", b"{}") == 403
        assert fetch("https://sms.test/v1/messages", b"to=1") == 403
        for connect in (
            lambda: smtplib.SMTP("smtp.test", 587, "me.test"),
            lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
                socket.create_connection(("pinned.test", 443)), server_hostname="pinned.test"
            ),
        ):
            try:
                connect()
            except OSError:
                continue
            raise SystemExit("connected")
    """)
    assert attempts(replay(agentrr, *command)) == [
        ("http", "mail.test", 443, "POST", "/send"),
        ("http", "sms.test", 443, "POST", "/v1/messages"),
        ("tcp", "smtp.test", 587, None, None),
        ("certificate", "pinned.test", 443, None, None),
    ]
    words = agentrr("replay", "run.jsonl", "--offline", *command).words
    assert "was identical; 4 other requests were blocked." in words and "SECRET" not in words
    assert "Live 0 Blocked POST mail.test/send" in words and "Isolation network namespace" in words


@pytest.mark.heavy
@pytest.mark.parametrize("prefix", [[], WITHOUT_NAMESPACES], ids=["namespace", "python"])
def test_an_allowance_lets_only_that_through_and_counts_as_live(shop, prefix):
    class Greeter(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"hello " + self.rfile.read())

    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as database:
        threading.Thread(target=database.handle_request, daemon=True).start()
        port = database.server_address[1]
        command = agent(f"""
        import socket
        assert "recorded" in fetch("https://api.model.test/v1/chat/completions", QUESTION)
        assert fetch("{shop.url}/customers/7?full=%2F") == "gold"
        assert fetch("{shop.url}/customers/7", b"delete") == 403
        assert fetch("{shop.url}/customers/%2e%2e/refund") == 403
        with socket.create_connection(("localhost", {port})) as database:
            database.sendall(b"db")
            database.shutdown(socket.SHUT_WR)
            assert database.makefile().read() == "hello db"
        """)
        rules = f"--allow=GET localhost:{shop.server_port}/customers/*", f"--allow=127.0.0.1:{port}"
        found = in_process(prefix, "replay", "run.jsonl", "--offline", "--json", *rules, *command)
    found = found.json
    assert shop.hits == ["GET /customers/7?full=%2F"]
    assert found["isolation"] == ("python" if prefix else "namespace")
    assert (found["live"], len(found["blocked"])) == (2, 2)
    assert [a["protocol"] for a in found["allowed"]] == ["http", "tcp"]


@pytest.mark.parametrize(
    ("rule", "host", "port", "method", "path", "is_allowed"),
    [
        ("GET shop.test/a/*", "shop.test", 443, "GET", "/a/1/2", True),
        ("GET shop.test/a/*", "shop.test", 8080, "GET", "/a/1", False),
        ("GET shop.test/a/*", "shop.test", 443, None, None, False),
        ("GET shop.test/a/*", "shop.test", 443, "GET", "/a/..;/b", False),
        ("get https://*.Shop.test", "eu.shop.test", 443, "GET", "/", True),
        ("get https://*.Shop.test", "eu.shop.test", 80, "GET", "/", False),
        ("shop.test:5432", "shop.test", 5432, None, None, True),
        ("shop.test:5432", "shop.test.other.test", 5432, None, None, False),
    ],
)
def test_what_an_allowance_covers(rule, host, port, method, path, is_allowed):
    policy = NetworkPolicy(True, parse_allowances([rule]))
    assert policy.allows(Destination(host, port), method, path) is is_allowed


@pytest.mark.parametrize("rule", ["shop.test", "GET", "shop.test:99999", "GET shop.test/a?b=1", ""])
def test_a_bad_allowance_is_refused(rule):
    with pytest.raises(AgentrrError, match="write it as"):
        parse_allowances([rule])


@pytest.mark.heavy
@pytest.mark.parametrize("prefix", [[], WITHOUT_NAMESPACES], ids=["namespace", "python"])
def test_the_agents_own_server_works_and_a_unix_socket_is_named(shop, prefix):
    command = agent("""
        import socket
        ask(user())
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).sendall(b"own")
        assert server.accept()[0].recv(3) == b"own"
        socket.socket(socket.AF_UNIX).connect("db.sock")
    """)
    with socket.create_server("db.sock", family=socket.AF_UNIX):
        words = in_process(prefix, "replay", "run.jsonl", "--offline", *command).words
    assert "Blocked" not in words
    assert "Live 0 that agentrr saw" in words and "Unwatched Unix socket db.sock" in words


@pytest.mark.heavy
def test_without_namespaces_python_is_held_and_other_commands_are_not_started(shop):
    Path("sitecustomize.py").write_text("import builtins; builtins.CUSTOMIZED = True")
    command = agent(f"""
        import asyncio, contextlib, socket, subprocess, sys
        ask(user())
        assert CUSTOMIZED and fetch("{shop.url}/refunds", b"") == 403
        asyncio.run(asyncio.open_connection("queue.test", 5672))
        with contextlib.suppress(OSError):
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", {shop.server_port}))
        script = "import urllib.request as u; u.urlopen('{shop.url}')"
        subprocess.run([sys.executable, "-c", script], capture_output=True)
        subprocess.run(["true"])
    """)
    prefix = [*WITHOUT_NAMESPACES, "env", "PYTHONPATH=."]
    found = in_process(prefix, "replay", "run.jsonl", "--offline", "--json", *command).json
    assert (found["isolation"], found["unisolated"]) == ("python", ["program true"])
    assert {(a["protocol"], a["host"], a["path"]) for a in found["blocked"]} == {
        ("http", "127.0.0.1", "/refunds"),
        ("http", "127.0.0.1", "/"),
        ("tcp", "queue.test", None),
        ("udp", "127.0.0.1", None),
    }
    assert shop.connections == []
    for words in (["sh", "-c", "touch started"], [sys.executable, "-Ic", "open('started', 'w')"]):
        error = in_process(prefix, "replay", "run.jsonl", "--offline", "--", *words, code=2).err
        assert "Allow user namespaces" in " ".join(error.split())
        assert not Path("started").exists()


def test_forks_perturbations_and_cases_are_offline_too(agentrr, shop):
    command = agent(f"""
        print(json.loads(fetch("https://api.model.test/v1/chat/completions", QUESTION))
              ["choices"][0]["message"]["content"])
        fetch("{shop.url}/emails", b"")
    """)
    email = [("http", "127.0.0.1", shop.server_port, "POST", "/emails")]
    fork = replay(agentrr, "--from", "llm#1", "--upstream", shop.url, *command)
    assert (fork["outcome"], fork["live"], attempts(fork)) == ("live", 1, email)
    perturbed = replay(agentrr, "--perturb", "delay=1ms", "--trials", "2", *command)
    assert attempts(perturbed) == email and perturbed["blocked"][0]["count"] >= 2
    agentrr("test", "add", "run.jsonl", "--offline", "--expect", "decision=recorded", *command)
    tested = agentrr.json("test")
    assert (tested["isolation"], attempts(tested["cases"][0])) == ("namespace", email)
    assert shop.hits == ["POST /v1/chat/completions"]


def test_the_agent_starts_as_it_would_outside(agentrr, shop):
    before = Path("/etc/hosts").read_text()
    # The last digit is for SIGHUP and SIGINT, which a shell's background job inherits as ignored.
    signals = "sed -n '/SigIgn/s/.$//p' /proc/self/status"
    script = signals + "; ls /proc/self/fd; echo ${HTTPS_PROXY-none}"
    inside = agentrr.process(
        *("replay", "run.jsonl", "--offline", "--json", "--", "sh", "-c", script),
        env={"HTTPS_PROXY": shop.url},
        code=1,
    )
    outside = subprocess.check_output(["sh", "-c", script], env={"PATH": os.defpath}, text=True)
    assert inside.err == outside
    assert Path("/etc/hosts").read_text() == before
    error = agentrr("replay", "run.jsonl", "--offline", "--", "no-such-agent", code=2).err
    assert "cannot run no-such-agent: No such file" in error


@pytest.mark.heavy
@needs_programs("node")
def test_a_grpc_export_is_swallowed_and_another_call_is_refused(agentrr, shop):
    Path("call.js").write_text("""
        const session = require("http2").connect(process.argv[2]);
        const call = session.request({":method": "POST", ":path": process.argv[3]});
        const show = (headers) => process.stdout.write(headers["grpc-status"] ?? "");
        call.on("response", show).on("trailers", show).on("close", () => session.close());
        call.resume().end(Buffer.alloc(200000));
    """)
    command = agent("""
        import subprocess
        ask(user())
        export = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
        for url, path, status in [
            (os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"], export, b"0"),
            ("https://collector.test:4317", export, b"0"),
            ("http://shop.test:50051", "/shop.Refunds/Issue", b"7"),
        ]:
            assert subprocess.check_output(["node", "call.js", url, path], timeout=60) == status
    """)
    refund = ("grpc", "shop.test", 50051, "POST", "/shop.Refunds/Issue")
    assert attempts(replay(agentrr, *command)) == [refund]


@pytest.mark.heavy
def test_an_allowed_https_server_must_have_a_certificate_that_the_host_trusts(agentrr, shop):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("company.pem")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Shop)
    server.hits, server.socket = [], context.wrap_socket(server.socket, server_side=True)
    place = f"127.0.0.1:{server.server_port}"
    command = agent(f"ask(user()); print(fetch('https://{place}/customers/1'))")
    words = "replay", "run.jsonl", "--offline", "--allow", f"GET {place}/*", *command
    with running(server):
        assert agentrr.process(*words).out.startswith("502\n")
        assert agentrr.process(*words, env={"SSL_CERT_FILE": "company.pem"}).out.startswith(
            "gold\n"
        )
    assert server.hits == ["GET /customers/1"]


@pytest.mark.heavy
def test_tools_run_for_filled_results_only_in_a_namespace(shop):
    words = "replay", "run.jsonl", "--offline", "--fill-results", *agent("ran('agent')")
    assert "needs a network namespace" in in_process(WITHOUT_NAMESPACES, *words, code=2).err
    assert not Path("ran.txt").exists()
