"""Triage and drift on traces whose faults are known."""

import csv
import json
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import combinations
from statistics import mean

import pytest

from support.driver import CAPTURED, PUBLIC, SHARED, needs_shared

pytestmark = needs_shared


def test_a_synthetic_day_matches_its_truth_file(agentrr):
    maker = [sys.executable, SHARED / "tools" / "make_traces.py", "--spans", "6000"]
    subprocess.run([*maker, "--out", "day.jsonl", "--truth", "day.tsv"], check=True)
    with open("day.tsv") as file:
        truth = list(csv.DictReader(file, delimiter="\t"))
    agentrr("ingest", "day.jsonl")

    listed = {
        group["pattern"]: {
            hit["trace_id"] for hit in agentrr.json(*shlex.split(group["command"])[1:])["runs"]
        }
        for group in agentrr.json("triage")["failures"]
    }
    planted = {"empty_result": "empty-search", "tool_error": "throttled"}
    planted["model_changed"] = "new-snapshot"
    assert listed == {
        pattern: {row["trace_id"] for row in truth if row["fault"] == fault}
        for pattern, fault in planted.items()
    }

    tasks = defaultdict(Counter)
    for row in truth:
        tasks[row["applicant"]][row["decision"]] += 1
    agreeing = sum(max(own.values()) for own in tasks.values() if own.total() > 1)
    for by in ([], ["--by", "applicant.id"]):
        assert agentrr.json("drift", *by)["decision"]["runs"]["count"] == agreeing


def test_the_captured_stacks_show_their_planted_faults_and_no_others(agentrr):
    agentrr("ingest", *sorted(CAPTURED.glob("*/*.otlp.jsonl")))
    runs = agentrr.json("triage", "--list", "any")["runs"]
    assert Counter((hit["name"], hit["step"]) for hit in runs) == {
        ("tool-empty", "tool:search_policy"): 6,
        ("tool-retry", "tool:credit_score"): 6,
        ("model-version", "llm#1"): 6,
    }
    # Calls listed or finished in another order are the same path; only the retry is not.
    path = agentrr.json("drift")["path"]["runs"]
    assert path["total"] - path["count"] == 6


def test_pass_k_on_tau_bench_equals_a_direct_computation(agentrr):
    file = PUBLIC / "tau-bench" / "gpt-4o-airline-tasks-0-33.json"
    rewards = defaultdict(list)
    for trial in json.loads(file.read_text()):
        rewards[trial["task_id"]].append(trial["reward"] == 1)
    expected = [
        mean(mean(map(all, combinations(own, k))) for own in rewards.values()) for k in (1, 2, 3, 4)
    ]
    agentrr("ingest", file)
    for condition in ("reward", "(attributes->>'reward')::DOUBLE = 1"):
        success = agentrr.json("drift", "--by", "task_id", "--success", condition)["success"]
        assert [own["value"] for own in success["pass_k"]] == pytest.approx(expected, abs=1e-12)
        assert success["sometimes_fail"] == sum(len(set(own)) > 1 for own in rewards.values())
