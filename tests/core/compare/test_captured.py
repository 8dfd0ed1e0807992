"""Traces that real frameworks wrote, each with one planted change."""

import pytest

from support.driver import FIXTURES, STACKS
from support.stacks import PARCELS, Truth, assert_bisect_finds, named, trace

SHORT_DELAY, REWORDED_OPENING = ("tool_result", "tool:track_parcel"), ("sampling", "llm#1")
# The variants whose first difference also changes the decision.
DECISIVE = {
    "tool-result": SHORT_DELAY,
    "tool-args": ("tool_args", "llm#2"),
    "input": ("input", "llm#1"),
    "model-version": ("model_version", "llm#1"),
    "params": ("params", "llm#1"),
    "prompt": ("prompt", "llm#1"),
    "sampling": ("sampling", "llm#4"),
}
TRUTH = [
    *(Truth("baseline", b) for b in ("rerun", "fixed-noise", "reordered", "reordered-timing")),
    *(Truth("baseline", b, origin, origin) for b, origin in DECISIVE.items()),
    Truth("baseline", "reworded", ("sampling", "llm#4")),
    Truth("baseline", "tool-empty", ("tool_result", "tool:search_terms")),
    Truth("baseline", "tool-retry", ("tool_error", "tool:track_parcel")),
    Truth("baseline", "late-cause", REWORDED_OPENING, SHORT_DELAY),
    Truth("reordered", "tool-result", SHORT_DELAY, SHORT_DELAY),
    Truth("tool-result", "late-cause", REWORDED_OPENING),
]
# Where a trace lacks the planted change, a word of the warning that must say so.
GAPS = {
    ("anthropic-openllmetry", "params"): "temperature",
    ("openai-otel-v2", "reordered-timing"): "order",
    ("openai-otel-v2-latest", "reordered-timing"): "order",
}


@pytest.mark.parametrize("stack", STACKS)
def test_every_planted_change_is_found_in_both_directions(agentrr, stack):
    agentrr("ingest", *(PARCELS / stack).glob("*.jsonl.gz"))
    for truth in TRUTH:
        gap = GAPS.get((stack, truth.b))
        assert_bisect_finds(agentrr, truth, gap, is_recorded=gap is None)


@pytest.mark.parametrize(
    ("variant", "gap"), [("attr-count-limit", "dropped"), ("attr-length-limit", "cut short")]
)
def test_what_an_exporters_limit_removed_is_a_gap_and_no_difference(agentrr, variant, gap):
    agentrr("ingest", *(trace("openai-openinference", name) for name in ("baseline", variant)))
    assert_bisect_finds(agentrr, Truth("baseline", variant), gap)


@pytest.mark.parametrize(
    "stack", ["langgraph-openinference", "openai-otel-v2", "openai-otel-v2-latest"]
)
def test_two_instrumentations_compare_on_what_both_recorded(agentrr, stack):
    baseline = trace("openai-openinference", "baseline")
    assert "one_sided" in str(agentrr.json("diff", baseline, trace(stack, "rerun"))["gaps"])
    found = agentrr.json("bisect-divergence", baseline, trace(stack, "tool-result"), code=1)
    assert [named(origin) for origin in found["origins"]] == [SHORT_DELAY]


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
