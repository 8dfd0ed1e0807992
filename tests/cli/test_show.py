"""show: a run's story."""

import json
from pathlib import Path

from support.driver import FIXTURES
from support.traces import assistant, chat_span, llm, log, otlp, span, tool, tool_span, user


def story(agentrr, *words):
    """The lines between the heading and the suggestion, without times or padding."""
    lines = agentrr("show", *words).out.split("\n\n")[1].splitlines()
    return [" ".join(line.split()) for line in lines]


def test_who_said_what_and_each_call_with_its_result(agentrr):
    first = [{"role": "system", "content": "Be kind."}, user("Book me to Zürich")]
    second = [*first, assistant("Today?"), user("yes")]
    third = [*second, assistant("Economy?"), user("yes")]
    seats = [{"row": 3, "seat": "A"}, {"row": 3, "seat": "B"}]
    steps = [
        llm(first, "Today?"),
        llm(second, "Economy?"),
        llm(third, "Booking.", model="other"),
        tool("get_fare", '{"to": "Z\\u00fcrich"}', {"to": "Zürich", "eur": 90}),
        tool("book_flight", {"eur": 80}, "Error: the fare is 90"),
        tool("book_flight", {"seats": seats}, {"id": 7}),
    ]
    agentrr("ingest", log("trip", *steps))
    assert story(agentrr, "trip") == [
        "system Be kind.",
        "user Book me to Zürich",
        "llm#1 Today?",
        "user yes",
        "llm#2 Economy?",
        "user yes",
        "llm#3 Booking.",
        "other, no seed recorded",
        "tool:get_fare to=Zürich → eur=90",
        "✗ tool:book_flight eur=80",
        "error: the fare is 90",
        "✎ tool:book_flight#2 seats=[{row=3 seat=A}, {3 B}] → id=7",
    ]
    words, run = agentrr("show", "trip").words, agentrr.json("show", "trip")
    assert "Model m, no seed recorded; others as noted" in words
    assert "Failed ✗ tool:book_flight Writes ✎ book_flight (guessed from the names)" in words
    assert run["hash"] not in words and run["hash"] in agentrr("show", "trip", "--hashes").out
    step = agentrr("show", "trip", "--step", "tool:get_fare", "--hashes").out
    assert '{"to": "Zürich"}' in step and run["steps"][3]["hash"] in step
    Path("agentrr.toml").write_text('[tools]\nwrites = ["get_fare"]\nreads = ["book_*"]')
    assert "✎ tool:get_fare to=Zürich → eur=90" in story(agentrr, "trip")


def test_a_request_that_is_built_afresh_repeats_no_message(agentrr):
    turns = [user("hi"), assistant("Hello"), user("bye")]
    steps = [
        llm([{"role": "system", "content": "At 10:00"}, *turns[:1]], "Hello"),
        llm([{"role": "system", "content": "At 10:01"}, *turns], "Bye"),
    ]
    agentrr("ingest", log("chat", *steps))
    assert story(agentrr, "chat")[2:] == ["llm#1 Hello", "system At 10:01", "user bye", "llm#2 Bye"]


def test_only_exact_repeats_are_folded(agentrr):
    poll = [tool("get_job", {"id": 1}, "running"), tool("sleep", {"s": 5}, "ok")]
    agentrr("ingest", log("wait", *poll * 5, tool("get_job", {"id": 1}, "done")))
    assert story(agentrr, "wait") == [
        "tool:get_job id=1 → running",
        "tool:sleep s=5 → ok",
        "↻ the 2 steps above, 4 more times with the same result, up to tool:sleep#5",
        "tool:get_job#6 id=1 → done",
    ]
    assert len(story(agentrr, "wait", "--full")) == 11


def test_parallel_sub_agents_each_stay_together(agentrr):
    def work(number, agent, parent):
        named = {"gen_ai.agent.name": agent}
        return chat_span(number, [user("go")], assistant(f"{agent} {number}"), named, parent=parent)

    spans = [
        span(1, end=99),
        tool_span(2, "ask", '{"who":"ann"}', "a", parent=1, end=90),
        tool_span(3, "ask", '{"who":"bob"}', "b", parent=1, end=90),
        *(work(4, "ann", 2), work(5, "bob", 3), work(6, "ann", 2)),
        span(7, name="POST /mail", parent=1, status={"code": 2, "message": "timed out"}),
    ]
    agentrr("ingest", otlp("team.jsonl", *spans))
    rows = agentrr.json("show", "team", "--brief")["story"]
    assert [(row.get("step") or row["span"], row.get("depth", 0)) for row in rows] == [
        ("tool:ask", 0),
        ("llm#1", 1),
        ("llm#3", 1),
        ("tool:ask#2", 0),
        ("llm#2", 1),
        ("POST /mail", 0),
    ]
    lines = story(agentrr, "team")
    assert "│ ▸ agent bob" in lines and "50ms │ llm#3 ann 6 [5ms]" in lines
    assert lines[-1] == "error: timed out"


def test_an_agent_is_indented_only_under_one_that_has_steps(agentrr):
    def agent(number, name, parent):
        values = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return span(number, values, parent, end=99 - number)

    def reply(number, parent):
        return chat_span(number, [user("go")], assistant(f"text {number}"), parent=parent)

    agents = agent(1, "workflow", None), agent(2, "boss", 1), agent(4, "clerk", 2)
    agentrr("ingest", otlp("team.jsonl", *agents, reply(3, 2), reply(5, 4), reply(6, 2)))
    rows = agentrr.json("show", "team", "--brief")["story"]
    assert [(row["agent"], row.get("depth", 0)) for row in rows] == [
        ("boss", 0),
        ("clerk", 1),
        ("boss", 0),
    ]


def test_a_failure_is_told_by_the_line_that_explains_it(agentrr):
    trace = 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7'
    noisy = "\x1b[1mbuilding\x1b[0m\nfatal: no such branch\n"
    steps = tool("run", "a", None, error=trace), tool("run", "b", noisy, error="exit code 2")
    agentrr("ingest", log("broken", *steps))
    errors = story(agentrr, "broken")[1::2]
    assert errors == ["error: KeyError: 7", "error: exit code 2: fatal: no such branch"]


def test_a_long_run_takes_a_line_a_step_and_its_json_comes_in_bounded_pages(agentrr):
    steps = [tool("write_file", {"path": f"a/{n}", "text": "x " * 900}, "ok") for n in range(160)]
    talk = [user(f"{n} " + "word " * 2000) for n in range(30)]
    agentrr("ingest", log("long", *steps, llm(talk, "done")))
    assert len(story(agentrr, "long", "--brief", "--limit", 160)) == 160
    assert len(story(agentrr, "long")) < 180
    labels, more = [], []
    while True:
        page = agentrr.json("show", "long", "--brief", *more)
        assert len(json.dumps(page)) < 20_000
        labels += [row["step"] for row in page["story"]]
        if page["next"] is None:
            break
        more = ["--from", page["next"]]
    assert labels == [step["step"] for step in agentrr.json("show", "long")["steps"]]
    step = agentrr.json("show", "long", "--step", "llm#1", "--brief", "--limit", 2)
    texts = [message["parts"][0]["content"] for message in step["messages"]]
    assert [(text[:2], text[2000:]) for text in texts] == [("28", "…[cut]"), ("29", "…[cut]")]
    assert step["messages_left_out"] == 28


def test_every_format_fits_a_narrow_screen(agentrr, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    formats = ("claude-code", "codex", "tau-bench", "key-value", "openai-agents")
    agentrr("ingest", *(FIXTURES / "formats" / name for name in formats))
    for run in agentrr.json("ls")["runs"]:
        lines = agentrr("show", run["id"]).out.split("\n\n")[1].splitlines()
        assert lines and max(map(len, lines)) <= 50
