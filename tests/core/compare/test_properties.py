import pytest

from support.generated_runs import CAUSES, pair


@pytest.mark.parametrize("seed", range(0, 300, 10))
def test_a_run_equals_itself_under_fresh_noise_and_shuffled_calls(agentrr, seed):
    a, b, _ = pair(seed)
    agentrr("ingest", a, b)
    assert agentrr.json("diff", "a", "b")["masked"]["request_id"] > 0
    agentrr("diff", "a", "b", "--level", "exact", code=1)


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("seed", range(6))
def test_one_planted_change_is_found_at_its_step(agentrr, cause, seed):
    a, b, planted = pair(seed * 100 + CAUSES.index(cause) * 10, cause)
    agentrr("ingest", a, b)
    [label] = [
        step["step"] for step in agentrr.json("show", "b")["steps"] if step["span_id"] == planted
    ]
    found = agentrr.json("bisect-divergence", "a", "b", code=1)
    assert [(origin["step"], origin["cause"]) for origin in found["origins"]] == [(label, cause)]
