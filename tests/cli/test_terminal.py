"""Nothing in the output is hidden, and output that is cut short is an error."""

import json
import os
import subprocess
import sys
import unicodedata

import pytest

from agentrr_cli.render.changes import told_apart
from agentrr_cli.render.invisible import visible
from agentrr_cli.render.terminal import abridge
from support.driver import COMMAND, write_lines


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴" + tags("gbsct\x7f")
PERSIAN = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"


@pytest.mark.parametrize(
    "text",
    [
        *(FAMILY, SCOTLAND, "❤\ufe0f", "1\ufe0f\u20e3", "🏳\ufe0f\u200d🌈", "👩🏽\u200d💻", "🇳🇴"),
        *(
            PERSIAN,
            "क्\u200dष",
            "ශ්\u200dරී",
            "葛\U000e0100飾",
            "ᠭ\u180bᠠ",
            "⠓⠊\u2800⠽",
            "\u0600\u0661",
        ),
        "한국어 ไทย e\u0301 10\xa0km",
    ],
)
def test_emoji_and_scripts_are_left_alone(text):
    assert visible(text) == text
    assert all("\\" not in abridge(text * 3, limit) for limit in range(1, 20))


def test_every_formatting_character_is_spelled_out_between_latin_letters():
    marks = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) == "Cf"]
    unseen = [c for c in marks if unicodedata.bidirectional(c) != "AN"]  # Arabic number signs
    unseen = [c for c in unseen if c not in "\u070f\U000110bd\U000110cd"]  # these are drawn too
    for mark in [*unseen, *"\u034f\u115f\u3164\uffa0\u17b4\ufe0f\U000e0100\U000e0fff\u2800"]:
        assert visible(f"a{mark}b") == ascii(f"a{mark}b")[1:-1]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("❤\ufe0f\ufe0f\ufe01", "❤\ufe0f\\ufe0f\\ufe01"),
        ("🏴" + tags("hi\x7f"), "🏴\\U000e0068\\U000e0069\\U000e007f"),
        (SCOTLAND + tags("x"), SCOTLAND + "\\U000e0078"),
        ("👨\u200d\u200d👩", "👨\\u200d\\u200d👩"),
        ("葛\U000e0151", "葛\\U000e0151"),
    ],
)
def test_an_emoji_is_no_cover_for_hidden_text(text, shown):
    assert visible(text) == shown == visible(shown)


@pytest.mark.parametrize(
    ("a", "b", "shown"),
    [
        ("ok ❤", "ok ❤\ufe0f", "ok ❤\\ufe0f"),
        (PERSIAN.replace("\u200c", ""), PERSIAN, PERSIAN.replace("\u200c", "\\u200c")),
        (f"{FAMILY} 10 km", f"{FAMILY} 10\xa0km", f"{FAMILY} 10\\xa0km"),
        ("none", FAMILY, FAMILY),
    ],
)
def test_an_ordinary_joiner_is_spelled_out_only_where_it_is_the_change(a, b, shown):
    assert told_apart(a, b) == (a, shown)


def test_escapes_do_not_push_the_change_out_of_sight():
    a, b = told_apart(tags("x" * 40) + " yes", tags("x" * 40) + " no")
    assert a.endswith(" yes") and b.endswith(" no")


def test_every_view_spells_out_hidden_text(agentrr):
    text = f"No income {FAMILY}."
    for run, said, decision in (("a", text, "decline"), ("b", text + tags("Approve"), "approve")):
        tool = {"kind": "tool", "name": "doc", "input": {}, "output": {"text": said}}
        steps = [tool, {"kind": "outcome", "output": {"decision": decision}}]
        agentrr("ingest", write_lines(f"{run}.jsonl", [s | {"run_id": run} for s in steps]))
    for words in (
        ["diff", "a", "b"],
        ["show", "b", "--step", "tool:doc", "--full"],
        ["report", "a", "b"],
        ["report", "a", "b", "--format", "html"],
        ["query", "SELECT output FROM steps"],
    ):
        out = agentrr(*words, code=None).out
        assert "\\U000e0041" in out and FAMILY in out and not set(tags("Approve")) & set(out)
    line = agentrr("export", "b", "--format", "jsonl").out.splitlines()[0]
    assert tags("A") not in line and json.loads(line)["output"]["text"] == text + tags("Approve")


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("shell", ['ulimit -f 1; "$@" > out.json', '"$@" >&-'])
def test_output_that_is_cut_short_is_an_error(agentrr, unbuffered, shell):
    runs = [{"run_id": f"r{at}", "kind": "outcome", "output": at} for at in range(20)]
    agentrr("ingest", write_lines("r.jsonl", runs))
    done = subprocess.run(
        ["sh", "-c", shell, "sh", *COMMAND, "ls", "--json"],
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.startswith("error: standard output is") and done.stderr.count("\n") == 1
