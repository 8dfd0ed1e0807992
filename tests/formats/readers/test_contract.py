"""What every reader must do. A new reader is tested by listing it and giving it a fixture."""

import os
import re
import signal
from contextlib import contextmanager, suppress
from itertools import cycle
from random import Random

import pytest

from agentrr.compare.runs import compare
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr_formats.readers.logs.app_log import JsonLog
from agentrr_formats.readers.registry import READERS
from support.damage import cut, garbled, resavings, retyped, rewordings
from support.driver import FIXTURES, ROOT
from support.reading import FORMATS, fixtures_of, read

# For each reader and kind of damage. Raise it to search further.
ROUNDS = int(os.environ.get("AGENTRR_FUZZ_ROUNDS", "8"))
CASES = [(reader, path) for reader in READERS for path in fixtures_of(reader)]

each_reader = pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.name)
each_fixture = pytest.mark.parametrize(
    ("reader", "path"), CASES, ids=[f"{reader.name}/{path.name}" for reader, path in CASES]
)


@contextmanager
def no_hang():
    def stop(number, frame):
        pytest.fail("the reader hangs")

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 30)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_names_are_unique_and_no_fixture_folder_is_overlooked():
    names = [reader.name for reader in READERS]
    assert len(set(names)) == len(names)
    assert {folder.name for folder in FORMATS.iterdir() if folder.is_dir()} <= set(names)


@each_reader
def test_it_has_a_fixture_and_a_line_in_the_docs(reader):
    assert re.fullmatch(r"[a-z][a-z0-9-]*", reader.name) and reader.version >= 1
    assert fixtures_of(reader)
    assert f"`{reader.name}`" in (ROOT / "docs" / "sources" / "README.md").read_text()


@each_reader
def test_it_is_not_sure_of_what_is_no_trace(reader):
    prose = b"Dear all,\nthe agent, sadly, failed.\n"
    for head in (b"{}", b"[]", b"[[]]", b'{"data":[]}', b"null", b"a,b\n1,2\n", prose, bytes(99)):
        assert 0 <= reader.score(head) < 0.05, head


@each_fixture
def test_it_is_detected_and_ingested_with_no_flag(reader, path, agentrr):
    report = agentrr.json("ingest", "--dry-run", path)
    (source,) = report["sources"]
    assert source["format"] == reader.name
    assert report["runs"] >= 1
    assert any(column["fields"] for column in source["columns"])


@each_fixture
def test_how_a_file_was_saved_named_or_cut_up_changes_no_run(reader, path, tmp_path):
    data = path.read_bytes()
    clean = read(data, tmp_path / path.name)
    assert clean.runs
    assert read(data, tmp_path / "other-name", step=1).hashes == clean.hashes
    for how, again in resavings(data):
        other = read(again, tmp_path / path.name)
        assert (other.format, other.hashes) == (reader.name, clean.hashes), how
        assert len(other.rejects) == len(clean.rejects), how


@each_fixture
def test_nothing_in_its_fixture_is_left_unread(reader, path, tmp_path):
    assert not any(run.unread for run in read(path.read_bytes(), tmp_path / path.name).runs)


def is_noticed(before, after):
    """Whether `diff --level exact` shows a difference, or a gap that the file alone has not."""
    exact = CompareOptions(level=Level.EXACT)
    for a, b in zip(before, after, strict=True):
        if a.hash != b.hash:
            found, usual = compare(a, b, exact), compare(a, a, exact)
            if found.differs or {g.code for g in found.gaps} - {g.code for g in usual.gaps}:
                return True
    return False


@each_reader
def test_a_changed_prompt_reply_argument_or_result_is_shown_or_named_as_a_gap(reader, tmp_path):
    changes = []
    for path in fixtures_of(reader):
        clean = read(data := path.read_bytes(), tmp_path / "file", forced=reader).runs
        changes += [(f"{path.name}: {how}", clean, new) for how, new in rewordings(data, clean)]
    assert changes
    missed = []
    for how, clean, data in Random(0).sample(changes, min(len(changes), ROUNDS)):
        changed = read(data, tmp_path / "file", forced=reader).runs
        if len(changed) == len(clean) and not is_noticed(clean, changed):
            missed.append(how)
    assert missed == []


@pytest.mark.parametrize(
    "path",
    [path for _, path in CASES if path.suffix in (".json", ".jsonl", ".har")],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_cut_json_is_never_passed_over_in_silence(path, tmp_path):
    with suppress(AgentrrError):
        assert read(path.read_bytes().rstrip()[:-1], tmp_path / path.name).rejects


@each_reader
@pytest.mark.parametrize("damage", [cut, garbled, retyped])
def test_damaged_input_raises_only_our_own_error(reader, damage, tmp_path):
    for seed, path in zip(range(ROUNDS), cycle(fixtures_of(reader)), strict=False):
        data = damage(path.read_bytes(), Random(seed))
        print(f"seed {seed}, {path.name}")
        with no_hang():
            assert all(0 <= other.score(data) <= 1 for other in READERS)
            with suppress(AgentrrError):
                read(data, tmp_path / path.name, forced=reader)


@each_reader
def test_another_format_forced_on_it_raises_only_our_own_error(reader, tmp_path):
    others = [paths[0].read_bytes() for paths in map(fixtures_of, READERS) if paths]
    for data in [*others, b"[" * 12_000, b'{"a":' * 12_000, b"a=" + b"{" * 12_000]:
        with no_hang(), suppress(AgentrrError):
            read(data, tmp_path / "forced", forced=reader)


@pytest.mark.parametrize("damage", [cut, garbled, retyped])
def test_a_damaged_mapping_or_mapped_log_raises_only_our_own_error(damage, tmp_path):
    log, mapping = (FIXTURES / "mapped" / f"own-keys.{suffix}" for suffix in ("jsonl", "toml"))
    for seed in range(2 * ROUNDS):
        inputs = [log.read_bytes(), mapping.read_bytes()]
        inputs[seed % 2] = damage(inputs[seed % 2], Random(seed))
        with no_hang(), suppress(AgentrrError):
            reader = JsonLog().with_mapping(inputs[1].decode(errors="replace"))
            read(inputs[0], tmp_path / "log", forced=reader)
