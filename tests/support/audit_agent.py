"""An agent that checks many accounts, and a scripted model for it that runs in the test."""

import json
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.agents import calling, program, running

AGENT = """
import sys
sys.excepthook = lambda kind, error, trace: print(error, file=sys.stderr)

def balance(account):
    ran("balance")
    return {"balance": account * 100 + int(os.environ.get("SHIFT", 0))}

rule = os.environ.get("RULE", "Audit the books with care.")
messages = [{"role": "system", "content": rule}, user()]
while (reply := ask(*messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        try:
            result = balance(**json.loads(call["function"]["arguments"]))
        except RuntimeError as error:
            result = {"error": str(error)}
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
print(reply["content"])
"""
TOOLS = ["--tools", "agent.py"]


@contextmanager
def model(rejects, accounts=16):
    """`rejects(balances, request)` decides. Yields the URL, and the requests as they come."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            results = [json.loads(m["content"]) for m in request["messages"] if m["role"] == "tool"]
            message = calling(*(("balance", {"account": n}) for n in range(accounts)))
            if results:
                is_rejected = rejects([result.get("balance") for result in results], request)
                answer = json.dumps({"decision": "reject" if is_rejected else "accept"})
                message = {"role": "assistant", "content": answer}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"model": "m", "choices": [{"message": message}]}).encode())

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url, requests


def record(agentrr, url, name, **variables):
    """Record a real run, and return the command that runs the agent."""
    command = program(AGENT)
    settings = [f"{key}={value}" for key, value in variables.items()]
    flags = "--name", name, "--upstream", url, *TOOLS
    agentrr("record", *flags, "--", "env", *settings, sys.executable, "agent.py")
    Path("ran.txt").unlink()
    return command


def is_off(balances, *accounts):
    return all(balances[n] != n * 100 for n in accounts)
