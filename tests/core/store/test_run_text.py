from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentrr.assembly.run import assemble
from agentrr.bundle.to_tables import encode
from agentrr.errors import AgentrrError
from agentrr.model import Draft, Message, Part, Span, extend
from agentrr.store.run_text import read_run_text, run_text
from support.agents import load
from support.driver import FIXTURES


def written(run, folder):
    (folder / "run.yaml").write_text(run_text(run), "utf-8")
    return folder / "run.yaml"


@pytest.mark.parametrize("file", ["run-a.jsonl", "format-1/case/run"])
def test_a_run_keeps_its_hash_and_has_each_message_once(agentrr, tmp_path, file):
    run = load(FIXTURES / file)
    assert read_run_text(written(run, tmp_path)).hash == run.hash
    assert run_text(run).count("- role: system\n") == 1


@given(st.text(st.characters() | st.sampled_from(" \n\r\t#:-'\"\x85\u2028\ud800")))
@example("no")
@example("2026-03-03")
@example(" indented\n\nand trailing \n\n")
def test_any_text_and_number_comes_back(tmp_path_factory, text):
    history = extend(None, [Message("user", (Part("text", text),))])
    numbers = [2**70, Decimal("0.10000000000000000001"), float("nan"), 1e22, None]
    span = Span(name=text, kind="llm", history=history, reply=(), attributes={text: numbers})
    span.wire = text
    encode([run := assemble(Draft(trace_id=text, spans=[span]))])
    assert read_run_text(written(run, tmp_path_factory.mktemp("text"))).hash == run.hash


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("agentrr_run: 1", "agentrr_run: 2", "needs a newer agentrr"),
        ("  kind: tool", "  knd: tool", "knd is not a known field"),
        ("- span: 1\n", "- span: 7\n", "span 1 is missing"),
        ("spans:", "<<<<<<< HEAD\nspans:", "line"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(agentrr, tmp_path, old, new, message):
    file = written(load(FIXTURES / "agent/refund.jsonl"), tmp_path)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(AgentrrError, match=message):
        read_run_text(file)
