"""Triage and drift on traces whose faults are known."""

import shlex
from collections import Counter, defaultdict

from support.stacks import PARCELS
from support.traffic import ingest_a_day


def test_a_generated_day_matches_its_truth_file(agentrr):
    truth = ingest_a_day(agentrr, 6000)

    listed = {
        group["pattern"]: {
            hit["trace_id"] for hit in agentrr.json(*shlex.split(group["command"])[1:])["runs"]
        }
        for group in agentrr.json("triage")["failures"]
    }
    planted = {"empty_result": "no-terms", "tool_error": "carrier-busy"}
    planted["model_changed"] = "new-model"
    assert listed == {
        pattern: {row["trace_id"] for row in truth if row["fault"] == fault}
        for pattern, fault in planted.items()
    }

    tasks = defaultdict(Counter)
    for row in truth:
        tasks[row["parcel"]][row["decision"]] += 1
    agreeing = sum(max(counts.values()) for counts in tasks.values() if counts.total() > 1)
    for by in ([], ["--by", "parcel.id"]):
        assert agentrr.json("drift", *by)["decision"]["runs"]["count"] == agreeing


def test_the_captured_stacks_show_their_planted_faults_and_no_others(agentrr):
    agentrr("ingest", *sorted(PARCELS.glob("*/*.jsonl.gz")))
    runs = agentrr.json("triage", "--list", "any")["runs"]
    assert Counter((hit["name"], hit["step"]) for hit in runs) == {
        ("tool-empty", "tool:search_terms"): 6,
        ("tool-retry", "tool:track_parcel"): 6,
        ("model-version", "llm#1"): 6,
    }
    # Calls listed or finished in another order are the same path; only the retry is not.
    path = agentrr.json("drift")["path"]["runs"]
    assert path["total"] - path["count"] == 6
