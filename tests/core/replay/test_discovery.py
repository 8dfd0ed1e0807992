"""Tools, hand-offs, graph nodes and retrievals that replay with few flags or none."""

import shutil
import sys
from pathlib import Path

import pytest

from support.agents import (
    EXAMPLE,
    calling,
    llm,
    load,
    model_process,
    program,
    tool,
    tool_run,
    tools_that_ran,
    user,
)
from support.driver import write_lines

REFUND = ("refund", {"amount": 5}, {"ok": True})
MONEY = """
    class Payments:
        def send(self, amount): ran("send")
"""
KIT = """
    from kit.money import Payments

    class Lookup:
        name = "order"
        def _run(self, id, run_manager=None): ran("order")

    def tool(name): return lambda function: function

    def make_search():
        @tool("policy")
        def _search(query) -> str: ran("policy")
        return _search

    TOOLS = [Lookup()._run, make_search(), tool("refund")(Payments().send)]
"""


@pytest.fixture
def replay(agentrr, capfd):
    """Returns the result as JSON, and the lines that the agent printed."""

    def run(*words, code=0):
        result = agentrr.json("replay", "run.jsonl", *words, code=code)
        return result, capfd.readouterr().err.splitlines()

    return run


def statuses(check):
    return {row["step"]: row["status"] for row in check["steps"]}


@pytest.mark.parametrize("flags", [["--tools", "kit"], ["--offline"]])
def test_a_class_a_closure_and_a_method_need_no_flag_each(replay, flags):
    tool_run(("order", {"id": 1}, {"total": 5}), ("policy", {"query": "q"}, "30 days"), REFUND)
    program("", "kit/__init__.py")
    program(MONEY, "kit/money.py")
    program(KIT, "kit/tools.py")
    agent = program("""
        from kit.tools import TOOLS
        ask(user())
        print([run(value) for run, value in zip(TOOLS, (1, "q", 5))])
    """)
    assert replay("--check", *flags, *agent)[0]["ok"]
    result, printed = replay(*flags, *agent)
    assert printed == ["[{'total': 5}, '30 days', {'ok': True}]"]
    assert (result["identical"], result["tool_calls"], tools_that_ran()) == (True, 3, [])


@pytest.mark.parametrize(
    ("flags", "python_flags", "source", "note"),
    [
        ([], [], "def refund(amount): ...", "give --offline, or --tools agent.py"),
        (["--offline"], [], "refund = lambda amount: 0", "no Python function found"),
        (["--tools", "agent"], ["-I"], "def refund(amount): ...", "without -I"),
    ],
)
def test_check_fails_where_the_replay_would_stop(replay, flags, python_flags, source, note):
    tool_run(REFUND)
    program("def refund(amount): ...", "never_imported.py")
    agent = program(source + "\nask(user())", flags=python_flags)
    check, _ = replay("--check", *flags, *agent, code=1)
    assert note in check["steps"][1]["notes"][0]
    assert replay(*flags, *agent, code=1)[0]["misses"][0]["reason"] == "no_stand_in"


def system(text):
    return {"role": "system", "content": text}


def one_call(name, arguments, result, prompts=("Route.", "Route."), agents=(None, None)):
    """Writes the run, and returns an agent whose tool gives `answer()`."""
    reply = calling((name, arguments))
    history = [user(), reply, {"role": "tool", "tool_call_id": "c0", "content": result}]
    first = llm([system(prompts[0]), user()], reply, agent=agents[0])
    write_lines("run.jsonl", [first, llm([system(prompts[1]), *history], "done", agent=agents[1])])
    return f"""
        reply = ask({system(prompts[0])}, user())
        result = dict(role="tool", tool_call_id="c0", content=answer())
        print(ask({system(prompts[1])}, user(), reply, result)["content"])
    """


@pytest.mark.parametrize(
    ("name", "arguments", "run", "is_handoff"),
    [
        ("transfer_to_billing", {}, {"prompts": ("Route.", "Bill.")}, True),
        ("transfer_to_agent", {"to": "Billing"}, {"agents": ("Triage", "Billing")}, True),
        ("transfer_to_human", {}, {}, False),
        ("transfer_to_account", {"amount": 5}, {"prompts": ("Route.", "Sum up.")}, False),
    ],
)
def test_a_hand_off_needs_no_flag_if_another_agent_took_over(
    replay, name, arguments, run, is_handoff
):
    source = one_call(name, arguments, "ok", **run)
    agent = program("\n        def answer(): return 'ok'" + source)
    code = int(not is_handoff)
    assert replay("--check", *agent, code=code)[0]["ok"] == is_handoff
    result, _ = replay(*agent, code=code)
    assert (result["llm_calls"], result["live"]) == (2 if is_handoff else 0, 0)


def test_a_tool_with_no_stand_in_fails_and_the_model_gets_the_recorded_result(agentrr, replay):
    source = one_call("refund", {"amount": 5}, '{"ok": true}')
    agent = program(
        """
        def answer():
            try:
                return urllib.request.urlopen("http://shop.test/refunds", b"{}").read().decode()
            except OSError as error:
                return f"failed: {error}"
    """
        + source
    )
    assert "needs --offline" in agentrr("replay", "run.jsonl", "--fill-results", *agent, code=2).err
    check, _ = replay("--check", "--offline", "--fill-results", *agent)
    assert (statuses(check)["tool:refund"], check["runs_for_real"]) == ("filled", ["tool:refund"])
    result, printed = replay("--offline", "--fill-results", *agent)
    assert (printed, result["identical"], result["tool_calls"]) == (["done"], True, 1)
    assert [entry["host"] for entry in result["blocked"]] == ["shop.test"]


def node(name, output, **more):
    return tool(name, {"state": 1}, output, kind="other", id=name, parent="graph") | more


GRAPH = """
    from typing import Literal
    from pydantic import BaseModel

    class Page(BaseModel):
        text: str
        type: Literal["Page"] = "Page"

    def load_customer(state): ran("load_customer"); return {"tier": "plus"}
    def retrieve(state): ran("retrieve"); return {"pages": [Page(text="today's")]}
    def notify(state): ran("notify"); return {}

    print(load_customer({}), retrieve({})["pages"][0].text)
    ask(user())
    notify({})
"""


@pytest.fixture
def graph(agentrr):
    found = {"documents": [{"content": "30 days"}]}
    steps = [
        node("graph", "done", parent=None),
        node("load_customer", "gold"),
        node("retrieve", {"pages": [{"text": "30 days", "type": "Page"}]}),
        tool("vector_search", "q", found, kind="retrieval", parent="retrieve"),
        llm("go", "done", parent="graph"),
        node("notify", None),
    ]
    write_lines("run.jsonl", steps)
    return program(GRAPH)


def test_graph_nodes_are_stood_in_for_by_name(replay, graph):
    flags = [
        "--tool=load_customer",
        "--tool=notify=agent:notify",
        "--tool=vector_search=agent:retrieve",
    ]
    result, printed = replay(*flags, *graph)
    assert (printed, tools_that_ran()) == (["{'tier': 'gold'} 30 days"], [])
    assert (result["identical"], result["served"]) == (True, 4)
    assert "the input of notify" in result["unchecked"]


def test_a_vector_search_passes_the_check_only_with_a_stand_in(replay, graph):
    check, _ = replay("--check", *graph, code=1)
    assert statuses(check)["retrieval:vector_search"] == "missing"
    check, _ = replay("--check", "--offline", *graph)
    assert statuses(check) == {
        "retrieve": "stand_in",
        "retrieval:vector_search": "skipped",
        "llm#1": "rebuilt",
    }
    assert check["runs_for_real"] == ["load_customer", "notify"]
    result, printed = replay("--offline", *graph)
    assert (printed, result["identical"]) == (["{'tier': 'plus'} 30 days"], True)
    assert tools_that_ran() == check["runs_for_real"]


def test_a_retriever_returns_the_documents_that_it_declares(replay):
    found = {"documents": [{"content": "30 days"}]}
    write_lines("run.jsonl", [tool("Policies", "q", found, kind="retrieval"), llm("go", "done")])
    agent = program("""
        from pydantic import BaseModel

        class Page(BaseModel):
            page_content: str

        class Policies:
            def _get_relevant_documents(self, query) -> list[Page]: ran("search")

        print(Policies()._get_relevant_documents("q"))
        ask(user())
    """)
    assert replay("--tool", "Policies", *agent)[1] == ["[Page(page_content='30 days')]"]


def test_a_query_that_was_recorded_as_text_and_is_now_a_dict_is_a_miss(replay):
    write_lines("run.jsonl", [tool("docs", "q", [], kind="retrieval"), llm("go", "done")])
    agent = program("def search(state): ran('search')\nsearch({'question': 'q'})")
    result, _ = replay("--tool", "docs=agent:search", *agent, code=1)
    assert (result["misses"][0]["reason"], tools_that_ran()) == ("differs", [])


def test_record_watches_a_function_under_the_name_it_was_registered_with(agentrr):
    with model_process(EXAMPLE / "model.py") as model:
        shop = (
            (EXAMPLE / "shop.py")
            .read_text()
            .replace("def issue_refund", "@tool('issue_refund')\ndef _pay")
        )
        Path("shop.py").write_text(
            f"def tool(name): return lambda f: f\n{shop}\nissue_refund = _pay"
        )
        shutil.copy(EXAMPLE / "agent.py", ".")
        agentrr(
            "record",
            "--name=r",
            "--upstream",
            model,
            "--tools=shop",
            "--",
            sys.executable,
            "agent.py",
        )
    watched = [step.title for step in load("r").steps if step.kind == "tool" and not step.derived]
    assert watched == ["look_up_order", "issue_refund"]


def test_a_tool_that_is_imported_after_a_call_to_a_hard_coded_address_is_mocked(replay):
    tool_run(REFUND)
    program("def refund(amount): ran('refund')", "money.py")
    agent = program("""
        os.environ["OPENAI_BASE_URL"] = "http://gateway.test/v1"
        ask(user())
        from money import refund
        print(refund(5))
    """)
    assert (replay("--offline", *agent)[1], tools_that_ran()) == (["{'ok': True}"], [])
