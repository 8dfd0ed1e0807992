"""From the paths that a user gave to a list of files."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.errors import AgentrrError
from agentrr.ingest.archives import is_archive, unpack
from agentrr.ingest.object_storage import download, is_object_url
from agentrr.text.decoding import lossy_text
from agentrr.workers import Progress, no_progress

STDIN = "-"
_SUFFIXES = re.compile(
    r"(?<=.)(\.(gz|zstd?|jsonl?|ndjson|otlp|logs?|txt|pb|binpb|console|csv|tsv|parquet|har|ya?ml))+$",
    re.IGNORECASE,
)
# Documentation and programs quote traces, and would be taken for them.
_NOT_TRACES = re.compile(
    r"\.(md|rst|html?|pdf|png|jpe?g|gif|svg|pyc?|ipynb|[cm]?[jt]sx?|go|rs|java|rb|sh|sql|toml)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Input:
    """One file to ingest."""

    name: str  # stored in the bundle, so never an absolute path
    label: str  # for messages
    path: Path
    size: int  # fixed here, since a live log goes on growing
    named: bool  # on the command line, not found in a folder or an archive
    run_name: str | None  # for its run, if it holds just one
    skip_reason: str | None = None  # set if it is skipped without being opened
    status: os.stat_result | None = None  # as it was found; None for a copy that is ingest's own
    pulled: bool = False  # a reply of a complete pull: its next page is here, and shares its ids

    def blocks(self, size: int = 2**20) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            left = self.size
            while left:
                block = file.read(min(size, left))
                if not block:
                    raise AgentrrError(f"{self.label} shrank while it was read; ingest a copy")
                left -= len(block)
                yield block


def stem(name: str) -> str:
    return _SUFFIXES.sub("", name.rpartition("/")[2])


def file_input(path: Path, name: str, label: str, named: bool = True) -> Input:
    name = lossy_text(os.fsencode(name))
    run_name = None if name == STDIN else stem(name)
    return Input(name, label, path.absolute(), path.stat().st_size, named, run_name)


def _with_status(item: Input) -> Input:
    """For a file that another program may change."""
    status = item.path.stat()
    return item if item.skip_reason else replace(item, size=status.st_size, status=status)


def find_inputs(
    paths: Sequence[str], scratch: Path, progress: Progress = no_progress
) -> list[Input]:
    """Each file once, sorted by name, so that the order of the arguments changes nothing."""
    found: dict[str, Input] = {}
    for number, argument in enumerate(dict.fromkeys(paths)):
        try:
            spool = scratch / f"stream-{number}"
            if is_object_url(argument):
                for copy in download(argument, spool, progress):
                    as_input = file_input if copy.named else _unnamed
                    found.setdefault(copy.url, as_input(copy.path, copy.name, copy.url))
            else:
                for item in _expand(argument, spool):
                    found.setdefault(os.path.realpath(item.path), item)
        except OSError as error:
            raise AgentrrError(f"{error.filename or argument}: {error.strerror}") from None
    items = [
        inner
        for number, item in enumerate(found.values())
        for inner in _unpacked(item, scratch / f"archive-{number}")
    ]
    return sorted(items, key=lambda item: (item.name, item.size, item.path))


def _unpacked(item: Input, folder: Path) -> list[Input]:
    """An archive's members, or the file itself."""
    try:
        if item.skip_reason or not is_archive(item.path, item.name):
            return [item]
        members = unpack(item.path, item.name, folder)
    except AgentrrError as error:
        return [replace(item, skip_reason=str(error))]
    except OSError as error:
        return [replace(item, skip_reason=error.strerror or "cannot be read")]
    found = []
    for member in members:
        inner = _unnamed(member.path, f"{item.name}/{member.name}", f"{item.label}/{member.name}")
        is_nested = not member.error and is_archive(member.path, member.name)
        skip_reason = "an archive inside an archive is not opened" if is_nested else member.error
        found.append(replace(inner, skip_reason=skip_reason or inner.skip_reason))
    return found or [replace(item, skip_reason="the archive holds no files")]


def _unnamed(path: Path, name: str, label: str) -> Input:
    """A file that the user did not name, and that need not be a trace."""
    item = file_input(path, name, label, named=False)
    if looks_like_bundle(path):
        return replace(item, skip_reason="a bundle, which is read again only on its own")
    if _NOT_TRACES.search(name):
        return replace(item, skip_reason="not a trace, by its name")
    return item


def _expand(argument: str, spool: Path) -> Iterator[Input]:
    path = Path(argument)
    if argument == STDIN:
        with spool.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        yield file_input(spool, STDIN, "standard input")
    elif path.is_dir():
        files = list(_walk(path))
        if not files:
            raise AgentrrError(f"{argument}: the folder holds no files")
        for file in files:
            name = (path.resolve().name / file.relative_to(path)).as_posix()
            yield _with_status(_unnamed(file, name, str(file)))
    elif stat.S_ISREG(path.stat().st_mode):
        yield _with_status(file_input(path, path.name, argument))
    else:  # a pipe, as from <(command), can be read only once
        with path.open("rb") as pipe, spool.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield file_input(spool, STDIN, argument)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not looks_like_bundle(path):
            yield from _walk(path)
