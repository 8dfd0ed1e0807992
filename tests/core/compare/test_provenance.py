"""`blame`: where a value came from."""

import json

import pytest

from support.driver import FIXTURES, write_lines
from support.traces import assistant, chat_span, otlp, result, span, tool_span, user

SYSTEM = {"role": "system", "content": "You book vans. The deposit is 1,200 EUR. Take 2 keys."}
ASK = user("A van for May 20th, please. I am member m-7781.")
QUOTE = {"van": {"plate": "B-XY 991", "price": 94.8, "seats": 2}, "member": "M-7781"}
TERMS = "Any booking may be cancelled free of charge within 48 hours of pick-up."
BOOKING = {
    "member": "M-7781",
    "day": "2026-05-20",
    "price": "94.80 EUR",
    "deposit": 1200,
    "notice": "48 hours",
    "total": 1294.8,
    "seats": 2,
}
LOOK = assistant(None, ("a", "quote", {"member": "M-7781"}), ("b", "terms", {}))
BOOK = assistant(None, ("c", "book", BOOKING))
KNOWN = [SYSTEM, ASK, LOOK, result("a", QUOTE), result("b", TERMS)]
SMOLAGENTS = "frameworks/smolagents.jsonl"
TOOLS = {"gen_ai.tool.definitions": json.dumps([{"name": "book"}])}


def store(agentrr, *spans, name="van"):
    agentrr("ingest", otlp(f"{name}.jsonl", *spans))


@pytest.fixture
def van(agentrr):
    done = [*KNOWN, BOOK, result("c", BOOKING | {"ref": "R-5512"})]
    store(
        agentrr,
        chat_span(1, KNOWN[:2], LOOK, TOOLS),
        chat_span(2, KNOWN, BOOK, TOOLS),
        chat_span(3, done, assistant("Booked as R-5512 for 1,294.80 EUR in all."), TOOLS),
    )


def sources(agentrr, *words, run="van"):
    found = agentrr.json("blame", run, *words)["sources"]
    return [(source["kind"], source["step"], source["path"]) for source in found]


def test_each_kind_of_source(agentrr, van):
    expected = {
        "member": ("user", "llm#1", "input[1]"),  # the results only echo it
        "day": ("user", "llm#1", "input[1]"),
        "deposit": ("prompt", "llm#1", "input[0]"),
        "price": ("tool_result", "tool:quote", "output.van.price"),
        "notice": ("document", "tool:terms", "output"),
        "total": ("model", "llm#2", "calls.book.total"),
    }
    for key, source in expected.items():
        assert sources(agentrr, f"tool:book.input.{key}") == [source]
    assert sources(agentrr, "--value", "94.8") == [expected["price"]]
    assert sources(agentrr, "outcome", "--value", "1294.8") == [expected["total"]]
    assert sources(agentrr, "llm#2.calls.book.price") == sources(agentrr, "book.price")


def test_the_text_marks_the_snippet_and_gives_the_way(agentrr, van):
    assert agentrr("blame", "van", "tool:book.input.deposit").out.splitlines()[:4] == [
        "Value   1200 at tool:book.input.deposit",
        "From    the prompt, at llm#1.input[0]",
        "        …u book vans. The deposit is «1,200» EUR. Take 2 keys.",
        "Then    llm#2.calls.book.deposit > tool:book.input.deposit",
    ]
    assert "made it up or computed it" in agentrr("blame", "van", "book.total").words


def test_a_short_value_may_match_by_chance(agentrr, van):
    found = agentrr.json("blame", "van", "book.seats")["sources"]
    assert [(s["kind"], s["by_chance"], s["likeliest"]) for s in found] == [
        ("prompt", True, False),
        ("tool_result", True, True),
    ]
    assert "may be chance" in agentrr("blame", "van", "book.seats").words
    assert "chance" not in agentrr("blame", "van", "book.member").words


def test_an_object_and_a_sentence_are_followed_part_by_part(agentrr, van):
    parts = agentrr.json("blame", "van", "outcome")["parts"]
    assert [(part["value"], part["sources"][0]["step"]) for part in parts] == [
        ("R-5512", "tool:book"),
        ("1,294.80", "llm#2"),
    ]
    assert len(agentrr.json("blame", "van", "tool:book.input")["parts"]) == len(BOOKING)
    assert "price = 94.80 EUR: from a tool's" in agentrr("blame", "van", "tool:book.input").words


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tool:book.input.cost"], "there is tool:book.input.member, tool:book.input.day"),
        (["tool:pay.input"], "no step tool:pay"),
        (["outcome.total"], "nothing at outcome.total"),
        (["tool:terms.input"], "is empty"),
        (["--value", "7781"], "It is a piece of m-7781"),
        (["--value", " "], "empty"),
        (["outcome", "--value", "94.8"], "does not hold 94.8"),
        ([], "name a path"),
    ],
)
def test_nothing_to_follow(agentrr, van, words, message):
    assert message in agentrr("blame", "van", *words, code=2).err


IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.test/b"}}]}


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (json.dumps([SYSTEM, ASK])[:-20], "cut_input"),
        (json.dumps([SYSTEM, user("__REDACTED__")]), "redacted"),
        (json.dumps([SYSTEM, IMAGE]), "attachment"),
        (None, "no_input"),
    ],
)
def test_a_gap_could_hide_the_source(agentrr, asked, code):
    recorded = {"gen_ai.output.messages": json.dumps([assistant("Your code is ZQ-4471.")])}
    recorded |= {"gen_ai.input.messages": asked} if asked else {}
    store(agentrr, chat_span(1, None, None, recorded))
    found = agentrr.json("blame", "van", "--value", "ZQ-4471")
    assert (found["sources"][0]["kind"], found["gaps"][0]["code"]) == ("unknown", code)
    assert "made it up" not in agentrr("blame", "van", "--value", "ZQ-4471").words


def test_text_that_the_program_retrieved_and_pasted_into_the_prompt(agentrr):
    retrieval = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": "cancel",
        "gen_ai.retrieval.documents": json.dumps([{"id": "d1", "content": TERMS}]),
    }
    asked = [user(f"Depot: Kreuzberg-Ost.\n{TERMS}\nQuestion: Can I cancel?")]
    store(
        agentrr,
        span(1, {"input.value": "Can I cancel?"}, end=99),
        span(2, retrieval, parent=1, name="index"),
        chat_span(3, asked, assistant("Within 48 hours, at Kreuzberg-Ost."), parent=1),
    )
    [source] = sources(agentrr, "--value", "48 hours")
    assert source == ("document", "retrieval:index", "output[0].content")
    assert sources(agentrr, "--value", "Kreuzberg-Ost") == [("prompt", "llm#1", "input[0]")]


def test_through_a_sub_agent_and_not_from_what_it_kept_to_itself(agentrr):
    task = "Price a van for M-7781."
    delegate = assistant(None, ("d", "pricer", {"task": task}))
    look = assistant(None, ("a", "quote", {"member": "M-7781"}))
    inner = [user(task), look, result("a", QUOTE)]
    outer = [ASK, delegate, result("d", "It is 94.80 EUR.")]
    store(
        agentrr,
        chat_span(1, outer[:1], delegate),
        tool_span(2, "pricer", json.dumps({"task": task}), "It is 94.80 EUR.", end=55),
        chat_span(3, inner[:1], look, parent=2),
        tool_span(4, "quote", '{"member": "M-7781"}', json.dumps(QUOTE), parent=2),
        chat_span(5, inner, assistant("It is 94.80 EUR."), parent=2),
        chat_span(6, outer, assistant("B-XY 991 costs 94.8.")),
    )
    assert sources(agentrr, "--value", "94.8") == [
        ("tool_result", "tool:quote", "output.van.price")
    ]
    assert sources(agentrr, "tool:quote.input.member") == [("user", "llm#1", "input[0]")]
    guessed = agentrr.json("blame", "van", "--value", "B-XY 991")
    assert (guessed["sources"][0]["kind"], guessed["unseen"][0]["step"]) == ("model", "tool:quote")


@pytest.mark.parametrize("is_carried", [True, False])
def test_through_earlier_turns(agentrr, is_carried):
    session, offer = {"session.id": "s"}, assistant("It is 94.80 EUR.")
    store(
        agentrr,
        chat_span(1, KNOWN[:2], LOOK, session),
        chat_span(2, KNOWN, offer, session),
        name="first",
    )
    asked = [*([*KNOWN, offer] if is_carried else []), user("Book it.")]
    store(agentrr, chat_span(9, asked, BOOK, session, trace="cd" * 16), name="second")
    [source] = agentrr.json("blame", "second", "llm#1.calls.book.price")["sources"]
    assert (source["step"], source["run"]) == ("tool:quote", agentrr.json("show", "first")["id"])
    assert "earlier turn" in agentrr("blame", "second", "--value", "94.8").words
    assert "the call is at llm#1.calls.book" in agentrr("blame", "second", "tool:book", code=2).err


def test_a_log_that_has_only_the_newest_message(agentrr):
    store(
        agentrr,
        tool_span(1, "quote", "{}", json.dumps(QUOTE)),
        chat_span(2, [ASK], assistant("It is 94.80 EUR.")),
    )
    found = agentrr.json("blame", "van", "--value", "94.8")
    assert (found["sources"][0]["step"], found["gaps"][0]["code"]) == (
        "tool:quote",
        "not_in_request",
    )


def test_a_document_that_has_the_words_of_the_search(agentrr):
    search = assistant(None, ("s", "search", {"query": "free of charge"}))
    store(
        agentrr,
        chat_span(1, [ASK], search),
        chat_span(2, [ASK, search, result("s", TERMS)], assistant("It is free of charge.")),
    )
    found = sources(agentrr, "--value", "free of charge")
    assert [source[:2] for source in found] == [("model", "llm#1"), ("document", "tool:search")]


def test_an_argument_that_no_model_gave(agentrr):
    store(agentrr, tool_span(1, "book", '{"depot": "Kreuzberg-Ost"}', "ok"))
    assert sources(agentrr, "book.depot") == [("unknown", "tool:book", "input.depot")]


def test_a_result_retold_as_the_users_words(agentrr):
    found = sources(agentrr, "llm#2.input[3]", "--value", "42.50", run=FIXTURES / SMOLAGENTS)
    assert found == [("tool_result", "tool:get_order", "output.total")]


def test_a_snippet_cannot_act_on_the_terminal(agentrr):
    messages = [user("Use \x1b[2J ZQ-4471"), assistant("ZQ-4471")]
    agentrr("ingest", write_lines("chat.json", [{"messages": messages}]))
    assert "Use \\x1b[2J «ZQ-4471»" in agentrr("blame", "chat", "outcome").out
