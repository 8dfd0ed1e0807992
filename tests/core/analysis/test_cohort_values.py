import random
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pytest

from agentrr.analysis.cohorts.features import features_of
from agentrr.analysis.cohorts.fields import value_from
from agentrr.analysis.cohorts.values import keep_observed
from agentrr.diff.options import CompareOptions
from agentrr.model.times import SECOND, format_time
from agentrr.query.database import open_database
from agentrr.store.entries import as_entries, load
from agentrr.store.folder import StoreFolder
from agentrr.store.update import open_catalog
from agentrr.workers import no_progress
from support.driver import write_lines
from support.traffic import START, ingest_a_day


def check_values(store):
    """The tables must have for each run what reading it alone gives. Returns the shapes."""
    catalog, options = open_catalog(StoreFolder(Path(store))), CompareOptions()
    runs = load(as_entries(catalog.counted, catalog.folder))
    ids, found = [run.run_id for run in runs], defaultdict(dict)
    members = {"run": range(len(ids)), "run_id": ids, "task": [0] * len(ids)}
    with open_database(catalog) as database:
        database.keep_table("members", pa.table(members), "*, false AS is_bad")
        observed = keep_observed(database, catalog, ids, options, no_progress)
        for run, feature, text, number in (
            database.rows("""
            SELECT run, feature, text, number FROM work.fields JOIN (
                SELECT run, holder FROM work.payloads UNION ALL FROM work.shapes) USING (holder)""")
        ):
            found[run][observed.features[feature]] = value_from(text, number)
    for number, run in enumerate(runs):
        alone = features_of(run, options)
        texts = {feature: "\n".join(parts) for feature, parts in alone.texts.items()}
        assert found[number] == alone.values | texts, run.trace_id
        assert observed.outlines[observed.shapes[number]].relabelled == alone.relabelled
    return observed.shapes


def random_run(chance, number):
    """Few enough courses that most are taken twice, with payloads that all differ."""
    began = START + 100 * number
    now, past = format_time((began + 1) * SECOND), format_time((began - 50) * SECOND)
    request = f"req{chance.getrandbits(64):x}1"

    def result():
        return chance.choice(
            [
                {"left": chance.randrange(3), "request_id": request, "at": now, "due": past},
                {"rows": [{"at": now, "n": chance.random()}] * chance.randrange(6), now: 1.0},
                {"latency_ms": chance.randrange(99), "timestamp": [past], "echo": request},
                {"note": f"Told them at {now}, \ud83d it's {chance.randrange(9)} \0 days"},
                {"big": 10 ** chance.choice([3, 30, 400]), "request_id": True},
                f"{{'left': {chance.randrange(3)}, 'session_id': '{request}'}}",
                "__REDACTED__" * (number % 20 == 0) or f"返金は{chance.randrange(9)}日以内",
            ]
        )

    asks = {"role": "assistant", "content": f"Looking for {number}."}
    opening = [{"role": "system", "content": f"Today is {now}."}]
    opening.append({"role": "user", "content": chance.choice([f"Order {number}", "Hi"])})
    steps = [{"kind": "llm", "input": opening, "output": asks, "model": chance.choice("aab")}]
    for _ in range(2):
        arguments = {"page": chance.randrange(2), "request_id": "REQ-7"}
        ending = {"error": "busy"} if chance.random() < 0.2 else {"output": result()}
        steps.append({"kind": "tool", "name": "stock", "input": arguments} | ending)
    said = chance.choice([asks, {"role": "assistant", "content": f"Other words, {number}."}])
    asked = [*opening, said, {"role": "user", "content": "Hi"}]
    steps.append({"kind": "llm", "input": asked, "output": "Done."})
    return [s | {"run_id": f"r{number}", "time": began + at} for at, s in enumerate(steps)]


@pytest.mark.parametrize("seed", range(2))
def test_a_run_has_the_same_values_in_a_group_as_alone(agentrr, seed):
    chance = random.Random(seed)
    steps = [step for number in range(300) for step in random_run(chance, number)]
    agentrr("ingest", write_lines("day.jsonl", steps))
    assert len(set(check_values(".agentrr"))) < 100


def test_a_day_of_traffic_has_few_shapes(agentrr):
    ingest_a_day(agentrr, 5000)
    assert len(set(check_values(".agentrr"))) < 50
