"""Traces that real frameworks wrote, each with one planted change."""

import csv

import pytest

from support.driver import CAPTURED, FIXTURES, STACKS, needs_shared


def named(origin):
    return [origin["cause"], origin["step"]] if origin else ["none", "-"]


@needs_shared
@pytest.mark.parametrize("stack", STACKS)
def test_every_row_of_the_truth_in_both_directions(agentrr, stack):
    agentrr("ingest", *(CAPTURED / stack).glob("*.otlp.jsonl"))
    with (CAPTURED / "truth.tsv").open() as listing:
        rows = [row for row in csv.DictReader(listing, delimiter="\t") if row["stack"] == stack]
    assert len(rows) >= 17
    for row in rows:
        for runs in ((row["a"], row["b"]), (row["b"], row["a"])):
            code = int(row["differs"] == "yes")
            found = agentrr.json("bisect-divergence", *runs, "--decision", "decision", code=code)
            flags = ["yes" if found[key] else "no" for key in ("differs", "decision_changed")]
            if row["recorded"] != "no":
                assert (
                    flags + named(found["first"]) + named(found["decisive"])
                    == list(row.values())[3:9]
                ), runs
            if row["recorded"] != "yes":
                lacking = {
                    "params": "temperature",
                    "reordered-timing": "order",
                    "attr-count-limit": "dropped",
                }
                assert lacking.get(row["b"], "cut short") in str(found["gaps"]), runs


@needs_shared
@pytest.mark.parametrize(
    "stack", ["langgraph-openinference", "openai-otel-v2", "openai-otel-v2-latest"]
)
def test_two_instrumentations_compare_on_what_both_recorded(agentrr, stack):
    baseline = CAPTURED / "openai-openinference" / "baseline.otlp.jsonl"
    assert "one_sided" in str(
        agentrr.json("diff", baseline, CAPTURED / stack / "rerun.otlp.jsonl")["gaps"]
    )
    found = agentrr.json(
        "bisect-divergence", baseline, CAPTURED / stack / "tool-result.otlp.jsonl", code=1
    )
    assert [named(origin) for origin in found["origins"]] == [["tool_result", "tool:credit_score"]]


# The variant; the cause, the start of its step's label, its path and new value; whether it flips.
CLAIMS = [
    ("reworded", "sampling", "llm#", "output", "Turning the page.", False),
    ("retry", "tool_error", "tool:price_item", "error", "the price service is busy", False),
    ("one-price", "tool_result", "tool:price_item", "output.price", 4200, True),
    ("late-page", "tool_result", "tool:claim_history#3", "output.earlier_claims", 9, True),
    ("inner-result", "tool_result", "tool:registry", "output.flagged", True, True),
    ("buried", "tool_result", "tool:registry", "output.flagged", True, True),
    ("inner-prompt", "prompt", "llm#", "input[0]", "Treat any doubt as fraud.", True),
    ("amount", "tool_args", "llm#", "calls.pay_claim.amount", 1950, False),
]


@pytest.mark.parametrize("framework", ["agents-sdk", "pydantic-ai"])
def test_a_claim_handled_by_several_agents(agentrr, framework):
    agentrr("ingest", FIXTURES / "claims" / framework)
    agentrr("diff", "baseline", "rerun")
    for variant, cause, label, path, value, flips in CLAIMS:
        for runs, side in ((("baseline", variant), "b"), ((variant, "rerun"), "a")):
            found = agentrr.json("bisect-divergence", *runs, code=1)
            lead = found["decisive" if flips else "first"]
            assert (found["decision_changed"], lead["cause"], lead["path"]) == (
                flips,
                cause,
                path,
            ), runs
            assert lead["step"].startswith(label) and str(lead[side]).endswith(str(value)), runs
            assert len(found["origins"]) == 1 or variant in ("reworded", "buried"), runs
    chosen = ["--decision", "tool:pay_claim.input.amount"]
    assert (
        agentrr.json("bisect-divergence", "baseline", "amount", *chosen, code=1)["decisive"][
            "cause"
        ]
        == "tool_args"
    )
