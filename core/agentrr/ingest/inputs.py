"""From the paths that a user gave to a list of files."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.errors import AgentrrError

STDIN = "-"
_SUFFIXES = re.compile(
    r"(?<=.)(\.(gz|zstd?|jsonl?|ndjson|otlp|logs?|txt|pb|binpb|console|csv|tsv|parquet|har|ya?ml))+$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Input:
    name: str  # stored in the bundle, so never an absolute path
    shown: str  # as the user would find it
    path: Path
    size: int  # fixed here, since a live log goes on growing
    named: bool  # given by name, not found in a folder
    run_name: str | None  # for its run, if it holds just one

    def blocks(self, size: int = 2**20) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            left = self.size
            while left:
                block = file.read(min(size, left))
                if not block:
                    raise AgentrrError(f"{self.shown} shrank while it was read; ingest a copy")
                left -= len(block)
                yield block


def stem(name: str) -> str:
    return _SUFFIXES.sub("", name.rpartition("/")[2])


def file_input(path: Path, name: str, shown: str, named: bool = True) -> Input:
    name = os.fsencode(name).decode("utf-8", "replace")
    run_name = None if name == STDIN else stem(name)
    return Input(name, shown, path.absolute(), path.stat().st_size, named, run_name)


def gather(paths: Sequence[str], scratch: Path) -> list[Input]:
    """Each file once, sorted by name, so that the order of the arguments changes nothing."""
    found: dict[str, Input] = {}
    for number, given in enumerate(dict.fromkeys(paths)):
        try:
            for item in _expand(given, scratch / f"stream-{number}"):
                found.setdefault(os.path.realpath(item.path), item)
        except OSError as error:
            raise AgentrrError(f"{error.filename or given}: {error.strerror}") from None
    return sorted(found.values(), key=lambda item: (item.name, item.size, item.path))


def _expand(given: str, spool: Path) -> Iterator[Input]:
    path = Path(given)
    if given == STDIN:
        with spool.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        yield file_input(spool, STDIN, "standard input")
    elif path.is_dir():
        files = list(_walk(path))
        if not files:
            raise AgentrrError(f"{given}: the folder holds no files")
        for file in files:
            name = (path.resolve().name / file.relative_to(path)).as_posix()
            yield file_input(file, name, str(file), named=False)
    elif stat.S_ISREG(path.stat().st_mode):
        yield file_input(path, path.name, given)
    else:  # a pipe, as from <(command), can be read only once
        with path.open("rb") as pipe, spool.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield file_input(spool, STDIN, given)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not looks_like_bundle(path):
            yield from _walk(path)
