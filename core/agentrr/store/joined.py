"""Keep runs that were joined from their parts, as bundles that the catalog makes and owns."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from agentrr.bundle.lineage import JOINED, ROOTS
from agentrr.model import Run
from agentrr.store.parts import Joiner, SplitTrace
from agentrr.store.save_run import write_runs

_MOST_RUNS = 2000  # they are in memory together
_MOST_PARENTS = 32  # when one of them is deleted, the traces of the others are joined again


class JoinedBundle(NamedTuple):
    path: Path | None  # None if no run could be joined
    parents: list[str]
    results: list[tuple[SplitTrace, Run | None]]


def join_into(
    folder: Path | None, traces: Iterable[SplitTrace], roots: Mapping[str, str], join: Joiner
) -> Iterator[JoinedBundle]:
    ordered = sorted(traces, key=lambda trace: (trace.parts[0].start_ns or 0, trace.trace_id))
    parents: set[str] = set()
    results = []
    for trace, run in zip(ordered, join(ordered), strict=True):
        parents.update(part.stored_as for part in trace.parts)
        results.append((trace, run))
        if trace is ordered[-1] or len(results) == _MOST_RUNS or len(parents) >= _MOST_PARENTS:
            path = None
            if runs := [run for _, run in results if run is not None]:
                folder = folder or _temporary()
                folder.mkdir(mode=0o700, exist_ok=True)
                path = Path(tempfile.mkdtemp(prefix="runs-", dir=folder))
                write_runs(path, runs, {ROOTS: " ".join(sorted(roots[n] for n in parents))}, JOINED)
            yield JoinedBundle(path, sorted(parents), results)
            parents, results = set(), []


def _temporary() -> Path:
    """For a store that cannot be written to. Each command then joins the runs again."""
    folder = tempfile.mkdtemp(prefix="agentrr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
