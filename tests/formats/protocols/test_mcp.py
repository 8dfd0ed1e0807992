"""The MCP server."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters

from support.agents import EXAMPLE, calling, llm, program, tool, tool_run
from support.driver import COMMAND, write_lines


def test_the_mcp_client_lists_and_calls_tools(agentrr):
    server = StdioServerParameters(
        command=sys.executable, args=[*COMMAND[1:], "mcp", str(EXAMPLE / "refund.jsonl")]
    )
    arguments = {"order_id": "A-17", "amount": 39.9}

    async def talk():
        async with Client(server) as client:
            listed = await client.list_tools()
            return listed.tools, [await client.call_tool("issue_refund", arguments) for _ in "12"]

    tools, (first, second) = asyncio.run(talk())
    assert [(t.name, t.input_schema["required"]) for t in tools] == [
        ("look_up_order", ["order_id"]),
        ("issue_refund", ["order_id", "amount"]),
    ]
    assert (first.is_error, json.loads(first.content[0].text)["refunded"]) == (False, 39.9)
    assert second.is_error and "recorded once" in second.content[0].text


def test_failures_prefixes_and_bad_messages(agentrr):
    name = "mcp__bank__pay"
    write_lines("run.jsonl", [llm("go", calling((name, {}))), tool(name, {}, error="declined")])
    messages = [
        {"id": 1, "method": "tools/call", "params": {"name": "pay"}},
        {"id": 2, "method": "tools/call", "params": {"name": "other"}},
        {"method": "notifications/initialized"},
    ]
    sent = "\n".join([*map(json.dumps, messages), "{oops"]).encode()
    done = agentrr("mcp", "run.jsonl", "--prefix", "mcp__bank__", stdin=sent)
    first, *errors = map(json.loads, done.out.splitlines())
    assert first["result"] == {"content": [{"type": "text", "text": "declined"}], "isError": True}
    assert [reply["error"]["code"] for reply in errors] == [-32602, -32700]
    assert "name a RUN" in agentrr("mcp", code=2).err
    assert f"the run's are {name}" in agentrr("mcp", "run.jsonl", "--only", "x", code=2).err


CLIENT = f"""
    import subprocess
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    only_path = dict(PATH=os.environ["PATH"])
    server = subprocess.Popen({[*COMMAND, "mcp"]!r}, env=only_path, **pipes)

    def rpc(method, **params):
        print(json.dumps(dict(id=1, method=method, params=params)), file=server.stdin)
        return json.loads(server.stdout.readline())["result"]

    rpc("initialize")
"""


def test_inside_a_replay_it_is_a_mock_and_its_calls_are_counted(agentrr, capfd):
    tool_run(("pay", {"amount": 5}, {"ok": True}))
    steps = """
    ask(user())
    print(rpc("tools/call", name="pay", arguments=dict(amount=5))["structuredContent"])
    """
    result = agentrr.json("replay", "run.jsonl", *program(CLIENT + steps))
    assert (result["identical"], result["tool_calls"]) == (True, 1)
    assert capfd.readouterr().err == "{'ok': True}\n"


def test_an_agent_that_also_has_the_real_tool_gets_no_reply(agentrr):
    tool_run(("pay", {"amount": 5}, {"ok": True}))
    steps = """
    tools = [*rpc("tools/list")["tools"], {"name": "pay"}]
    body = json.dumps({"model": "m", "messages": [user()], "tools": tools}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    """
    result = agentrr.json("replay", "run.jsonl", *program(CLIENT + steps), code=1)
    assert result["served"] == 0 and "--only" in result["misses"][0]["message"]
