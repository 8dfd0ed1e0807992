"""Drift on a public benchmark's trials."""

import json
from collections import defaultdict
from itertools import combinations
from statistics import mean

import pytest

from support.corpus import PUBLIC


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
