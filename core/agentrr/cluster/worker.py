"""On a cluster's worker: check that it has the command's code and files, and run a task."""

import fcntl
import os
import pickle
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

from blake3 import blake3

from agentrr import __version__
from agentrr.errors import AgentrrError
from agentrr.process import allow_deep_json

# Size and change time. A copy can keep a modification time, but not a change time.
Stamp: TypeAlias = tuple[int, int]
_stamp = attrgetter("st_size", "st_ctime_ns")

_HINT = "every worker must have the same file system at the same path, as the same user"


@dataclass(frozen=True, eq=False)
class Requirements:
    version: str
    code: dict[str, str | None]  # a digest of each package, since commits share a version
    files: dict[Path, Stamp]
    receipts: Path | None  # a new folder beside the output, if the tasks write


def requirements_for(
    packages: Iterable[str], reads: Iterable[Path], receipts: Path | None
) -> Requirements:
    files = {file: stamp for path in reads for file, stamp in _stamps(path.absolute())}
    return Requirements(__version__, {name: _digest(name) for name in packages}, files, receipts)


def unmet_requirement(required: Requirements) -> str | None:
    """Why this process cannot be a worker, or None if it can."""
    if required.version != __version__:
        return f"runs agentrr {__version__}, and this is {required.version}; install the same one"
    for package, digest in required.code.items():
        if digest != _digest(package):
            return f"runs another build of agentrr {__version__}; install the same one"
    for path, stamp in required.files.items():
        try:
            if _stamp(path.stat()) != stamp:
                return f"sees another file at {path}, or it is still being written; {_HINT}"
        except OSError as error:
            return f"does not see {path} ({error.strerror}); {_HINT}"
    if required.receipts is not None:
        try:
            tempfile.TemporaryFile(dir=required.receipts).close()
        except OSError as error:
            return f"cannot write in {required.receipts.parent} ({error.strerror}); {_HINT}"
    return None


_cached_unmet_requirement = lru_cache(maxsize=4)(unmet_requirement)


def run_task(required: Requirements, number: int, task: bytes) -> bytes:
    """Run a pickled task on a worker, which may have joined after the others were checked."""
    if reason := _cached_unmet_requirement(required):
        raise AgentrrError(f"a worker that joined the cluster {reason}")
    allow_deep_json()
    if required.receipts is None:
        return pickle.dumps(pickle.loads(task)())
    # Dask repeats a task whose worker it has lost, even if that worker finished it or is still at
    # it. The repeat must not rewrite files that later tasks are reading.
    receipt, draft = required.receipts / str(number), required.receipts / f"{number}.draft"
    with (required.receipts / f"{number}.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(FileNotFoundError):
            return receipt.read_bytes()
        draft.write_bytes(result := pickle.dumps(pickle.loads(task)()))
        draft.replace(receipt)
        return result


def _stamps(path: Path) -> Iterator[tuple[Path, Stamp]]:
    """Each plain file under `path`. The command spools pipes, and reports unreadable paths."""
    files = [path]
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    for file in files:
        with suppress(OSError):
            if stat.S_ISREG((status := file.stat()).st_mode):
                yield file, _stamp(status)


def _digest(package: str) -> str | None:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    files = sorted(Path(spec.origin).parent.rglob("*.py"))
    return blake3(b"\0".join(file.read_bytes() for file in files)).hexdigest()
