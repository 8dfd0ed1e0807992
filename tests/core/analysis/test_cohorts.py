import itertools
import random
from collections import Counter

import pytest
from scipy import stats

from agentrr.analysis.cohorts.candidates import departing
from agentrr.stats import hypergeometric, upper_tail
from support.driver import write_lines
from support.traces import llm, log, outcome, tool
from support.traffic import ingest_a_day

GROUPS = "--good", "outcome->>'decision' = 'approve'", "--bad", "outcome->>'decision' = 'decline'"


@pytest.mark.parametrize("spans", [20_000, pytest.param(200_000, marks=pytest.mark.heavy)])
def test_the_planted_faults_of_a_day_are_the_top_origins(agentrr, spans):
    truth = Counter(row["fault"] for row in ingest_a_day(agentrr, spans))
    found = agentrr.json("bisect-divergence", *GROUPS, "--by", "parcel.id", code=1)
    assert [(o["step"], o["path"], o["bad"], o["good"]) for o in found["origins"]] == [
        ("tool:track_parcel", "output.hours_late", truth["stale-tracking"], 0),
        ("tool:search_terms", "output.documents", truth["no-terms"], 0),
        ("llm#1", "response_model", truth["new-model"], 0),
    ]
    assert found["unexplained"] == truth["sampling"]
    good, bad = (f"{GROUPS[1]} AND hash(trace_id) % 2 = {half}" for half in (0, 1))
    halves = agentrr("bisect-divergence", "--good", good, "--bad", bad, "--by", "parcel.id")
    assert halves.out.startswith("Nothing separates")


def test_an_origin_comes_before_its_symptom_without_tasks(agentrr):
    chance, steps = random.Random(1), []
    for number in range(200):
        score = chance.randrange(500, 800)
        run = [tool("score", {"id": number}, {"score": score, "risk": chance.random()})]
        run += [tool("notify", {}, "sent")] * (score < 620 and number % 10 > 0)
        run.append(outcome({"decision": "decline" if score < 620 else "approve"}))
        steps += [step | {"run_id": f"r{number}"} for step in run]
    agentrr("ingest", write_lines("day.jsonl", steps))
    found = agentrr.json("bisect-divergence", *GROUPS, code=1)
    assert [(o["step"], o["path"]) for o in found["origins"]] == [("tool:score", "output.score")]
    assert [(s["step"], s["symptom_of"]) for s in found["symptoms"]] == [
        ("tool:notify", "tool:score.output.score")
    ]
    assert "so few runs" in agentrr("bisect-divergence", "--good", "r1,r2", "--bad", "r3").words
    assert (
        "both --good and --bad"
        in agentrr("bisect-divergence", "--good", "true", "--bad", "r3", code=2).err
    )
    assert (
        "matches no run"
        in agentrr("bisect-divergence", "--good", "false", "--bad", "r3", code=2).err
    )


def test_what_most_good_runs_have_too_does_not_hide_the_origin(agentrr):
    steps = []
    for number in range(300):
        is_bad = number < 100
        region = "west" if is_bad or number % 4 else "east"
        score = 580 if number < 90 else 720
        run = [tool("region", {}, {"region": region}), tool("score", {}, {"score": score})]
        run.append(outcome({"decision": "decline" if is_bad else "approve"}))
        steps += [step | {"run_id": f"r{number}"} for step in run]
    agentrr("ingest", write_lines("day.jsonl", steps))
    found = agentrr.json("bisect-divergence", *GROUPS, code=1)
    assert [(o["step"], o["bad"]) for o in found["origins"]] == [("tool:score", 90)]
    assert [(w["step"], w["bad"], w["good"]) for w in found["weak"]] == [("tool:region", 100, 150)]
    assert found["unexplained"] == 10
    caution = "common in good runs too"
    assert caution not in agentrr("bisect-divergence", *GROUPS, code=1).words
    assert caution in agentrr("bisect-divergence", *GROUPS, "--ignore", "score", code=1).words


def test_one_run_is_compared_with_its_closest_counterpart(agentrr):
    def run(name, task, queue, score, decision):
        steps = (
            llm(task, "Looking."),
            tool("status", {}, queue),
            tool("score", {}, score),
            outcome(decision),
        )
        return log(name, *steps)

    agentrr(
        "ingest", run("bad", "Case 1", 5, 580, "decline"), run("twin", "Case 1", 5, 580, "decline")
    )
    assert "no stored run" in agentrr("bisect-divergence", "bad", code=2).err
    others = run("far", "Case 1", 9, 720, "approve"), run("near", "Case 1", 5, 720, "approve")
    agentrr("ingest", *others, run("other-case", "Case 2", 5, 720, "approve"))
    assert (
        "Compared with near, the closest of 2" in agentrr("bisect-divergence", "bad", code=1).words
    )
    assert agentrr.json("bisect-divergence", "bad", code=1)["decisive"]["step"] == "tool:score"


def test_one_task_gives_fishers_exact_test():
    expected = stats.fisher_exact([[14, 6], [9, 31]], alternative="greater").pvalue
    assert upper_tail(14, {hypergeometric(60, 23, 20): 1}) == pytest.approx(expected)


def test_the_bound_for_many_tasks_is_never_below_the_truth():
    for observed in (230, 260, 400):
        exact = stats.binom.sf(observed - 1, 1000, 0.2)
        assert exact <= upper_tail(observed, {hypergeometric(5, 1, 1): 1000}) <= 40 * exact


def test_departures_agree_with_counting_every_shuffle():
    values = "aaabbcd"
    shuffles = list(itertools.combinations(range(7), 3))
    counts = Counter(
        sum(all(values[j] != values[i] or j in bad for j in range(7)) for i in bad)
        for bad in shuffles
    )
    assert departing((1, 1, 2, 3), 3) == pytest.approx(
        [counts[k] / len(shuffles) for k in range(4)]
    )
