"""Each pattern finds its failure, and leaves alone what only looks like it."""

import json
from datetime import date

from support.traffic import START, ingest, llm, many, run, tool


def found(agentrr, *runs, section="failures"):
    """Each group as (pattern, subject, detail), with the names of its runs."""
    ingest(agentrr, *runs)
    groups = agentrr.json("triage")[section]
    assert all(group["runs"] <= 3 for group in groups), groups
    return {
        (g["pattern"], g["subject"], g["detail"]): sorted(hit["name"] for hit in g["examples"])
        for g in groups
    }


def test_an_empty_result_is_judged_against_what_the_tool_usually_gives(agentrr):
    usual = [
        tool("kb", {"documents": [{"id": 1}], "flags": [], "request_id": "r"}),
        tool("screen", {"holds": []}),
        tool("bureau", {"score": 700}),
        tool("think", ""),
        tool("profile", {"name": "Ann", "cards": ["c"], "pets": ["p"]}),
        tool("bash", "hello"),
        tool("policy", {"clauses": ["a"], "total": 1}),
    ]
    assert found(
        agentrr,
        many(6, "good", *usual),
        run("no-documents", tool("kb", {"documents": [], "flags": [], "request_id": "r"})),
        run("repr", tool("kb", "{'documents': [], 'more': False}")),
        run("null", tool("bureau", {"score": None})),
        run("hollow", tool("bureau", {})),
        run("no-clauses", tool("policy", {"clauses": [], "total": 0})),
        run("prose", tool("web_search", "No results found.")),
        run("no-pets", tool("profile", {"name": "Bo", "cards": ["c"], "pets": []})),
        run("quiet", tool("bash", "")),
        run("flagged", tool("screen", {"holds": ["lien"]})),
        run("recovered", tool("kb", {"documents": []}, q=1), tool("kb", {"documents": [1]}, q=2)),
        run("gave-up", tool("kb", {"documents": []}), outcome=None),
    ) == {
        ("empty_result", "kb", "came back with documents empty"): ["no-documents", "repr"],
        ("empty_result", "bureau", "came back with score empty"): ["null"],
        ("empty_result", "bureau", "came back empty"): ["hollow"],
        ("empty_result", "policy", "came back with clauses empty"): ["no-clauses"],
        ("empty_result", "web_search", "found nothing"): ["prose"],
    }


def test_a_search_that_is_empty_in_every_run_is_an_outage_and_flags_are_not(agentrr):
    steps = tool("kb", {"documents": []}), tool("search", []), tool("fraud", {"flags": []})
    assert found(agentrr, many(2, "r", *steps)) == {
        ("empty_result", "kb", "came back with documents empty"): ["r-0", "r-1"],
        ("empty_result", "search", "came back empty"): ["r-0", "r-1"],
    }


def test_malformed_results(agentrr):
    assert found(
        agentrr,
        many(60, "good", tool("bureau", {"score": 700}), tool("read_file", "plain words")),
        run("cut", tool("bureau", '{"score": 7')),
        run("html", tool("bureau", "<html><h1>Bad Gateway</h1></html>")),
        run("text", tool("bureau", "try later")),
        run("other", tool("bureau", {"notice": "moved"})),
        run("typed", tool("bureau", {"score": "N/A"})),
        run("page", tool("read_file", "<html></html>")),
        run("snippet", tool("read_file", '{"name": "half a file')),
    ) == {
        ("malformed_result", "bureau", "returned broken JSON"): ["cut"],
        ("malformed_result", "bureau", "returned an HTML page, not JSON"): ["html"],
        ("malformed_result", "bureau", "returned plain text, not JSON"): ["text"],
        ("malformed_result", "bureau", "returned no score"): ["other"],
        ("malformed_result", "bureau", "returned score as text, not a number"): ["typed"],
    }


def test_any_valid_python_dict_is_well_formed(agentrr):
    places = "Mom's Home", 'The "Inn"', '\'t \\ "Huis"\n', ("a", 1), date(2026, 1, 2)
    assert found(
        agentrr,
        many(40, "good", tool("address", repr({"place": "Work", "floor": 1}))),
        *(run(repr(p), tool("address", repr({"place": p, "floor": 2}))) for p in places),
        run("key", tool("address", repr({"Mom's": None, "place": "Home", "floor": 3}))),
        run("typed", tool("address", repr({"place": "Mom's Home", "floor": "top"}))),
        run("cut", tool("address", "{'place': 'Wo")),
    ) == {
        ("malformed_result", "address", "returned floor as text, not a number"): ["typed"],
        ("malformed_result", "address", "returned plain text, not JSON"): ["cut"],
    }


def test_errors_group_without_their_variable_parts_but_keep_their_status(agentrr):
    trace = 'Traceback (most recent call last):\n  File "a.py", line 3\nTimeoutError: after {}s\n'
    errors = {
        "a": "HTTP 503 from https://x.example/a?b=1 (req 9f3a-77b1) after 450 ms",
        "b": "HTTP 503 from https://y.example/c (req c0ffee12) after 31.5 ms",
        "c": "HTTP 404 from https://y.example/c (req c0ffee12) after 31.5 ms",
        "d": trace.format(30),
        "e": trace.format(5),
        "f": "cannot open /srv/data/one.csv: no table 'users'",
        "g": "cannot open ./two.csv: no table 'orders'",
    }
    assert found(
        agentrr,
        *(run(name, tool("api", error=error)) for name, error in errors.items()),
        run("h", tool("api", error="no user named alice", who="alice")),
        run("i", tool("api", error="no user named robert", who="robert")),
        run("j", tool("api", {"error": {"message": "quota spent"}, "code": 8})),
        run("fine", tool("api", {"error": None, "value": 1})),
        run("k", llm(None, error="Error code: 429 - slow down")),
    ) == {
        ("tool_error", "api", "HTTP 503 from * (req *) after * ms"): ["a", "b"],
        ("tool_error", "api", "HTTP 404 from * (req *) after * ms"): ["c"],
        ("tool_error", "api", "TimeoutError: after *"): ["d", "e"],
        ("tool_error", "api", "cannot open *: no table *"): ["f", "g"],
        ("tool_error", "api", "no user named *"): ["h", "i"],
        ("tool_error", "api", "quota spent"): ["j"],
        ("model_error", "m-2025-01-01", "Error code: 429 - slow down"): ["k"],
    }


def test_a_repeat_is_not_a_retry_a_poll_or_a_fresh_read(agentrr):
    def order(status, request):
        return tool("get_order", {"state": status, "request_id": request}, id=1)

    again = "called again with the same arguments"
    assert found(
        agentrr,
        run(
            "refunded-twice",
            tool("issue_refund", {"refund": 1}, order=1, amount=5),
            tool("note", "ok"),
            tool("issue_refund", {"refund": 2}, amount=5, order=1),
        ),
        run("asked-twice", order("paid", "a"), tool("note", "ok"), order("paid", "b")),
        run("read-after-write", order("paid", "a"), tool("note", "ok"), order("void", "b")),
        run("retry", tool("pay", error="busy"), tool("pay", error="busy"), tool("pay", "ok")),
        run("poll", *(tool("job_status", state) for state in ("wait", "wait", "wait", "done"))),
        run("others", tool("get_order", {"state": 1}, id=1), tool("get_order", {"state": 1}, id=2)),
    ) == {
        ("repeated_call", "issue_refund", again): ["refunded-twice"],
        ("repeated_call", "get_order", again): ["asked-twice"],
        ("tool_error", "pay", "busy"): ["retry"],
    }


def test_a_pause_for_approval_is_no_failure_even_if_it_is_stored_as_an_error(agentrr):
    pause = tool("pay", error="GraphInterrupt((Interrupt(value='Pay 5?'),))", amount=5)
    assert found(
        agentrr,
        run("waiting", pause, outcome=None),
        run("resumed", pause, pause, pause, tool("pay", "ok", amount=5)),
        run("stopped", tool("pay", error="KeyboardInterrupt: at the console")),
    ) == {("tool_error", "pay", "KeyboardInterrupt: at the console"): ["stopped"]}
    assert agentrr.json("query", "SELECT count(error) AS errors FROM steps") == [{"errors": 5}]


def test_loops(agentrr):
    a, b, c = (tool(name, "same") for name in ("plan", "look", "mull"))
    groups = found(
        agentrr,
        run("stuck", a, a, a),
        run("circle", c, a, b, a, b, a, b),
        run("twice", a, b, a, b, c),
        run("hammer", *[tool("pay", error="no")] * 3),
        run("runaway", *(tool("web", "page", q=n) for n in range(12))),
        *(run(f"calm-{n}", tool("web", "page")) for n in range(6)),
    )
    assert {key[1]: names for key, names in groups.items() if key[0] == "loop"} == {
        "plan": ["stuck"],
        "look, plan": ["circle"],
        "pay": ["hammer"],
        "web": ["runaway"],
    }


def test_model_output_that_is_cut_off_or_invalid(agentrr):
    call = {"id": "c", "function": {"name": "pay", "arguments": '{"amount": 5,'}}
    asks = {"role": "assistant", "tool_calls": [call]}
    wants_json = {"temperature": 0, "seed": 1, "response_format": {"type": "json_object"}}
    model = "m-2025-01-01"
    assert found(
        agentrr,
        run("long", llm('{"decision": "app', finish_reason="max_tokens")),
        run("unanswered", llm(asks)),
        run("answered", llm(asks), tool("pay", "what?") | {"input": '{"amount": 5,'}),
        run("prose", llm("Sure! Approve.", params=wants_json)),
        run("json", llm(json.dumps({"decision": "approve"}), params=wants_json)),
        run("silent", llm("", finish_reason="stop")),
        run("filtered", llm("", finish_reason="content_filter")),
    ) == {
        ("cut_off_output", model, "stopped at the token limit"): ["long"],
        ("invalid_output", model, "wrote tool arguments that are not valid JSON"): [
            "answered",
            "unanswered",
        ],
        ("invalid_output", model, "gave an answer that is not valid JSON"): ["prose"],
        ("invalid_output", model, "gave an empty reply"): ["silent"],
        ("guardrail", model, "refused, or was stopped by the provider's filter"): ["filtered"],
    }


def test_guardrails(agentrr):
    def guard(**fields):
        return {"kind": "guardrail", "name": "pii"} | fields

    assert found(
        agentrr,
        run("raised", guard(error="found 2 card numbers")),
        run("said-no", guard(output={"passed": False, "reason": "found 3 card numbers"})),
        run("tripped", guard(output={"tripwire_triggered": True})),
        run("blocked", guard(output="BLOCKED")),
        run("passed", guard(output={"passed": True, "blocked": False})),
        run("clear", guard(output="no violation found")),
    ) == {
        ("guardrail", "pii", "rejected: found * card numbers"): ["raised", "said-no"],
        ("guardrail", "pii", "rejected"): ["blocked", "tripped"],
    }


def test_writes_overlap_only_on_one_key_at_one_time(agentrr):
    def write(start, end, output, **fields):
        times = {"time": START + start, "end": START + end}
        return {"kind": "state", "name": "save", "output": output} | times | fields

    before = {"cart": 0, "user": 0}
    overlapped = "written by steps that overlapped in time"
    assert found(
        agentrr,
        run("race", write(0, 5, {"balance": 1}), write(3, 8, {"balance": 2})),
        run(
            "named", write(0, 5, 1, input={"key": "stock"}), write(1, 2, 2, input={"key": "stock"})
        ),
        run("in-turn", write(0, 5, {"balance": 1}), write(5, 8, {"balance": 2})),
        run("apart", write(0, 5, {"balance": 1}), write(3, 8, {"phase": 2})),
        run(
            "snapshots",
            write(0, 5, before | {"cart": 1}, input=before),
            write(3, 8, before | {"user": 1}, input=before),
        ),
        run("turn-1", write(0, 5, {"memo": 1}, session_id="s")),
        run("turn-2", write(4, 6, {"memo": 2}, session_id="s")),
    ) == {
        ("overlapping_writes", "balance", overlapped): ["race"],
        ("overlapping_writes", "stock", overlapped): ["named"],
        ("overlapping_writes", "memo", overlapped): ["turn-1", "turn-2"],
    }


def test_the_rarer_version_under_an_alias(agentrr):
    assert found(
        agentrr,
        many(3, "usual", llm(model="chat", response_model="chat-0301")),
        run("new", llm(model="chat", response_model="chat-0613")),
        run("echo", llm(model="chat", response_model="chat")),
        run("asked-for", llm(model="chat-0613", response_model="chat-0613")),
    ) == {("model_changed", "chat", "answered by chat-0613, not the usual chat-0301"): ["new"]}


def test_what_keeps_a_run_from_being_reproduced_is_listed_apart(agentrr):
    model = "m-2025-01-01"
    assert found(
        agentrr,
        run("sound"),
        run("warm", llm(params={"temperature": 0.7, "seed": 1})),
        run("unseeded", llm(params={"temperature": 0})),
        run("alias", llm(model="m-latest")),
        run("orphan", llm(id="a", parent="gone")),
        run("blank", {"kind": "tool", "name": "t", "input": {}}),
        section="reproducibility",
    ) == {
        ("temperature", model, "temperature 0.7"): ["warm"],
        ("no_seed", model, "no seed recorded"): ["unseeded"],
        ("unpinned_model", "m-latest", "requested by a name with no date or revision"): ["alias"],
        ("lost_spans", None, "parent span missing"): ["orphan"],
        ("lost_content", None, "output not recorded"): ["blank"],
    }
    assert agentrr.json("triage", "--fail-on", "any")["failures"] == []
