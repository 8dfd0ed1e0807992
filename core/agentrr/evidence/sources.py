"""A bundle's original inputs: compare a file with them, search them, and give them back."""

import re
from collections import Counter
from collections.abc import Sequence
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePosixPath

import msgspec
import pyarrow as pa
from blake3 import blake3

from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import TABLES
from agentrr.bundle.scratch import publish, scratch_folder
from agentrr.bundle.writer import write_file
from agentrr.errors import AgentrrError
from agentrr.ingest.discover import file_input
from agentrr.ingest.readable import readable_form
from agentrr.text.decoding import lossy_text
from agentrr.text.secrets import find_credentials

_BLOCK = 2**20
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\]")


class SourceMatch(msgspec.Struct):
    file: str
    # "same"; "grown" if it only begins with a source; "different"; "unknown" if none are listed
    state: str
    bundle: str | None = None
    name: str | None = None
    size: int | None = None  # of the source


def match_source(file: Path, bundles: Sequence[Path]) -> SourceMatch:
    """Find a file among verified bundles' sources. It is read once, so it may be a pipe."""
    sources = [(path, source) for path in bundles for source in Bundle(path).manifest.sources]
    sources.sort(key=lambda pair: pair[1].size)
    found, digest, read = SourceMatch(str(file), "different" if sources else "unknown"), blake3(), 0
    with file.open("rb") as stream:
        for path, source in sources:
            while read < source.size and (block := stream.read(min(_BLOCK, source.size - read))):
                digest.update(block)
                read += len(block)
            if read == source.size and digest.hexdigest() == source.blake3:
                state = "grown" if stream.peek(1) else "same"
                if read or state == "same":
                    found = SourceMatch(str(file), state, str(path), source.name, source.size)
    return found


def credentials_in(bundle: Bundle, scratch: Path) -> Counter[tuple[str, str]]:
    """How often each kind of credential occurs in each source, or failing those in the runs."""
    found: Counter[tuple[str, str]] = Counter()
    for shard in () if bundle.manifest.sources else bundle.manifest.shards:
        for table in TABLES:
            columns = bundle.table(table, shard).columns
            texts = (c.drop_null().unique() for c in columns if c.type == pa.string())
            data = "\n".join(text for column in texts for text in column.to_pylist()).encode()
            found.update(("the runs", kind) for kind, _ in find_credentials(data))
    for source in bundle.manifest.sources:
        with (scratch / "source").open("wb") as copy:
            copy.writelines(bundle.source_blocks(source))
        item = file_input(scratch / "source", source.name, source.name)
        if (plain := readable_form(item, scratch / "plain")).size:
            with plain.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as view:
                found.update((source.name, kind) for kind, _ in find_credentials(view))
    return found


def restore_sources(bundles: Sequence[Path], destination: Path) -> list[str]:
    """Write the inputs of verified bundles into a new folder, and return their names in it."""
    names: list[str] = []
    taken: set[str] = set()
    with scratch_folder(destination.absolute().parent) as scratch:
        for path in bundles:
            with refusing_damage(path):
                bundle = Bundle(path)
                if not bundle.manifest.sources:
                    raise AgentrrError(f"bundle {path} holds no source bytes")
                for source in bundle.manifest.sources:
                    names.append(name := _free_name(source.name, taken))
                    write_file(scratch / "sources", name, bundle.source_blocks(source))
        (scratch / "sources").chmod(0o700)
        if not publish(scratch / "sources", destination):
            raise AgentrrError(f"{destination} exists; give a new or an empty folder")
    return names


def _free_name(name: str, taken: set[str]) -> str:
    """A safe, unused path for a source's untrusted name. Folders in `taken` end in a slash."""
    parts = [_UNSAFE.sub("_", part) for part in name.split("/") if part not in ("", ".", "..")]
    parts = [lossy_text(part.encode()[-200:]).lstrip("\ufffd") for part in parts[-8:]]
    wanted = path = PurePosixPath(*(parts if parts not in ([], ["-"]) else ["stdin"]))
    copies = 1
    while True:
        folded, above = str(path).casefold(), [str(up).casefold() for up in path.parents]
        if taken.isdisjoint([folded, f"{folded}/", *above]):
            taken.update([folded, *(f"{folder}/" for folder in above)])
            return str(path)
        copies += 1
        path = f"copy-{copies}" / wanted
