"""The viewer through Textual's pilot, at 80 by 24 unless a test says otherwise."""

import subprocess
import sys

import pytest

from support.driver import COMMAND, FIXTURES, write_lines
from support.traces import assistant, llm, log, outcome, result, tool, user
from support.viewer import hostile_steps, viewing


def words(screen):
    return " ".join(screen.split())


@pytest.fixture
def refunds(agentrr):
    """Two customers. Only a tool's result holds the second one's voucher."""
    for at, (name, order, extra) in enumerate(
        [("ana", "ORD-1", {}), ("bo", "ORD-2", {"v": "GÜT"})]
    ):
        asked = [user(f"Refund {order}")]
        call = assistant(None, ("c1", "get_order", {"order": order}))
        found = {"card": f"card-77{at}3", "note": "one\ntwo"} | extra
        log(
            name,
            llm(asked, call, time=1_790_000_000 + 60 * at),
            tool("get_order", {"order": order}, found, call_id="c1"),
            llm([*asked, call, result("c1", found)], f"Paying to card-77{at}3"),
            tool("check_stock", {}, {"error": "stock is down"}),
            tool("issue_refund", {"card": f"card-77{at}3"}, "paid"),
            tool("get_receipt", {}, None, error="timeout"),
            outcome("Refunded."),
        )
    agentrr("ingest", "ana.jsonl", "bo.jsonl")


def test_from_a_text_to_its_run_and_from_a_write_to_its_source(refunds):
    with viewing() as press:
        assert "2 runs" in press() and press.chosen.startswith("bo ")
        assert "1 of 2 runs" in press("slash", *"d-1") and "Refund ORD-1" in press.chosen
        assert "2 runs" in press("escape")
        assert "No run matches" in press("slash", *"güt")
        assert "1 of 2 runs" in press("enter")  # in no input or outcome, and escaped in the file
        assert "Match 1 of 1" in press("enter") and "get_order" in press.chosen
        assert "Write 1 of 1  guessed" in press("w") and "issue_refund" in press.chosen
        assert "From a tool's result, at tool:get_order.output.card" in words(press("b"))
        assert "From the user" in words(press("slash", *"ORD-2", "enter"))
        press("g", "enter")
        assert "get_order" in press.chosen
        assert "1 of 2 runs" in press("escape")


def test_failures_search_and_a_steps_context(refunds):
    with viewing("ana") as press:
        assert "Failure 1 of 2" in press("f") and "check_stock" in press.chosen
        assert "Failure 2 of 2" in press("f") and "get_receipt" in press.chosen
        assert "Failure 1 of 2" in press("f") and "Failure 2 of 2" in press("F")
        assert "No match" in press("slash", *"qf", "enter")  # typed, so neither is a command
        assert "one two" in words(press("g", "j", "j")) and "one\\ntwo" in press("r")
        context = words(press("r", "right", "enter"))
        assert "What it answered Paying to card-7703 What it was given 3 messages" in context
        assert "check_stock" not in context
        assert "user input[0] Refund ORD-1" in words(press("G"))
        press("escape")
        assert any("input" in row and "llm#2" in row for row in press.resize(140, 30).split("\n"))
        assert "2 runs" in press("escape")


def test_rows_say_what_was_done_and_repeats_unfold_for_a_jump(agentrr):
    poll = tool("get_job", {"id": 7}, {"error": "not ready"})
    log("job", llm("Ship it", "On it."), *[poll] * 5, tool("send_mail", {"to": "ana"}, "sent"))
    with viewing("job.jsonl") as press:
        screen = words(press())
        assert "7 steps, 5 failed, 1 write" in screen and "llm#1 On it." in screen
        assert "✗ tool:get_job id=7 → not ready ▸ ↻ the step above, 4 more times" in screen
        assert "✎ tool:send_mail to=ana → sent" in screen
        assert "Failure 2 of 5" in press("f", "f") and "tool:get_job#2" in press.chosen
        assert "get_job#3" not in press("space") and press.chosen.startswith("▸ ↻")


@pytest.mark.heavy
def test_a_sub_agent_is_indented_and_folds(agentrr):
    with viewing(FIXTURES / "claims/pydantic-ai/baseline.jsonl.gz", size=(100, 60)) as press:
        rows = press().splitlines()
        heading = next(at for at, row in enumerate(rows) if "▾ sub-agent" in row)
        assert rows[heading + 1].count("│") == rows[heading].count("│") + 1
        press.click(20, heading + 1)
        assert rows[heading + 1] not in press("space") and "▸ sub-agent" in press.chosen


def test_two_runs_open_at_the_cause_that_bisect_names(agentrr):
    agentrr("ingest", FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl")
    cause = agentrr.json("bisect-divergence", "run-a", "run-b", code=1)["decisive"]["step"]
    with viewing() as press:
        screen = words(press("down", "space", "up", "enter"))
        assert "run-a decided approve, run-b decided decline." in screen
        assert f"Likely cause {cause}" in screen and "score 720 → 580" in screen
        assert press.chosen.startswith("CAUSE") and press.chosen.count("credit_score") == 2
        assert "Difference 3 of 4" in press("d") and press.chosen.startswith("effect")
        assert "decision: approve → decline" in press("d")
        assert "First difference" in press("c", "v")
        assert "run-a" in press("1").splitlines()[0] and "credit_score" in press.chosen


@pytest.mark.heavy
def test_a_step_of_only_one_run_and_a_run_beside_itself(agentrr):
    log("once", tool("pay", {}, "ok"), outcome("done"))
    log("twice", tool("pay", {}, None, error="busy"), tool("pay", {}, "ok"), outcome("done"))
    with viewing("once.jsonl", "twice.jsonl") as press:
        assert "This run has no such step" in press("f")
        assert "busy" in press("B")
    with viewing("once.jsonl", "once.jsonl") as press:
        assert "do not differ" in press() and "No difference" in press("d")


@pytest.mark.heavy
def test_blame_follows_a_value_into_an_earlier_turn(agentrr):
    found = tool("get_card", {}, {"card": "card-5521"}, session_id="s", time=1_790_000_001)
    paid = tool("pay", {"card": "card-5521"}, "ok", session_id="s", time=1_790_000_009)
    agentrr("ingest", log("first", found), log("second", paid))
    with viewing("second") as press:
        assert "earlier turn" in press("down", "b")
        assert press("enter").split()[0] == "first" and "get_card" in press.chosen


def test_a_long_conversation_is_laid_out_only_as_far_as_it_is_read(agentrr):
    said = [message for n in range(300) for message in (user(f"Q{n}"), assistant(f"A{n}"))]
    write_lines("long.jsonl", [{"messages": said}])
    with viewing("long.jsonl") as press:
        assert "A299" in press("G", "k", "enter")
        assert press.app.screen.pager.virtual_size.height < 100
        assert "user input[0] Q0" in words(press("G"))


@pytest.mark.heavy
def test_hostile_text_stays_text_on_every_screen(agentrr):
    agentrr("ingest", *(write_lines(f"[b]{v}.jsonl", hostile_steps(v)) for v in "ab"))
    with viewing(size=(160, 40)) as press:
        for keys in (
            [],
            ["slash", *"[/n", "enter"],
            ["enter"],
            ["f"],
            ["b"],
            ["escape", "escape", "space", "down", "enter"],
            ["f"],
            ["v"],
        ):
            screen = press(*keys)
            assert "[bold red]x[/] [@click" in screen, keys
            assert all(character.isprintable() for character in screen.replace("\n", ""))
            styles = {segment.style for strip in press.strips for segment in strip}
            assert not any(style.link or "@click" in style.meta for style in styles if style)
        assert "\\x1b[2J" in press("v")
        press.resize(20, 5)
        assert press.app.is_running


@pytest.mark.heavy
def test_an_empty_store_and_runs_that_cannot_be_compared(agentrr):
    with viewing() as press:
        assert "The store is empty" in press("enter", "space", "down")
    agentrr("ingest", log("a", {"kind": "llm"}), log("b", {"kind": "llm", "model": "m"}))
    with viewing() as press:
        assert "nothing to compare" in press("space", "down", "enter")
        assert "No content was recorded" in press("escape", "enter", "down", "b")


@pytest.mark.heavy
def test_an_internal_error_shows_no_variables(refunds, monkeypatch, capfd):
    monkeypatch.setattr("agentrr_cli.view.tree.summary_of", lambda span: 1 / 0)
    with pytest.raises(ZeroDivisionError), viewing("ana"):
        pass
    assert "locals" not in capfd.readouterr().err


def test_other_commands_do_not_import_it(refunds):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "replay", "ana"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "agentrr_cli.render.playback" in imported and "textual" not in imported


def test_off_a_terminal_it_names_the_command_to_use(refunds, agentrr):
    assert "`agentrr diff ana bo`" in agentrr("view", "ana", "bo", code=2).err
    assert "no run named cy" in agentrr("view", "cy", code=2).err
    assert "at most two" in agentrr("view", "ana", "bo", "ana", code=2).err
