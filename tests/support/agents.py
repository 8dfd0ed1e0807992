"""Runs, agents and servers for the replay tests."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from agentrr.replay.engine import Agent
from agentrr.replay.job import replay
from agentrr.replay.tools.policy import ToolPolicy
from agentrr_cli import options
from agentrr_formats.protocols.adapter import ADAPTER
from support.driver import FIXTURES, write_lines

EXAMPLE = FIXTURES / "agent"
AGENT = [sys.executable, "-B", EXAMPLE / "agent.py"]
LIVE = ToolPolicy(others_live=True)

# What each small agent starts with: one model call, through nothing but the standard library.
PRELUDE = """
import json, os, urllib.request

def ask(*messages):
    body = json.dumps({"model": "m", "messages": messages}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as got:
        return json.load(got)["choices"][0]["message"]

def user(text="go"):
    return {"role": "user", "content": text}

def ran(name):
    with open("ran.txt", "a") as file:
        file.write(name + "\\n")
"""


def user(text="go"):
    return {"role": "user", "content": text}


def calling(*calls):
    """A reply that calls each (name, arguments), with the ids c0, c1 and so on."""
    listed = [
        {"id": f"c{at}", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for at, (n, a) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def llm(asked, answer=None, **more):
    messages = [user(asked)] if isinstance(asked, str) else asked
    return {"run_id": "r", "kind": "llm", "model": "m", "input": messages, "output": answer} | more


def tool(name, arguments, result=None, **more):
    step = {"run_id": "r", "kind": "tool", "name": name, "input": arguments}
    return step | ({} if result is None else {"output": result}) | more


def tool_run(*calls):
    """A run in which the model asks for each (name, arguments, result), all at once."""
    steps = [tool(*call) for call in calls]
    return write_lines("run.jsonl", [llm("go", calling(*(call[:2] for call in calls))), *steps])


def program(source, name="agent.py", flags=()):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(PRELUDE + textwrap.dedent(source))
    return ["--", sys.executable, *flags, name]


def tools_that_ran():
    return Path("ran.txt").read_text().split() if Path("ran.txt").exists() else []


def load(path):
    return options.finder(Path(".agentrr")).run(str(path))


def serve(run, client, tools=LIVE, ignores=None):
    """Run `client(url)` against a replay. Returns its result and the replay's."""
    futures = []
    with ThreadPoolExecutor(1) as pool:

        def ready(url, _variables):
            futures.append(pool.submit(client, url))
            futures[0].add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGINT))

        result = replay(run, Agent(tools=tools, timeout=100), ADAPTER, ignores, ready)
    return futures[0].result(), result


def post(url, body, headers=None):
    """The status, the body and the headers."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers or {}))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read(), response.headers


def chat(url, asked, **more):
    """The reply's text, or else the status."""
    messages = [user(asked)] if isinstance(asked, str) else asked
    body = {"model": "m", "messages": messages} | more
    status, reply, _ = post(f"{url}/v1/chat/completions", body)
    return json.loads(reply)["choices"][0]["message"]["content"] if status == 200 else status


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def model_process(script):
    """A scripted model that takes a port and prints its URL."""
    with subprocess.Popen([sys.executable, "-B", script, "0"], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()
