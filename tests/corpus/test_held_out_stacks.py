"""Traces of another agent than the fixtures', with their own table of planted causes."""

import pytest

from support.corpus import CORPUS, table
from support.driver import STACKS
from support.stacks import Truth, assert_bisect_finds

CAPTURED = CORPUS / "captured"
GAPS = {
    "params": "temperature",
    "reordered-timing": "order",
    "attr-count-limit": "dropped",
    "attr-length-limit": "cut short",
}


def origin(row, which):
    cause = row[f"{which}_cause"]
    return None if cause == "none" else (cause, row[f"{which}_step"])


@pytest.mark.parametrize("stack", STACKS)
def test_every_row_of_the_truth_in_both_directions(agentrr, stack):
    agentrr("ingest", *(CAPTURED / stack).glob("*.otlp.jsonl"))
    rows = [row for row in table(CAPTURED / "truth.tsv") if row["stack"] == stack]
    assert len(rows) >= 17
    for row in rows:
        truth = Truth(row["a"], row["b"], origin(row, "first"), origin(row, "decisive"))
        gap = None if row["recorded"] == "yes" else GAPS[row["b"]]
        assert_bisect_finds(agentrr, truth, gap, is_recorded=row["recorded"] != "no")
