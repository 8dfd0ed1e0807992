"""Real frameworks, unedited and at their pinned versions, replayed from their own exports."""

import json
from pathlib import Path

import pytest

from agentrr.replay.server.exchange import Wire
from support.agents import (
    calling,
    llm,
    load,
    model_process,
    post,
    program,
    serve,
    tool,
    tools_that_ran,
    user,
)
from support.driver import write_lines
from support.environments import frameworks_python
from support.namespaces import needs_namespaces
from support.stacks import MODEL, agent_of, trace

pytestmark = pytest.mark.heavy


@needs_namespaces
@pytest.mark.parametrize(
    ("variant", "decision", "calls"), [("tool-result", "decline", 4), ("tool-retry", "approve", 5)]
)
def test_the_recorded_decision_is_made_again(agentrr, stack, variant, decision, calls):
    export = trace(stack, variant)
    done = agentrr.process("replay", export, "--offline", "--json", *agent_of(stack)[2:])
    assert (done.json["isolation"], done.json["blocked"]) == ("namespace", [])
    (printed,) = [line for line in done.err.splitlines() if line.startswith('{"decision"')]
    assert json.loads(printed)["decision"] == decision
    counts = [done.json[key] for key in ("llm_calls", "tool_calls", "missed", "unused", "live")]
    assert counts == [calls, calls, 0, 0, 0] and not Path("ran.txt").exists()


def test_a_changed_prompt_stops_at_the_first_call(agentrr, stack, monkeypatch):
    monkeypatch.setenv("VARIANT", "prompt")
    export = trace(stack, "baseline")
    done = agentrr("replay", export, *agent_of(stack), code=1)
    assert "diverged at llm#1" in done.words
    assert "Go by the delivery terms" in done.words and "Decline whenever" in done.words


def test_a_recording_replays_byte_for_byte_twenty_times(agentrr, stack):
    with model_process(MODEL) as url:
        agentrr.process("record", "--name", "real", "--upstream", url, *agent_of(stack))
    Path("ran.txt").unlink()
    result = agentrr.process("replay", "real", "--json", *agent_of(stack)).json
    assert (result["served"], result["unchecked"], Path("ran.txt").exists()) == (8, [], False)
    run = load("real")
    wires = [Wire.of(step) for step in run.steps if step.kind == "llm"]
    for _ in range(20):
        replies, _ = serve(
            run, lambda at: [post(at + w.path, w.request.encode())[1] for w in wires]
        )
        assert replies == [wire.response.encode() for wire in wires]


@pytest.mark.parametrize("stack", ["openai-openinference"], indirect=True)
@pytest.mark.parametrize("variant", ["attr-count-limit", "attr-length-limit"])
def test_an_export_cut_by_limits_runs_no_tool(agentrr, stack, variant):
    export = trace(stack, variant)
    result = agentrr.json("replay", export, *agent_of(stack))
    assert (result["served"], Path("ran.txt").exists()) == (8, False)
    assert result["unchecked"]


DECORATED = {
    "pydantic-ai": """
        os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")
        from pydantic import BaseModel
        from pydantic_ai import Agent, RunContext

        class Receipt(BaseModel):
            paid: int

        agent = Agent("openai-chat:m", deps_type=str)

        @agent.tool
        async def refund(ctx: RunContext[str], amount: int, note: str = "") -> Receipt:
            ran("refund")

        print(agent.run_sync("go", deps="secret").output)
    """,
    "langgraph-openinference": """
        import asyncio
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI

        @tool
        async def refund(amount: int, note: str = "") -> dict:
            "Pay back."
            ran("refund")

        model = ChatOpenAI(model="m").bind_tools([refund])
        reply = model.invoke("go")
        result = asyncio.run(refund.ainvoke(reply.tool_calls[0]))
        print(model.invoke([user(), reply, result]).content)
    """,
}


@pytest.mark.parametrize("framework", DECORATED)
def test_a_tool_under_a_frameworks_decorator_in_the_main_script(agentrr, framework):
    reply = calling(("refund", {"amount": 5}))
    history = [user(), reply, {"role": "tool", "tool_call_id": "c0", "content": '{"paid": 5}'}]
    steps = [llm("go", reply), tool("refund", {"amount": 5}, {"paid": 5}), llm(history, "done")]
    write_lines("run.jsonl", steps)
    program(DECORATED[framework])
    agent = ["--tools", "agent", "--", frameworks_python(), "agent.py"]
    done = agentrr.process("replay", "run.jsonl", *agent)
    assert done.out.startswith("done\n") and "2 model calls, 1 tool call" in done.out
    assert tools_that_ran() == []
