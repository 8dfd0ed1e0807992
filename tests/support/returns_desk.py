"""An agent that refunds within a policy's window, its scripted model, and its traffic."""

import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.agents import calling, llm, program, running, tool, user
from support.driver import write_lines

AGENT = """
import sys
sys.excepthook = lambda kind, error, trace: print(error, file=sys.stderr)

def get_order(order_id): ran("get_order")
def search_policy(query): ran("search_policy")
def issue_refund(order_id, amount): ran("issue_refund")

messages = [*json.loads(sys.argv[2] if sys.argv[2:] else "[]"), user(sys.argv[1])]
while (reply := ask(*messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
print(reply["content"])
"""


def command(*more):
    return ["--online", "--tools", "agent.py", *program(AGENT), "{input}", *more]


def reply(messages, in_prose=False):
    order_id = re.findall(r"ORD-\d+", " ".join(m["content"] or "" for m in messages))[0]
    results = [json.loads(m["content"]) for m in messages if m["role"] == "tool"]
    if not results:
        return calling(
            ("get_order", {"order_id": order_id}), ("search_policy", {"query": "window"})
        )
    order, policy, *refund = results
    if order["days"] <= policy["window"] and not refund:
        asked = calling(("issue_refund", {"order_id": order_id, "amount": order["total"]}))
        asked["tool_calls"][0]["id"] = "c2"
        return asked
    answer = {"decision": "refund" if refund else "decline", "amount": order["total"] * len(refund)}
    text = (
        f"All done with {order_id}, and thank you for waiting." if in_prose else json.dumps(answer)
    )
    return {"role": "assistant", "content": text}


def ticket(number, days, total, window=30, history=(), in_prose=False, **more):
    """The steps of one run, named `t` and its number."""
    order_id, steps = f"ORD-{1000 + number}", []
    results = {
        "get_order": {
            "order_id": order_id,
            "item": f"part {number % 3}",
            "days": days,
            "total": total,
        },
        "search_policy": {"window": window},
        "issue_refund": {"status": "paid"},
    }
    messages = [*history, user(f"{order_id} is broken.")]
    while True:
        steps.append(llm(list(messages), answer := reply(messages, in_prose)))
        if "tool_calls" not in answer:
            break
        messages.append(answer)
        for call in answer["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            steps.append(tool(name, arguments, results[name]))
            content = json.dumps(results[name])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return [step | {"run_id": f"t{number}"} | more for step in steps]


def ingest(agentrr, *tickets):
    agentrr("ingest", write_lines("tickets.jsonl", [step for steps in tickets for step in steps]))


def reindexed():
    """From t30 on, the policy says 14 days where it said 30. t33 is 19 days old, and paid 83.5."""
    days = (3, 17, 40, 19, 25, 9, 28, 22, 35, 16)
    return [ticket(n, days[n % 10], 50.5 + n, 30 if n < 30 else 14) for n in range(50)]


@contextmanager
def model(answer=reply):
    """Yields the flags that make it the live model."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = {"model": "m", "choices": [{"message": answer(request["messages"])}]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield "--upstream", url
