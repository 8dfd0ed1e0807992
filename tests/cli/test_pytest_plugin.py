from pathlib import Path

import pytest

from support.agents import AGENT, EXAMPLE
from support.driver import run_pytest


def test_a_project_with_no_case_loads_nothing_of_agentrr_but_the_plugin(agentrr):
    Path("case.toml").write_text("another = 'tool'\n")
    Path("test_it.py").write_text(
        "import sys\n\ndef test_it():\n"
        "    loaded = {name for name in sys.modules if name.startswith('agentrr')}\n"
        "    assert loaded == {'agentrr_cli', 'agentrr_cli.pytest_plugin'}\n"
    )
    assert "1 passed in" in run_pytest().out


@pytest.mark.heavy
def test_each_case_is_a_test_and_a_failure_shows_the_miss(agentrr):
    add = "test", "add", EXAMPLE / "refund.jsonl", "--tools=shop"
    agentrr(*add, "--name=good", "--expect=decision=refund", "--", *AGENT)
    agentrr(*add, "--name=open", "--expect=decision=refuse", "--", *AGENT)
    agentrr(*add, "--name=other", "--expect=decision=refund", "--", *AGENT, "Order A-18 broke.")
    words = run_pytest("agentrr-tests/", "--agentrr=--allow-open", "-rx", code=1).words
    assert "1 failed, 1 passed, 1 xfailed" in words and "case other" in words
    assert "+ Order A-18 broke." in words or "→ Order A-18 broke." in words
    assert 'still open: decision is "refund", not "refuse"' in words
