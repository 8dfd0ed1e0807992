"""What serving adds to a model call, against a server that only sends the same bytes.

python benchmarks/replay_latency.py
"""

import compileall
import http.client
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIMIT_MS = 5
CALLS = 300
TURNS = (5, 20, 100)  # the length of each conversation; the limit is checked for all

BARE = """
import socket
from aiohttp import web

async def handle(request):
    await request.read()
    return web.Response(body=b"x" * 600)

application = web.Application(client_max_size=2**28)
application.router.add_post("/{path:.*}", handle)
listener = socket.create_server(("127.0.0.1", 0))
print('{"url": "http://127.0.0.1:%d"}' % listener.getsockname()[1], flush=True)
web.run_app(application, sock=listener, print=None, access_log=None)
"""


def conversations(turns: int, request_id: str) -> list[tuple[list[object], object]]:
    """Requests and replies. Each tool result is about 500 bytes, and has noise in it."""
    pairs = []
    for number in range(CALLS // turns):
        messages: list[object] = [
            {"role": "system", "content": "You look things up. " * 100},
            {"role": "user", "content": f"Question {number}"},
        ]
        for turn in range(turns):
            call_id = f"call_{number}_{turn}"
            function = {"name": "search", "arguments": json.dumps({"page": turn})}
            calls = [{"id": call_id, "type": "function", "function": function}]
            reply = {"role": "assistant", "content": None, "tool_calls": calls}
            pairs.append((list(messages), reply))
            result = {"text": f"Page {turn}. " * 50, "request_id": f"{request_id}-{call_id}"}
            messages += [
                reply,
                {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)},
            ]
    return pairs


def timings(command: list[str], bodies: list[bytes]) -> list[float]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout is not None
        try:
            url = json.loads(server.stdout.readline())["url"]
            connection = http.client.HTTPConnection(url.removeprefix("http://"))
            taken = []
            for body in bodies:
                began = time.perf_counter()
                connection.request("POST", "/v1/chat/completions", body)
                response = connection.getresponse()
                answer = response.read()
                taken.append((time.perf_counter() - began) * 1000)
                if response.status != 200:
                    sys.exit(f"a call was not served: {answer.decode()}")
            connection.close()
        finally:
            server.send_signal(signal.SIGINT)
    return taken


def main() -> None:
    for package in ("cli", "core", "formats"):
        compileall.compile_dir(ROOT / package, quiet=1)
    print("turns  request KB  bare ms  replay ms  added ms  replay p95 ms")
    worst = 0.0
    for turns in TURNS:
        bodies = [
            json.dumps({"model": "m", "messages": messages, "stream": at % 2 == 1}).encode()
            for at, (messages, _) in enumerate(conversations(turns, "now"))
        ]
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "run.jsonl")
            steps = (
                {"run_id": "r", "kind": "llm", "model": "m", "input": messages, "output": reply}
                for messages, reply in conversations(turns, "then")
            )
            log.write_text("".join(json.dumps(step) + "\n" for step in steps))
            serve = ["replay", str(log), "--live-tools", "--serve", "--json"]
            served = timings([sys.executable, "-m", "agentrr_cli", *serve], bodies)
        bare = statistics.median(timings([sys.executable, "-c", BARE], bodies))
        median, slow = statistics.median(served), statistics.quantiles(served, n=20)[-1]
        size = statistics.median(map(len, bodies)) / 1000
        print(
            f"{turns:5} {size:11.0f} {bare:8.2f} {median:10.2f} {median - bare:9.2f} {slow:14.2f}"
        )
        worst = max(worst, median - bare)
    if worst >= LIMIT_MS:
        sys.exit(f"serving adds {worst:.2f} ms at the median; the limit is {LIMIT_MS} ms")


if __name__ == "__main__":
    main()
