import errno
import json
import os
import resource
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from unittest import mock

import psutil
import pytest

from support.driver import COMMAND, write_lines
from support.signed_bundles import codes, loan, rebuild_checksums


def day_of(count, name):
    runs = (loan(f"{name}-{at}", 500 + at % 300, f"note {at}") for at in range(count))
    return write_lines(f"{name}.jsonl", [step for run in runs for step in run])


def leftovers():
    return list(Path(".agentrr").rglob(".agentrr-partial-*"))


def start_ingest(*words):
    """Returns once the ingest has begun to write, since until then a kill proves nothing."""
    before = set(os.listdir(".agentrr"))
    process = subprocess.Popen([*COMMAND, "ingest", *words], stdout=subprocess.DEVNULL)
    while process.poll() is None and set(os.listdir(".agentrr")) <= before:
        time.sleep(0.001)
    return process


def kill(process):
    """Returns how many processes it had started. None may outlive it."""
    children = []
    with suppress(psutil.NoSuchProcess):
        (parent := psutil.Process(process.pid)).suspend()
        children = parent.children()
    process.kill()
    process.wait()
    deadline = time.monotonic() + 60
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)
    return len(children)


@pytest.mark.parametrize(
    ("kills", "workers"),
    [(1, "1"), *(pytest.param(*case, marks=pytest.mark.heavy) for case in [(50, "1"), (15, "2")])],
)
def test_an_ingest_may_be_killed_at_any_moment(agentrr, bundle, kills, workers):
    log, random, interrupted, orphans = day_of(300, "day"), Random(6), 0, 0
    process, began = start_ingest(log, "--workers", workers), time.monotonic()
    assert process.wait() == 0
    duration = time.monotonic() - began
    for number in range(kills):
        process = start_ingest(log, "--workers", workers, "--name", f"try-{number}")
        time.sleep(duration * random.random() if number else 0)
        orphans += kill(process)
        interrupted += bool(leftovers())
        found = agentrr.json("verify")["bundles"]
        assert {bundle["counts"]["runs"] for bundle in found} == {5, 300}
        shutil.rmtree(next(Path(".agentrr").glob("try-*"), "none"), ignore_errors=True)
    assert interrupted and bool(orphans) == (workers == "2")
    agentrr("ingest", log, "--name", "last")
    assert leftovers() == []


def test_a_failing_disk_at_any_write_leaves_no_half_bundle(agentrr, bundle):
    log, real = day_of(2, "day"), os.fsync
    for allowed in range(100):
        outcomes = [*[real] * allowed, mock.Mock(side_effect=OSError(errno.ENOSPC, "No space"))]
        with mock.patch("os.fsync", lambda fd, left=outcomes: (left or [real]).pop(0)(fd)):
            result = agentrr("ingest", log, code=None)
        assert agentrr.json("verify")["ok"] and leftovers() == []
        if result.code == 0:
            break
        assert result.code == 2 and "No space" in result.err
    assert 8 < allowed < 99


@pytest.mark.parametrize("words", ["ingest day.jsonl", "export day.zip -o .agentrr/x.zip"])
def test_a_write_that_the_system_refuses_leaves_nothing(agentrr, bundle, words):
    agentrr("ingest", day_of(200, "day"), "-o", "day.zip")
    before = set(os.listdir(".agentrr"))
    done = subprocess.run(
        [*COMMAND, *words.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "cannot write in" in done.stderr, done.stderr
    assert set(os.listdir(".agentrr")) == before


@pytest.mark.heavy
def test_ingests_at_once_make_the_store_and_do_not_harm_each_other(agentrr):
    logs = [day_of(100, "one"), day_of(100, "two"), "one.jsonl"]
    running = [subprocess.Popen([*COMMAND, "ingest", log]) for log in logs]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert len(agentrr.json("verify")["bundles"]) == 2
    assert agentrr.sql("SELECT count(*) FROM runs") == [(200,)]
    assert Path(".agentrr/.gitignore").read_text() == "*\n" and leftovers() == []


def test_a_live_scratch_folder_is_no_leftover(agentrr, bundle):
    from agentrr.bundle.scratch import scratch_folder

    with scratch_folder(Path(".agentrr")) as live:
        agentrr("ingest", day_of(1, "day"))
        assert live.exists()


@pytest.mark.parametrize("kind", ["folder", "cut zip", "empty zip"])
def test_one_damaged_bundle_is_named_and_stops_nothing(agentrr, bundle, kind):
    if kind == "folder":
        broken = Path(agentrr.json("ingest", day_of(2, "day"))["bundle"])
        next(broken.glob("spans/*")).write_bytes(b"PAR1")
    else:
        agentrr("ingest", day_of(2, "day"), "-o", broken := Path(".agentrr/day.zip"))
        broken.write_bytes(broken.read_bytes()[: 3000 if kind == "cut zip" else 0])
    listed = agentrr("ls", "--json", code=2)
    assert len(listed.json["runs"]) == 5 and str(broken) in listed.err
    agentrr("show", "anouk")
    assert [b["ok"] for b in agentrr.json("verify", code=1)["bundles"]] == [True, False]
    agentrr("rm", broken, "--yes")
    agentrr("verify")


def test_commands_check_the_hashes_of_the_runs_they_load(agentrr, bundle):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.read_table(path := next(bundle.glob("spans/*")))
    outputs = [text.replace("DENY", "APPROVE") for text in table["output"].to_pylist()]
    at = table.column_names.index("output")
    pq.write_table(table.set_column(at, "output", pa.array(outputs)), path)
    rebuild_checksums(bundle)
    shutil.rmtree(".agentrr/.cache")  # which would notice that the checksums have changed
    for words in ("show anouk", "diff anouk emeka", "replay anouk", "report anouk -o r.html"):
        assert "does not match its hash" in agentrr(*words.split(), code=2).err
    assert "is damaged" in agentrr("export", "emeka", "-o", "x.zip", code=2).err
    agentrr("show", "emeka")


def test_a_newer_format_asks_for_an_upgrade_and_the_rest_is_still_checked(agentrr, bundle):
    newer = Path(shutil.copytree(bundle, ".agentrr/newer"))
    (newer / "manifest.json").write_text(json.dumps({"header": {"format": 2}, "new": 1}))
    result = agentrr("verify", "--json", code=2)
    assert "has bundle format 2" in result.err and "upgrade agentrr" in result.err
    assert [b["integrity"] for b in result.json["bundles"]] == ["ok", "unchecked"]
    assert codes(result.json) == {"format_newer"}
    assert "upgrade agentrr" in agentrr("show", f"{newer}:anouk", code=2).err


@pytest.mark.parametrize(
    "files",
    [
        ["site/manifest.json", "site/SHA256SUMS", "site/index.html"],
        ["site/manifest.json", "site/SHA256SUMS"],
        ["site/runs/1.csv", "site/spans/1.csv", "site/messages/1.txt"],
        [".agentrr/site-0123456789ab/photo.jpg"],
        [".agentrr/site-0123456789ab"],
        ["site.zip"],
    ],
)
def test_rm_deletes_nothing_that_only_looks_like_a_bundle(agentrr, files):
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("{}")
    refused = agentrr("rm", "site.zip" if "site.zip" in files else "site", "--yes", code=2)
    assert "nothing was deleted" in refused.err
    assert all(Path(name).exists() for name in files)


def test_rm_does_not_take_a_link_for_the_bundle(agentrr, bundle):
    Path("link").symlink_to(bundle)
    assert "is a link" in agentrr("rm", "link", "--yes", code=2).err
    assert "add --yes" in agentrr("rm", bundle, code=2).err
    assert agentrr.json("verify")["ok"]
