import itertools
import math

import pytest

from agentrr.experiments.confirm.experiment import smallest
from support.agents import tools_that_ran
from support.audit_agent import TOOLS, is_off, model, record


def experiment(agentrr, rejects, bad, *flags, accounts=16, then=None, code=1):
    """`then` decides in place of `rejects` once the two runs are recorded."""
    rule = [rejects]
    with model(lambda *seen: rule[0](*seen), accounts) as (url, requests):
        record(agentrr, url, "good")
        command = record(agentrr, url, "bad", **bad)
        rule[0] = then or rejects
        requests.clear()
        live = ["--trials", 3] if "offline" in flags else ["--upstream", url, "--trials", 3, *flags]
        found = agentrr.json("bisect-divergence", "good", "bad", *live, *TOOLS, *command, code=code)
    assert tools_that_ran() == [] and found["live"] == len(requests)
    return found


def steps(origins):
    return sorted(origin["step"] for origin in origins)


def test_one_of_16_results_is_found_in_at_most_8_experiments(agentrr):
    found = experiment(agentrr, lambda balances, _: is_off(balances, 11), {"SHIFT": 7})
    assert (found["verdict"], steps(found["cause"])) == ("confirmed", ["tool:balance#12"])
    assert len(found["origins"]) == 16 and len(found["cleared"]) == 15
    assert len(found["experiments"]) <= 8
    assert (
        found["experiments"][0]["swapped"] == [] and found["experiments"][0]["good"]["count"] == 0
    )


def test_a_pair_that_only_turns_it_back_together(agentrr):
    found = experiment(
        agentrr, lambda balances, _: is_off(balances, 4) or is_off(balances, 13), {"SHIFT": 7}
    )
    assert (found["verdict"], steps(found["cause"])) == (
        "confirmed",
        ["tool:balance#14", "tool:balance#5"],
    )


def test_a_prompt_is_swapped_on_its_way_upstream(agentrr):
    def rejects(_, request):
        return "harshly" in request["messages"][0]["content"]

    found = experiment(
        agentrr, rejects, {"RULE": "Audit the books harshly.", "SHIFT": 7}, accounts=1
    )
    assert (found["verdict"], [origin["cause"] for origin in found["cause"]]) == (
        "confirmed",
        ["prompt"],
    )
    assert steps(found["cleared"]) == ["tool:balance"]


def test_refuted_if_no_swap_turns_it_back(agentrr):
    found = experiment(
        agentrr, lambda b, _: is_off(b, 0), {"SHIFT": 7}, accounts=1, then=lambda *_: True
    )
    assert (found["verdict"], found["cause"]) == ("refuted", [])


@pytest.mark.parametrize(
    ("flags", "then", "reason"),
    [
        ((), lambda *_: False, "with nothing swapped"),
        (("--trials", 1), None, "raise --trials"),
        (("--max-live-calls", 2), None, "--max-live-calls"),
        (("offline",), None, "--upstream"),
    ],
)
def test_inconclusive_says_why(agentrr, flags, then, reason):
    found = experiment(
        agentrr, lambda b, _: is_off(b, 0), {"SHIFT": 7}, *flags, accounts=2, then=then, code=2
    )
    assert found["verdict"] == "inconclusive" and reason in found["reason"]


def test_offline_a_single_origin_is_confirmed_with_its_limit_said(agentrr):
    found = experiment(
        agentrr, lambda balances, _: is_off(balances, 0), {"SHIFT": 7}, "offline", accounts=1
    )
    assert (found["verdict"], found["live"]) == ("confirmed", 0) and "recorded" in found["reason"]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_search_finds_every_set_in_about_log_n_tests_a_member(size):
    for wanted in map(set, itertools.combinations(range(16), size)):
        tried = set()

        def works(chosen, wanted=wanted, tried=tried):
            tried.add(frozenset(chosen))
            return wanted <= set(chosen)

        assert set(smallest(range(16), works)) == wanted
        assert len(tried) <= size * (math.log2(16) + 2)
    assert smallest(range(16), lambda chosen: False) is None
