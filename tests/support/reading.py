"""Every reader's fixtures, and a way to read bytes that hides none of a reader's exceptions."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from agentrr.bundle.to_tables import encode
from agentrr.errors import AgentrrError
from agentrr.ingest.detect import SkippedInput, byte_ranges, detect
from agentrr.ingest.discover import file_input
from agentrr.ingest.split import ByteRange, SplitResult, split_range
from agentrr.ingest.unread.runs import read_runs
from agentrr.store.folder import StoreFolder
from agentrr.store.references import RunFinder
from agentrr_formats.readers.registry import READERS
from support.driver import FIXTURES

FORMATS = FIXTURES / "formats"


def _files(folder):
    return sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix not in (".md", ".py"))


def fixtures_of(reader):
    """The HTTP readers share one folder, whose files serve replay's tests too."""
    shared = _files(FIXTURES / "wire") if ".http." in reader.__module__ else []
    matching = [path for path in shared if reader.score(path.read_bytes()) > 0]
    return _files(FORMATS / reader.name) + matching


@dataclass
class ReadResult:
    format: str
    runs: list
    rejects: list

    @property
    def hashes(self):
        return sorted(run.hash for run in self.runs)


def read(data, path, forced=None, step=2**25):
    """The stages of an ingest, without the bundle. The file is cut about every `step` bytes."""
    path.write_bytes(data)
    source = detect(
        file_input(path, path.name, path.name), path.with_name("readable"), READERS, forced
    )
    if isinstance(source, SkippedInput):
        raise AgentrrError(source.reason)
    result, traces = SplitResult(), defaultdict(list)
    for start, end in byte_ranges(source, step):
        for (_, trace_id, _), records in split_range(ByteRange(0, source, start, end), result):
            traces[trace_id] += records

    def refuse(record, reason):
        result.rejects.append((0, record.offset, len(record.data), reason))

    runs = [run for each in traces.values() for run in read_runs(source.reader, each, refuse)[0]]
    if runs:
        encode(runs)
    for _, offset, _, reason in result.rejects:
        assert 0 <= offset <= source.readable.size and reason
    return ReadResult(source.reader.name, runs, [reject[3] for reject in result.rejects])


def stored(reference):
    """A run from the store in the current folder."""
    return RunFinder(StoreFolder(Path(".agentrr")), lambda: READERS, print).run(reference)


def step(run, label):
    return next(span for span in run.steps if span.step == label)


def said(call):
    """What a model call was sent, as roles and contents."""
    messages = call.history.messages()
    return [(m.role, " ".join(part.content or "" for part in m.parts)) for m in messages]


def counts(report):
    return tuple(report[key] for key in ("runs", "llm_calls", "tool_calls", "rejected"))
