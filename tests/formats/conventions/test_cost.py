"""The price that a source recorded is `cost` in SQL, and each amount counts once."""

import json

import pytest

from support.driver import write_lines
from support.traces import assistant, chat_span, llm, log, otlp, span, user

ASKED, ANSWERED = [user("Is bike 12 free?")], assistant("Yes.")


def costs(agentrr, view):
    return [cost for (cost,) in agentrr.sql(f"SELECT cost FROM {view} ORDER BY start_ns")]


def test_each_spelling_is_read_and_nothing_is_estimated(agentrr):
    spellings = [
        {"gen_ai.usage.cost": 0.25},
        {"operation.cost": "0.25"},
        {"gen_ai.cost.total_cost": 0.25, "gen_ai.usage.input_cost": 0.1},
        {"llm.cost.prompt": 0.2, "llm.cost.completion": 0.05},
        {"mlflow.llm.cost": json.dumps({"input_cost": 0.2, "total_cost": 0.25})},
        {"langfuse.observation.cost_details": json.dumps({"input": 0.2, "output": 0.05})},
        {"gen_ai.usage.cost": 0.0},
        {"gen_ai.usage.cost": "unknown"},
        {"gen_ai.usage.input_tokens": 900},
    ]
    spans = [chat_span(n, ASKED, ANSWERED, values) for n, values in enumerate(spellings, 1)]
    agentrr("ingest", otlp("run.jsonl", *spans))
    assert costs(agentrr, "steps") == [0.25] * 6 + [0, None, None]
    assert costs(agentrr, "runs") == [1.5]


def test_totals_and_copies_count_once(agentrr):
    def priced(amount):
        return {"gen_ai.usage.cost": amount}

    agentrr(
        "ingest",
        otlp(
            "run.jsonl",
            span(1, priced(0.8), end=90),
            chat_span(2, ASKED, ANSWERED, priced(0.5), parent=1, end=39),
            chat_span(3, ASKED, ANSWERED, parent=2),
            chat_span(4, ASKED, assistant("No."), priced(0.2), parent=1, end=59),
            chat_span(5, ASKED, assistant("No."), priced(0.2), parent=4),
            span(6, priced(0.1) | {"gen_ai.operation.name": "embeddings"}, parent=1),
        ),
    )
    assert costs(agentrr, "steps") == [0.5, 0.2]
    assert costs(agentrr, "spans") == [None, None, 0.5, None, 0.2, 0.1]
    assert costs(agentrr, "runs") == [0.8]


def test_a_session_costs_the_sum_of_its_turns(agentrr):
    values = {"session.id": "s", "gen_ai.usage.cost": 0.25}
    turns = [chat_span(n, ASKED, ANSWERED, values, trace=f"{n:032x}") for n in (1, 2)]
    agentrr("ingest", otlp("run.jsonl", *turns), "--run-by", "session")
    assert costs(agentrr, "runs") == [0.5]


def test_a_gateway_states_it_in_the_usage(agentrr):
    body = {"choices": [{"message": ANSWERED}], "usage": {"prompt_tokens": 9, "cost": 0.00015561}}
    agentrr("ingest", log("run", llm(ASKED, body)))
    assert costs(agentrr, "steps") == costs(agentrr, "runs") == [0.00015561]


def test_it_survives_redaction(agentrr):
    priced = chat_span(1, ASKED, ANSWERED, {"operation.cost": 0.004111111111})
    agentrr("ingest", otlp("run.jsonl", priced))
    agentrr("export", "run", "--redact", "-o", "shared/run")
    assert agentrr.json("query", "--store", "shared", "SELECT cost FROM steps") == [
        {"cost": 0.004111111111}
    ]


LANGFUSE = {"id": "o", "traceId": "t", "type": "GENERATION", "parentObservationId": None}
WEAVE = {"id": "c", "trace_id": "t", "op_name": "create", "attributes": {"weave": {"kind": "llm"}}}
PRICED = {"prompt_tokens": 9, "prompt_tokens_total_cost": 0.1, "completion_tokens_total_cost": 0.2}
LANGSMITH = {"id": "r", "run_type": "llm", "inputs": {"messages": ASKED}}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (LANGFUSE | {"costDetails": {"input": 0.1, "output": 0.2, "total": 0.3}}, 0.3),
        (LANGFUSE | {"costDetails": {}, "calculatedTotalCost": 0.3}, 0.3),
        (LANGFUSE | {"costDetails": {}, "totalCost": 0}, None),
        (LANGSMITH | {"total_cost": "0.3"}, 0.3),
        (WEAVE | {"summary": {"weave": {"costs": {"m": PRICED}}}}, 0.3),
        ({"event": "llm_call", "prompt": "Free?", "response": "Yes.", "cost_usd": 0.3}, 0.3),
        ({"event": "tool_call", "tool": "quote", "result": "ok", "cost": 45}, None),
    ],
)
def test_platforms_rows(agentrr, row, expected):
    agentrr("ingest", write_lines("rows.jsonl", [row]))
    assert costs(agentrr, "steps") == [expected]
