import random
from collections import Counter

import pytest

from agentrr.analysis.cohorts import sample as sampling
from agentrr.analysis.cohorts.features import RunFeatures
from agentrr.analysis.cohorts.sample import Member, sample
from agentrr.analysis.cohorts.separate import CohortRun, GroupSizes, separate
from support.driver import write_lines
from support.traces import outcome, tool

GROUPS = "--good", "outcome->>'decision' = 'approve'", "--bad", "outcome->>'decision' = 'decline'"


def members(count, tasks):
    """One in five of each task is bad."""
    return [Member(f"r{n}", str(n // 5 % tasks), n % 5 == 0) for n in range(count)]


@pytest.mark.parametrize("tasks", [1, 8000])
def test_a_fault_in_one_bad_run_of_a_hundred_is_found_in_the_sample(tasks):
    chance, runs = random.Random(1), []
    for member in sample(members(40_000, tasks)):
        is_faulty = int(member.run_id[1:]) % 500 == 0
        fields = {"unit": "lb" if is_faulty else "kg", "weight": chance.random()}
        values = {("tool:weigh", "tool_result", ("output", k)): v for k, v in fields.items()}
        runs.append(CohortRun(RunFeatures(member.run_id, values, False), *member[1:]))
    found = separate(runs, GroupSizes(0, 0), None)
    assert (found.bad, found.good) == (2500, 5000)
    assert [(o.path, o.rule, o.good) for o in found.origins] == [("output.unit", "is lb", 0)]


def test_the_sample_keeps_both_groups_in_each_task_and_spans_the_day():
    everyone = members(20_000, 1500)
    chosen = sample(everyone)
    assert set(chosen) == set(sample(everyone[::-1]))
    assert {m.task for m in chosen if m.is_bad} == {m.task for m in chosen if not m.is_bad}
    numbers = [int(member.run_id[1:]) for member in chosen]
    assert numbers == sorted(numbers)
    assert all(1750 < count < 2000 for count in Counter(n // 5000 for n in numbers).values())


def test_a_few_bad_runs_are_all_kept():
    chosen = sample([Member(f"r{n}", "0", n < 7) for n in range(10_000)])
    assert Counter(member.is_bad for member in chosen) == {True: 7, False: 7493}


def test_counts_say_that_they_are_of_a_sample_and_all_runs_gives_the_true_ones(
    agentrr, monkeypatch
):
    monkeypatch.setattr(sampling, "MOST_BAD", 15)
    monkeypatch.setattr(sampling, "MOST_RUNS", 45)
    steps = []
    for number in range(100):
        decision, stock = ("decline", "none") if number < 30 else ("approve", "plenty")
        run = tool("stock", {}, {"left": stock}), outcome({"decision": decision})
        steps += [step | {"run_id": f"r{number}"} for step in run]
    agentrr("ingest", write_lines("day.jsonl", steps))

    found = agentrr.json("bisect-divergence", *GROUPS, code=1)
    assert (found["good"], found["bad"], found["origins"][0]["bad"]) == (30, 15, 15)
    assert found["sampled_from"] == {"good": 70, "bad": 30}
    words = agentrr("bisect-divergence", *GROUPS, code=1).words
    assert "15 of 15 bad, 0 of 30 good in the sample" in words
    assert "drawn at random from 30 bad runs and 70 good runs" in words

    found = agentrr.json("bisect-divergence", *GROUPS, "--all-runs", code=1)
    assert (found["good"], found["bad"], found["origins"][0]["bad"]) == (70, 30, 30)
    assert found["sampled_from"] is None
