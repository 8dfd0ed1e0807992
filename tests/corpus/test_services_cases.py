"""A bug inside a tool becomes a case that fails on it and passes on the fix, with nothing live."""

import os
import shutil
from pathlib import Path

import pytest

from support.driver import run_pytest

pytestmark = pytest.mark.heavy

EMAIL = "tom.berg@example.com"


def forget_sessions():
    store = Path(os.environ["DB"])
    for file in store.parent.glob(f"{store.name}*"):
        file.unlink()


@pytest.fixture
def recorded(agentrr, mock, monkeypatch, tmp_path):
    """Record the command with --http. After that, the mock must hear nothing."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def record(*command):
        made = agentrr.json("record", "--http", "--name=incident", "--timeout=200", "--", *command)
        hits = mock.hits()
        mock.log.unlink()
        forget_sessions()
        return made, hits

    yield record
    assert mock.hits() == []


def test_cents(agentrr, service, recorded):
    command = service("agents-sdk-cents"), "bot.py", f"ORD-20017 is broken, refund please. {EMAIL}"
    made, hits = recorded(*command)
    assert made["http_exchanges"] == 2 and any('"amount": 6337' in hit for hit in hits)
    expect = "--expect", "tool:get_order.output.total=63.37"
    agentrr("test", "add", "incident", *expect, "--redact", "--offline", "--", *command)
    assert not any(EMAIL in file.read_text() for file in Path("agentrr-tests/incident").iterdir())

    [case] = agentrr.json("test", code=1)["cases"]
    assert (case["ran"], case["miss"]) == (["get_order", "issue_refund"], None)
    assert "total is 6337, not 63.37" in run_pytest("agentrr-tests/", code=1).words
    shutil.copyfile("shop_fixed.py", "shop.py")
    assert "not run issue_refund (not reached)" in agentrr("test").words
    assert "1 passed" in run_pytest("agentrr-tests/").words


def test_the_agent_with_a_hand_off_sends_the_wrong_field(agentrr, service, recorded):
    """Its refund tool sends the customer's address where the order's number belongs."""
    turns = "Something I bought is broken.", "It is ORD-20117."
    command = service("agents-sdk-handoff"), "bot.py", "T-117", EMAIL, *turns
    tools = Path("shop_tools.py")
    right = tools.read_text()
    tools.write_text(right.replace('{"order_id": order_id,', '{"order_id": ctx.context.email,'))
    made, hits = recorded(*command)
    assert made["llm_calls"] == 5 and any(f'"order_id": "{EMAIL}"' in hit for hit in hits)
    refunds = f"POST {os.environ['SHOP_URL']}/refunds"
    expect = "--expect", f"{refunds}.body.order_id=ORD-20117"
    agentrr("test", "add", "incident", *expect, "--offline", "--freeze", "--", *command)

    [case] = agentrr.json("test", code=1)["cases"]
    assert (case["ran"], case["miss"]) == (["get_order", "issue_refund"], None)
    forget_sessions()
    assert f'is "{EMAIL}", not "ORD-20117"' in run_pytest("agentrr-tests/", code=1).words
    tools.write_text(right)
    forget_sessions()
    assert "1 passed, 0 failed" in agentrr("test").words
    forget_sessions()
    assert "1 passed" in run_pytest("agentrr-tests/").words


def test_the_services_nodes_and_tools_run_though_the_crm_has_moved_on(
    agentrr, service, recorded, mock
):
    ticket = "T-217", "maria.keller@example.com", "The item in ORD-10217 is damaged."
    command = service("langgraph-service"), "one.py", *ticket
    assert recorded(*command)[0]["http_exchanges"] == 4
    mock.log.with_name("crm-moved-on").touch()
    result = agentrr.json("replay", "incident", "--offline", "--freeze", "--", *command)
    assert (result["identical"], result["http_exchanges"], result["live"]) == (True, 4, 0)
    assert result["ran"] == ["get_order", "search_policy", "issue_refund"]
