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


def cohorts(agentrr, steps_of, count=120):
    """`steps_of` gives a run's steps, and whether it is bad."""
    lines = []
    for number in range(count):
        steps, is_bad = steps_of(number)
        steps.append(outcome({"decision": "decline" if is_bad else "approve"}))
        lines += [step | {"run_id": f"r{number}", "time": 1_800_000_000 + number} for step in steps]
    agentrr("ingest", write_lines("day.jsonl", lines))
    return agentrr.json("bisect-divergence", *GROUPS, code=1)


def opening(number, chance, rules=""):
    """A request that names the patient, the day and a ticket, as real ones do."""
    name = "".join(chance.choices("abcdefgh", k=7))
    prompt = f"Today is 2026-03-0{1 + number // 80}. Serve {name} ({name}@clinic.test).{rules}"
    question = (
        f"{chance.choice(['Hi', 'Hello there', 'Sorry'])}, can I renew ticket {700 + number}?"
    )
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    return llm(messages, "Looking.")


def test_a_phrase_is_found_in_texts_that_all_differ(agentrr):
    chance = random.Random(2)

    def steps(number):
        words = ["".join(chance.choices("klmnop", k=3)) for _ in range(8)]
        pages = [{"text": " ".join(words[at:])} for at in range(5)]
        chance.choice(pages)["text"] += " and was recalled by its maker" * (number % 5 == 0)
        rules = " Renew whenever in doubt." * (number % 5 != 1)
        return [opening(number, chance, rules), tool("leaflets", {}, pages)], number % 5 < 2

    origins = cohorts(agentrr, steps, 200)["origins"]
    assert sorted((o["step"], o["path"], o["rule"], o["bad"], o["good"]) for o in origins) == [
        ("llm#1", "input[0]", 'lacks "renew whenever in doubt"', 40, 0),
        ("tool:leaflets", "output.any.text", 'has "and was recalled by its maker"', 40, 0),
    ]


def test_fields_of_one_result_that_split_equally_well_are_a_tie(agentrr):
    def steps(number):
        is_bad = number % 3 == 0
        result = {"lab": "B", "unit": "mmol", "level": 5} if is_bad else {"lab": "A", "unit": "mg"}
        steps = [tool("assay", {}, {"level": 90} | result)]
        return steps + [tool("renew", {}, "ok")] * (not is_bad), is_bad

    found = cohorts(agentrr, steps)
    assert {o["path"]: (o["tied_with"], o["step_a"], o["step_b"]) for o in found["origins"]} == {
        "output.lab": (["output.level", "output.unit"], "tool:assay", "tool:assay"),
        "output.level": (["output.lab", "output.unit"], "tool:assay", "tool:assay"),
        "output.unit": (["output.lab", "output.level"], "tool:assay", "tool:assay"),
    }
    assert [(s["step_a"], s["step_b"]) for s in found["symptoms"]] == [("tool:renew", None)]
    words = agentrr("bisect-divergence", *GROUPS, code=1).words
    assert words.startswith("1 origin separates")
    assert "A tie: 3 fields split the runs equally well" in words


@pytest.mark.parametrize("oldest", [12, 24])
def test_a_changed_rule_and_the_case_that_it_hits_are_both_origins(agentrr, oldest):
    chance = random.Random(3)

    def steps(number):
        months, limit = chance.randint(1, oldest), 12 if number < 160 else 6
        rule = tool("rules", {}, f"A prescription is good for {limit} months.")
        steps = [opening(number, chance), tool("record", {"id": number}, {"months": months}), rule]
        return steps + [tool("renew", {}, "ok")] * (months <= limit), months > limit

    origins = cohorts(agentrr, steps, 240)["origins"]
    assert [(o["step"], o["path"]) for o in origins] == [
        ("tool:rules", "output"),
        ("tool:record", "output.months"),
    ][:: 1 if oldest == 12 else -1]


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


def test_a_rare_fault_in_large_groups_is_found_and_counted(agentrr):
    def steps(number):
        result = {"unit": "lb" if number % 1000 == 0 else "kg", "weight": number * 7919 % 1009}
        return [tool("weigh", {}, result)], number % 5 == 0

    found = cohorts(agentrr, steps, 10_000)
    assert (found["good"], found["bad"], found["unexplained"]) == (8000, 2000, 1990)
    assert [(o["rule"], o["bad"], o["good"]) for o in found["origins"]] == [("is lb", 10, 0)]
