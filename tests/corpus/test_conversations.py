"""The likely cause on real conversations, and on two customers of one service."""

import json
import runpy
import sys

import pytest

from support.corpus import CORPUS, PUBLIC

AIRLINE = PUBLIC / "tau-bench" / "gpt-4o-airline-tasks-0-33.json"
WANTED = {"failed": 0.85, "failed+noise": 0.85, "planted": 0.9, "passed": 0.95}


@pytest.mark.heavy
def test_the_likely_cause_on_the_airline_conversations():
    scorer = runpy.run_path(str(CORPUS.parent / "tools" / "score_conversations.py"))
    scores = scorer["score"](json.loads(AIRLINE.read_text()), f"{sys.prefix}/bin/agentrr")
    assert all(scores[name][0] >= share * scores[name][1] for name, share in WANTED.items()), scores


def test_the_reindex_is_the_cause_against_an_approved_order_of_the_same_age(agentrr):
    agentrr("ingest", CORPUS / "services/langgraph-service/traffic.pb.zst")
    pairs = agentrr.sql("""
        WITH orders AS (
            SELECT run_id, (s.output->>'days_since_delivery')::INT AS age,
                r.outcome->>'decision' AS decision
            FROM runs r JOIN steps s USING (run_id) WHERE s.name = 'get_order')
        SELECT min(good.run_id), min(bad.run_id) FROM orders good JOIN orders bad USING (age)
        WHERE good.decision = 'refund' AND bad.decision = 'decline' GROUP BY age""")
    causes = [
        agentrr.json("bisect-divergence", *pair, code=1)["decisive"]["step"] for pair in pairs
    ]
    assert len(causes) > 10 and set(causes) == {"tool:search_policy"}
