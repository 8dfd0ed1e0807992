"""Refund agents on seven stacks, written with no thought of agentrr, replay and touch nothing.

A mock on 127.0.0.1 plays the models and the shop, and logs each call that reaches it.
"""

import pytest

pytestmark = pytest.mark.heavy

BROKEN = "ORD-20017 is broken, refund please"
TICKET = (
    *("one.py", "T-217", "maria.keller@example.com"),
    "The item in ORD-10217 is damaged. Can I get a refund?",
)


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
