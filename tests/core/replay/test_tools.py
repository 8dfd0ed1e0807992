"""Python tools answer from the recording, and their bodies do not run."""

import json
import sys
from pathlib import Path

import pytest

from support.agents import calling, llm, program, tool, tool_run, tools_that_ran, user
from support.driver import write_lines

REFUND = ("refund", {"amount": 5}, {"ok": True})
TOOLS = """
    def refund(amount):
        ran("refund")
        return {"ok": False}
"""
USE = """
    ask(user())
    print(refund(amount=5))
"""


@pytest.fixture
def replay(agentrr, capfd):
    """Returns the result as JSON, and the lines that the agent printed."""

    def run(*words, code=0):
        result = agentrr.json("replay", "run.jsonl", *words, code=code)
        return result, capfd.readouterr().err.splitlines()

    return run


def test_decorated_async_and_nested_functions_keep_their_signatures(replay):
    tool_run(("a", {"x": 1}, {"r": "a"}), ("b", {"x": 2}, [2]), ("c", {"x": 3}, 3), ("d", {}, "hi"))
    agent = program("""
        import asyncio, inspect
        KEPT = {}

        def register(function):
            KEPT[function.__name__] = function
            return "the framework's own object"

        @register
        def a(x: int, *, unit: str = "m") -> dict:
            "The doc."
            ran("a")

        @register
        async def b(x): ran("b")

        class Toolbox:
            def c(self, context, x): ran("c")

        def factory():
            def d(): ran("d")
            return d

        ask(user())
        print(KEPT["a"](1), asyncio.run(KEPT["b"](x=2)), Toolbox().c(object(), 3) + 1, factory()())
        a, b = KEPT.values()
        print(inspect.signature(a), a.__doc__, inspect.iscoroutinefunction(b))
        print(__name__, os.path.basename(__file__))
    """)
    result, printed = replay("--tools", "agent", *agent)
    assert printed == [
        "{'r': 'a'} [2] 4 hi",
        "(x: int, *, unit: str = 'm') -> dict The doc. True",
        "__main__ agent.py",
    ]
    assert (result["identical"], result["tool_calls"], tools_that_ran()) == (True, 4, [])


@pytest.mark.parametrize(
    ("flags", "agent"),
    [
        (["--tools", "kit.money"], "from kit.money import refund" + USE),
        (["--tools", "kit"], "from kit.money import refund" + USE),
        (["--tools", "kit/money.py"], "from kit.money import refund" + USE),
        (["--tools", "kit.money"], "ask(user())\nfrom kit.money import refund\nprint(refund(5))"),
        (["--tool", "refund=kit.money:pay"], "from kit.money import pay as refund" + USE),
        (["--tools", "__main__"], TOOLS + USE),
    ],
    ids=["module", "package", "file", "late import", "other name", "main"],
)
def test_ways_to_name_a_tool(replay, flags, agent):
    tool_run(REFUND)
    program(TOOLS + TOOLS.replace("def refund(amount)", "def pay(amount)"), "kit/money.py")
    result, printed = replay(*flags, *program(agent.replace("\n    ", "\n")))
    assert (printed, result["identical"], tools_that_ran()) == (["{'ok': True}"], True, [])


@pytest.mark.parametrize("target", ["kit.cli", "__main__"])
def test_a_module_run_with_dash_m(replay, target):
    tool_run(REFUND)
    program(TOOLS + USE, "kit/cli.py")
    result, printed = replay("--tools", target, "--", sys.executable, "-m", "kit.cli")
    assert (printed, result["identical"], tools_that_ran()) == (["{'ok': True}"], True, [])


def test_calls_match_by_arguments_and_then_in_recorded_order(replay):
    tool_run(("f", {"n": 1}, "first"), ("f", {"n": 2}, "other"), ("f", {"n": 1}, "second"))
    agent = program("""
        def f(n): ran("f")
        ask(user())
        print(f(2), f(1), f(1))
        for n in (1, 7):
            try:
                f(n)
            except RuntimeError as error:
                print(type(error).__name__)
    """)
    result, printed = replay("--tools", "agent", *agent, code=1)
    assert printed == ["other first second", "ReplayMiss", "ReplayMiss"]
    assert [miss["reason"] for miss in result["misses"]] == ["exhausted", "differs"]
    assert result["misses"][1]["changes"] == [{"path": "input.n", "a": 1, "b": 7}]
    assert tools_that_ran() == []


def test_arguments_and_results_take_the_types_that_the_function_declares(replay):
    order = {"order": {"id": "7", "due": "2026-03-01T00:00:00Z"}}
    tool_run(("text", {}, {"a": 1}), ("dumped", {}, {"a": 1}), ("typed", order, [{"total": 3}]))
    agent = program("""
        import dataclasses, datetime

        @dataclasses.dataclass
        class Order:
            id: int
            due: datetime.datetime
            note: str = "a default"

        @dataclasses.dataclass
        class Bill:
            total: int

        def text() -> str: ...
        def dumped(): return json.dumps({})
        def typed(order: Order) -> "list[Bill]": ...

        ask(user())
        due = datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc)
        print([text(), dumped(), typed(Order(7, due))])
    """)
    assert replay("--tools", "agent", *agent)[1] == ["""['{"a":1}', '{"a":1}', [Bill(total=3)]]"""]


CHAIN = """Traceback (most recent call last):
  File "agent.py", line 3, in refund
OSError: reset

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "agent.py", line 5, in refund
__main__.Declined: card expired

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "framework.py", line 9, in run
framework.ToolError: card expired
"""


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ({"error": CHAIN}, "raised Declined: card expired"),
        ({"output": {"error": "card expired"}}, "returned {'error': 'card expired'}"),
        ({"output": f"Error: {CHAIN}"}, "returned Error: Traceback (most recent call last):"),
    ],
)
def test_a_recorded_failure_happens_again(replay, failure, expected):
    write_lines("run.jsonl", [llm("go", calling(REFUND[:2])), tool(*REFUND[:2], **failure)])
    agent = program("""
        class Declined(Exception):
            def __init__(self, code, reason): ...

        def refund(amount): ran("refund")

        ask(user())
        try:
            print("returned", refund(5))
        except Declined as error:
            print("raised Declined:", error)
    """)
    assert replay("--tools", "agent", *agent)[1][0] == expected


@pytest.mark.parametrize(
    ("flags", "python_flags", "tools", "advice"),
    [
        ([], [], TOOLS, "--tools MODULE"),
        (["--tools", "agent"], ["-I"], TOOLS, "did not load"),
        (["--tools", "absent"], [], TOOLS, "has not loaded absent"),
        (["--tools", "twin"], [], TOOLS + "    if False: import twin\n", "No function refund"),
        (["--tools", "agent"], [], "\n    refund = lambda amount: ran('x')", "--tool refund="),
        (["--tools", "agent"], [], "\n    def refund(amount): yield ran('x')", "returns a result"),
        (["--live-tools", "other"], [], TOOLS, "--live-tools refund"),
    ],
    ids=["no flag", "no hook", "no module", "wrong module", "no def", "generator", "other live"],
)
def test_a_reply_is_withheld_unless_the_mock_is_there(replay, flags, python_flags, tools, advice):
    tool_run(REFUND, ("other", {}, 1))
    program(TOOLS, "twin.py")
    result, _ = replay(*flags, *program(tools + USE, flags=python_flags), code=1)
    (miss,) = result["misses"]
    assert (miss["reason"], miss["step"], result["served"]) == ("no_stand_in", "llm#1", 0)
    assert advice in miss["message"] and "refund" in miss["message"]
    assert tools_that_ran() == []


def test_a_tool_file_that_is_run_without_an_import_is_stopped(replay):
    tool_run(REFUND)
    program(TOOLS + "    refund(5)\n", "money.py")
    agent = program("import runpy\nrunpy.run_path('money.py')")
    _, printed = replay("--tools", "money.py", *agent, code=1)
    assert "cannot be stood in for" in printed[-1] and tools_that_ran() == []


def test_a_final_answer_needs_no_flag_and_an_unanswered_call_does(replay):
    agent = program(
        TOOLS + "    if ask(user())['tool_calls'][0]['function']['name'] == 'refund': refund(5)"
    )
    write_lines("run.jsonl", [llm("go", calling(("final_result", {"decision": "no"})))])
    assert replay(*agent)[0]["identical"]
    write_lines("run.jsonl", [llm("go", calling(REFUND[:2]))])
    assert replay(*agent, code=1)[0]["misses"][0]["reason"] == "no_stand_in"
    assert replay("--tools", "agent", *agent, code=1)[0]["misses"][0]["reason"] == "not_recorded"
    assert tools_that_ran() == []


@pytest.mark.parametrize(
    ("flags", "python_flags"),
    [([], []), (["--tools", "absent"], []), (["--tools", "agent"], ["-E"])],
)
def test_an_agent_that_calls_a_tool_first_is_not_started_unprotected(agentrr, flags, python_flags):
    write_lines("run.jsonl", [tool(*REFUND), llm("go", "done")])
    source = TOOLS + "    refund(5)\n    ask(user())"
    refused = agentrr("replay", "run.jsonl", *flags, *program(source, flags=python_flags), code=2)
    assert "called refund before any model answered" in refused.err
    assert agentrr.json("replay", "run.jsonl", "--tools", "agent", *program(source))["served"] == 2
    assert tools_that_ran() == []


def test_a_tool_that_no_reply_asks_for_is_guarded_too(replay):
    write_lines("run.jsonl", [llm("go", "Action: refund"), tool(*REFUND)])
    result, _ = replay(*program(TOOLS + USE), code=1)
    assert (result["misses"][0]["reason"], tools_that_ran()) == ("no_stand_in", [])


def two_turns():
    reply = calling(REFUND[:2])
    history = [user(), reply, {"role": "tool", "tool_call_id": "c0", "content": '{"ok": true}'}]
    write_lines("run.jsonl", [llm("go", reply), llm(history, "done")])
    return """
    reply = ask(user())
    ask(user(), reply, {"role": "tool", "tool_call_id": "c0", "content": json.dumps(refund(5))})
    """


def test_a_result_that_the_mock_did_not_give_ends_the_replay(replay):
    agent = program(TOOLS + "    refund = lambda amount: {'ok': True}" + two_turns())
    result, _ = replay("--tools", "agent", *agent, code=1)
    assert (result["misses"][0]["reason"], result["served"], result["live"]) == ("bypassed", 1, 1)


@pytest.mark.parametrize(
    ("flags", "path"),
    [
        (["--live-tools"], "messages[2].ok"),
        (["--live-tools", "refund", "--tools", "agent"], "output.ok"),
    ],
)
def test_a_live_result_is_checked_against_the_recording(replay, flags, path):
    result, _ = replay(*flags, *program(TOOLS + two_turns()), code=1)
    assert result["misses"][0]["changes"] == [{"path": path, "a": True, "b": False}]
    assert (result["live"], tools_that_ran()) == (1, ["refund"])
    result, _ = replay(*flags, *program(TOOLS.replace("False", "True") + two_turns()))
    assert (result["identical"], result["live"], result["served"]) == (True, 1, 2)


def test_a_live_tool_that_returns_the_recorded_error_is_identical(replay):
    tool_run(("refund", {"amount": 5}, {"error": "closed"}))
    agent = program("\n    def refund(amount): return {'error': 'closed'}" + USE)
    assert replay("--tools", "agent", "--live-tools", "refund", *agent)[0]["live"] == 1


def test_steps_inside_a_mocked_tool_are_not_required(replay):
    inner = llm("inner", "x", parent="t")
    write_lines("run.jsonl", [llm("go", calling(REFUND[:2])), tool(*REFUND, id="t"), inner])
    result, _ = replay("--tools", "agent", *program(TOOLS + USE))
    assert (result["served"], result["unused"]) == (2, 0)


def test_freeze_pins_the_clock_and_the_seed(replay):
    step = llm("Today is 2024-02-29", "A", time="2024-02-29T12:00:00Z", params={"seed": 7})
    write_lines("run.jsonl", [step])
    agent = program("""
        import datetime, random, time
        print(time.time(), datetime.datetime.now(datetime.timezone.utc), time.strftime("%Y"))
        print(random.random() == random.Random(7).random(), type(datetime.date.today()))
        today = datetime.datetime.utcnow().date()
        body = {"model": "m", "seed": 7, "messages": [user(f"Today is {today}")]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        urllib.request.urlopen(url, json.dumps(body).encode())
    """)
    assert replay(*agent, code=1)[0]["missed"] == 1
    printed = replay("--freeze", *agent)[1]
    assert printed == [
        "1709208000.0 2024-02-29 12:00:00+00:00 2024",
        "True <class 'datetime.date'>",
    ]


def test_the_hook_needs_no_agentrr_and_keeps_the_agents_own_sitecustomize(replay, monkeypatch):
    tool_run(REFUND)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('own sitecustomize')")
    monkeypatch.setenv("PYTHONPATH", "site")
    loaded = (
        "    import sys\n    print(json.dumps([name for name in sys.modules if 'agentrr' in name]))"
    )
    _, printed = replay("--tools", "agent", *program(TOOLS + USE + loaded))
    assert printed[:2] == ["own sitecustomize", "{'ok': True}"]
    assert {name.partition(".")[0] for name in json.loads(printed[2])} == {"_agentrr_hook"}
