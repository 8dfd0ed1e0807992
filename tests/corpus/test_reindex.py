"""The reindex: from one ticket on, a shop's policy search gives 14 days where it gave 30."""

import re
import shlex

import pytest

from agentrr.analysis.baseline.cases import case_of
from agentrr.analysis.baseline.explain import explain_among
from agentrr.diff.options import CompareOptions
from agentrr.model.times import format_time
from agentrr.store.entries import as_entries, load
from agentrr.store.folder import StoreFolder
from agentrr.store.update import open_catalog
from agentrr_cli.options import DEFAULT_STORE
from support.corpus import CORPUS

FIRST_TICKET, WINDOW = 200, 30


def ingest_declines(agentrr):
    """Every run, and for each that declined: its ticket's number and its order's age."""
    agentrr("ingest", CORPUS / "services" / "langgraph-service" / "traffic.pb.zst")
    catalog = open_catalog(StoreFolder(DEFAULT_STORE))
    runs = load(as_entries(catalog.entries, catalog.folder))
    ages = {run: re.search(r"delivered (\d+) days ago", run.outcome) for run in runs}
    return runs, {run: (int(run.session_id[2:]), int(age[1])) for run, age in ages.items() if age}


@pytest.mark.heavy
def test_every_declined_run_gets_its_own_cause(agentrr):
    runs, declines = ingest_declines(agentrr)
    options = CompareOptions()
    cases = {run: case_of(run, options) for run in runs}
    wrongly = 0
    for run, (ticket, age) in declines.items():
        others = [case for other, case in cases.items() if other.session_id != run.session_id]
        found = explain_among([cases[run], *others], options)
        cause = found.comparison.decisive
        if age <= WINDOW:
            wrongly += 1
            assert (cause.step, found.oddity.kind) == ("tool:search_policy", "changed_answer")
            assert found.oddity.is_period and ticket >= FIRST_TICKET
        else:
            assert (cause.step, found.oddity) == ("tool:get_order", None)
            assert (cause.changes[0].path[-1], cause.changes[0].b) == ("days_since_delivery", age)
        assert found.comparison.strength == "strong"
    assert 30 < wrongly < len(declines) - 90


def test_the_command_gives_the_time_of_the_change_and_lists_its_runs(agentrr):
    runs, declines = ingest_declines(agentrr)
    searches = {
        run.run_id: step
        for run in runs
        for step in run.steps
        if step.step == "tool:search_policy" and "14 days" in step.output
    }
    wrong = [run.run_id for run, (_, age) in declines.items() if age <= WINDOW]
    found = agentrr.json("bisect-divergence", wrong[0], code=1)
    assert "30 days" in found["decisive"]["a"] and "14 days" in found["decisive"]["b"]
    assert found["since"] == format_time(min(step.start_ns for step in searches.values()))
    assert set(found["other_runs"]["decided_alike"]) == set(wrong[1:])
    listed = agentrr.json(*shlex.split(found["other_runs"]["command"])[1:])["runs"]
    assert {run["id"] for run in listed} == searches.keys() - {wrong[0]}
