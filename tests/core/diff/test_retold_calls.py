"""smolagents prints parallel calls and their results as text, in the order of their random ids."""

import json

import pytest

from support.traces import assistant, chat_span, otlp, tool_span, user

STOCK, PRICE = "{'left': 3}", "{'eur': 12}"


def run(name, ids, stock=STOCK, told=None):
    calls = [(f"call_{ids[0] * 12}", "stock", {"sku": 1}), (f"call_{ids[1] * 12}", "price", {})]
    results = {"stock": stock, "price": PRICE}
    listed = [
        {"id": id_, "type": "function", "function": {"name": tool, "arguments": arguments}}
        for id_, tool, arguments in sorted(calls)
    ]
    lines = [(told or results)[call["function"]["name"]] for call in listed]
    retold = [
        {"role": "tool-call", "content": f"Calling tools:\n{listed}"},
        {"role": "tool-response", "content": "\n".join(["Observation:", *lines])},
    ]
    return otlp(
        f"{name}.jsonl",
        chat_span(1, [user("In stock?")], assistant(None, *calls)),
        *(tool_span(n, t, json.dumps(a), results[t]) for n, (_, t, a) in enumerate(calls, 2)),
        chat_span(4, [user("In stock?"), *retold], assistant("Yes.")),
    )


@pytest.mark.parametrize("stock", [STOCK, "Depot A: 1\nDepot B: 2"])
def test_another_order_is_the_same_content(agentrr, stock):
    runs = run("a", "12", stock), run("b", "43", stock)
    agentrr("diff", *runs, "--level", "content")
    agentrr("diff", *runs, "--level", "exact", code=1)


def test_another_result_still_differs(agentrr):
    found = agentrr.json("bisect-divergence", run("a", "12"), run("b", "43", "{'left': 0}"), code=1)
    assert [(origin["step"], origin["path"]) for origin in found["origins"]] == [
        ("tool:stock", "output.left")
    ]


def test_results_told_for_the_wrong_calls_differ(agentrr):
    swapped = run("b", "43", told={"stock": PRICE, "price": STOCK})
    agentrr("diff", run("a", "12"), swapped, "--level", "content", code=1)
