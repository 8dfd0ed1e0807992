"""Real servers for the heavy tests, with telemetry off and every port on loopback."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from support.driver import FIXTURES
from support.environments import conda_programs, python_with

PLATFORMS = FIXTURES / "platforms"
S3_KEY, S3_SECRET = "test-key", "test-secret-0123456789"


def vendors_python():
    """Has Phoenix, and the clients of Langfuse and LangSmith."""
    return python_with(PLATFORMS / "requirements.txt")


def http(url, body=None, content_type=""):
    """The answer's body. Raises OSError if there is none, or if its status is an error."""
    request = Request(url, body, {"content-type": content_type} if body else {})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return response.read()


def wait_until(is_ready, seconds=400):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "not ready in time"
        time.sleep(0.5)


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextmanager
def _running(command, variables, folder, health_url):
    """The server sees none of the user's variables, and is stopped if it listens off loopback."""
    log = folder / "server.log"
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "DO_NOT_TRACK": "1"} | variables
    with log.open("w") as file:
        server = psutil.Popen(
            [*map(str, command)], env=variables, cwd=folder, stdout=file, stderr=subprocess.STDOUT
        )

    def is_ready():
        assert server.poll() is None, log.read_text()
        is_up = False
        with suppress(OSError):
            http(health_url)
            is_up = True
        for each in server.net_connections():
            assert ip_address((each.raddr or each.laddr).ip).is_loopback, each
        return is_up

    try:
        wait_until(is_ready)
        yield
        assert is_ready()
    finally:
        for process in [*server.children(recursive=True), server] if server.poll() is None else []:
            process.kill()
        server.wait()


@contextmanager
def phoenix(folder):
    [port] = _free_ports(1)
    off = ("TELEMETRY_ENABLED", "ALLOW_EXTERNAL_RESOURCES", "ENABLE_MCP_SERVER")
    settings = dict.fromkeys(off, "false") | {"DISABLE_AGENT_ASSISTANT": "true"}
    settings |= {"HOST": "127.0.0.1", "PORT": port, "WORKING_DIR": folder}
    settings |= {"ALLOWED_SANDBOX_PROVIDERS": "NONE"}
    variables = {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    command = [vendors_python(), PLATFORMS / "serve_phoenix.py", "serve"]
    with _running(command, variables, folder, f"http://127.0.0.1:{port}/healthz"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def jaeger(folder):
    """The addresses of the query service and of the collector."""
    flags = ["query.http-server.", "collector.http-server.", "query.grpc-server."]
    flags += ["collector.grpc-server.", "admin.http.", "http-server."]
    flags += [
        f"processor.{p}.server-" for p in ("jaeger-binary", "jaeger-compact", "zipkin-compact")
    ]
    places = [f"127.0.0.1:{port}" for port in _free_ports(len(flags))]
    command = [conda_programs("jaeger-all-in-one=1.31") / "jaeger-all-in-one"]
    command += [f"--{flag}host-port={place}" for flag, place in zip(flags, places, strict=True)]
    # The variable turns off Jaeger's tracing of itself.
    with _running(command, {"JAEGER_DISABLED": "true"}, folder, f"http://{places[0]}/api/services"):
        yield f"http://{places[0]}", f"http://{places[1]}"


@contextmanager
def s3(folder):
    """SeaweedFS, which checks signatures."""
    keys = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    parts = ("s3", "master", "volume", "filer")
    flags = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = _free_ports(len(flags))
    command = [conda_programs("seaweedfs=4.18") / "weed", "server", "-s3", "-dir=."]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3.config=users.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=32", "-volume.minFreeSpace=10MiB", "-master.peers=none"]
    command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    command += [f"-{flag}={port}" for flag, port in zip(flags, ports, strict=True)]
    with _running(command, {}, folder, f"http://127.0.0.1:{ports[0]}/status"):
        yield f"http://127.0.0.1:{ports[0]}"
