"""Logs that change while ingest reads them, and `verify --reread`, which would tell."""

import os
import sys
from itertools import count
from pathlib import Path
from random import Random
from unittest import mock

import pytest

from agentrr.errors import AgentrrError
from agentrr.evidence.reread import reread
from agentrr.ingest import live_files, pipeline
from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr.workers import no_progress
from agentrr_formats.readers.registry import READERS
from support.driver import FIXTURES
from support.signed_bundles import codes

LOG = Path("app.jsonl")


def lines(word, runs):
    line = '{{"run_id":"r{}","kind":"outcome","output":"{}"}}\n'
    return "".join(line.format(number, word) for number in runs).encode()


def write(mode, data):
    with LOG.open(mode) as file:
        file.write(data)


def rotate(random):
    LOG.replace("app.jsonl.1")
    write("wb", lines("NEW", range(random.choice([2, 12, 20]))))


CHANGES = {
    "rotate": rotate,
    "truncate": lambda random: os.truncate(LOG, random.randrange(LOG.stat().st_size)),
    "copytruncate": lambda random: write("wb", lines("NEW", range(random.choice([2, 12, 20])))),
    "append": lambda random: write("ab", lines("NEW", range(12, 15))),
    "rewrite": lambda random: write("r+b", lines("NEW", range(random.randint(1, 12)))),
}


def ingest_disturbed(target, moment, change):
    """Calls `change` just before that call of agentrr's. Returns how many calls there were."""
    calls = count()

    def on_call(frame, event, argument):
        is_ingest = f"agentrr{os.sep}ingest{os.sep}" in frame.f_code.co_filename
        if is_ingest and next(calls) == moment:
            change()

    LOG.write_bytes(lines("OLD", range(12)))
    os.utime(LOG, (0, 0))  # so that a write shows, even within one tick of the clock
    tracer = sys.gettrace()
    sys.settrace(on_call)
    try:
        ingest([str(LOG)], READERS, target, IngestOptions(workers=1, bucket_size=600))
    finally:
        sys.settrace(tracer)
    return next(calls)


@pytest.mark.parametrize("at_rest", [False, True])
@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("rounds", [3, pytest.param(40, marks=pytest.mark.heavy)])
def test_after_a_change_at_any_moment_the_bundle_is_absent_or_true(
    agentrr, monkeypatch, kind, at_rest, rounds
):
    monkeypatch.setattr(live_files, "is_at_rest", lambda _: at_rest)
    monkeypatch.setattr(live_files, "time", mock.Mock(monotonic=lambda: 0))  # so that runs repeat
    random, moments = Random(f"{kind} {at_rest}"), ingest_disturbed(Path("calm"), None, None)
    for number in range(rounds):
        target, change = Path(f"bundle-{number}"), mock.Mock(wraps=CHANGES[kind])
        moment = int(moments * random.random() ** 2)  # the file is read mostly at the start
        try:
            ingest_disturbed(target, moment, lambda change=change: change(random))
        except AgentrrError:
            assert kind != "append" and not target.exists()
        else:
            assert reread(target, READERS, 1, no_progress).state == "same", moment
        change.assert_called_once()


def change_after_the_source_is_kept(monkeypatch, change):
    store, changes = pipeline._store, [change]

    def store_and_change(*arguments):
        stored = store(*arguments)
        while changes:
            changes.pop()(Random(1))
        return stored

    LOG.write_bytes(lines("OLD", range(12)))
    os.utime(LOG, (0, 0))
    monkeypatch.setattr(live_files, "is_at_rest", lambda _: True)
    monkeypatch.setattr(pipeline, "_store", store_and_change)


@pytest.mark.parametrize(("kind", "said"), [("rotate", "replaced"), ("truncate", "truncated")])
def test_a_log_that_loses_its_records_is_refused(agentrr, monkeypatch, kind, said):
    change_after_the_source_is_kept(monkeypatch, CHANGES[kind])
    assert f"app.jsonl was {said}" in agentrr("ingest", LOG, code=2).err
    assert agentrr.json("ls", "--bundles") == {"bundles": []}


def test_a_log_that_grows_is_read_as_it_was(agentrr, monkeypatch):
    change_after_the_source_is_kept(monkeypatch, CHANGES["append"])
    assert agentrr.json("ingest", LOG)["runs"] == 12
    assert "give exactly the stored runs" in agentrr("verify", "--reread").words


def test_reread_fails_a_bundle_whose_runs_are_not_its_sources(agentrr, monkeypatch):
    change_after_the_source_is_kept(monkeypatch, lambda _: write("r+b", lines("NEW", range(5))))
    with mock.patch.object(live_files, "_was_written", return_value=False):
        agentrr("ingest", LOG)
    agentrr("verify")
    result = agentrr.json("verify", "--reread", code=1)
    found = result["bundles"][0]["reread"]
    assert codes(result) == {"reread_mismatch"}
    assert (found["state"], found["only_stored"], found["only_in_sources"]) == ("different", 5, 5)

    monkeypatch.setattr(pipeline, "VERSION", 99)
    said = agentrr("verify", "--reread", code=2).words
    assert "cannot tell" in said and "the readers have changed since: steps" in said


def test_reread_uses_the_stored_options_and_passes_other_readers_that_agree(agentrr, monkeypatch):
    mapped = FIXTURES / "mapped/own-keys"
    agentrr("ingest", f"{mapped}.jsonl", "--map", f"{mapped}.toml", "--run-by", "file")
    monkeypatch.setattr(pipeline, "VERSION", 99)
    found = agentrr.json("verify", "--reread")["bundles"][0]["reread"]
    assert (found["state"], [reader["now"] for reader in found["readers"]]) == ("same", [99])


def test_reread_cannot_pass_a_bundle_with_no_sources(agentrr, bundle):
    agentrr("export", "anouk", "-o", "one.zip")
    assert "no source" in agentrr("verify", "one.zip", "--allow-subset", "--reread", code=2).words
