"""The reindex incident, from a traffic file and an order number to a report."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

PAID = 115.37  # for ORD-10217, as the shop's mock has it


def test_from_an_order_number_to_the_cause_the_refund_and_the_report(agentrr, service, mock):
    python = service("langgraph-service")
    customers = f"GET {mock.address}/shop/customers/*"
    Path("agentrr.toml").write_text(f"""
        [agent]
        command = "env DB=:memory: {python} one.py {{session_id}} {{input.email}} {{inputs}}"
        allow = ["{customers}"]
        freeze = true
    """)
    agentrr("ingest", "traffic.pb.zst")
    [found] = agentrr.json("grep", "ORD-10217")["runs"]
    bad, live = found["id"], ("--offline", "--upstream", f"http://{mock.address}")

    proof = agentrr.json("bisect-divergence", bad, "--trials=3", *live, code=1)
    [cause] = proof["cause"]
    assert (proof["verdict"], cause["step"]) == ("confirmed", "tool:search_policy")
    assert "30 days" in cause["a"] and "14 days" in cause["b"]
    refund = {"tool": "issue_refund", "arguments": {"order_id": "ORD-10217", "amount": PAID}}
    assert proof["experiments"][1]["attempted"] == [[refund]] * 3

    changes = (
        f"--take=tool:search_policy={proof['a']['id']}",
        '--stub=issue_refund={"refund_id": "re_1", "status": "succeeded"}',
        f'--stub=POST {mock.address}/shop/emails={{"ok": true}}',
    )
    fork = agentrr.json("replay", bad, *changes, "--name=right-policy", *live)
    outcome = json.loads(fork["outcome"])
    assert (outcome["decision"], outcome["amount"], fork["blocked"]) == ("refund", PAID, [])
    assert [request["path"] for request in fork["stubbed_requests"]] == ["/shop/emails"]

    note = "--note", "The reindex put an archived page first.", "--author", "On call"
    report = agentrr("report", bad, *note).words.replace("`", "")
    for statement in (
        "Confirmed: tool:search_policy caused the decision",
        "3 of 3 decided as",
        f"decision: decline → refund, amount: 0 → {PAID}",
        f"issue_refund, order_id ORD-10217, amount {PAID} (a stub answered",
        "99 other runs; 35 of them like this one",
        "Note by On call",
    ):
        assert statement in report

    hits = mock.hits()
    model_calls = [hit for hit in hits if hit.endswith("MODEL") and "/chat/completions" in hit]
    allowed = [hit for hit in hits if hit == "GET /shop/customers/maria.keller@example.com"]
    assert len(hits) == len(model_calls) + len(allowed) == proof["live"] + fork["live"]
