"""One zip of chosen runs: for each bundle that they are in, all of it, a subset or a redaction."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agentrr.bundle.files import Files, reading, write_zip
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import ANY_PATH
from agentrr.bundle.scratch import publish, scratch_folder, taken
from agentrr.evidence.audit import require_intact
from agentrr.evidence.redaction.redactor import Redactor, write_redacted
from agentrr.evidence.selection import Choice
from agentrr.evidence.signing.sign import Signing, sign
from agentrr.evidence.sources import credentials_in
from agentrr.evidence.subset import write_subset
from agentrr.store.folder import stored_name


class ExportedCredential(msgspec.Struct):
    source: str
    kind: str
    count: int


class ExportedBundle(msgspec.Struct, kw_only=True):
    kind: str  # "whole", "subset" or "redacted"
    root: str
    runs: int
    absent: int
    derived_from: str | None
    signed: bool  # its own seal, that is
    credentials: list[ExportedCredential]


def export(
    choices: Sequence[Choice],
    destination: Path,
    redactor: Redactor | None = None,
    signing: Signing | None = None,
    workers: int | None = None,
) -> list[ExportedBundle]:
    if os.path.lexists(destination):
        raise taken(destination)
    with scratch_folder(destination.absolute().parent) as scratch:
        parts: dict[str, Path] = {}
        exported = []
        for number, choice in enumerate(choices, 1):
            require_intact(choice.path, workers)
            folder = scratch / f"bundle-{number}"
            with refusing_damage(choice.path):
                part = _write(choice, redactor, folder, scratch)
            if signing is not None:
                sign(folder, signing, workers)
            # Also proves that what was written is what was checked a moment ago.
            part.signed = any(not s.original for s in require_intact(folder, workers).signatures)
            # A bundle's own name may be that of a run that stays behind.
            parts[stored_name(part.root, f"bundle-{number}")] = folder
            exported.append(part)
        write_zip(scratch / "export", parts)
        if not publish(scratch / "export", destination):
            raise taken(destination)
    return exported


def _write(
    choice: Choice, redactor: Redactor | None, folder: Path, scratch: Path
) -> ExportedBundle:
    if redactor is not None:
        write_redacted(choice, redactor, folder)
    elif choice.is_whole():
        _copy(Files(choice.path), folder)
    else:
        write_subset(choice, folder)
    bundle = Bundle(folder)
    manifest, found = bundle.manifest, credentials_in(bundle, scratch)
    is_redacted = manifest.header.derivation == "redacted"
    return ExportedBundle(
        kind="subset" if manifest.is_subset else "redacted" if is_redacted else "whole",
        root=manifest.root,
        runs=len(choice.runs),
        absent=manifest.absent,
        derived_from=manifest.header.derived_from,
        signed=False,
        credentials=[ExportedCredential(*place, count) for place, count in sorted(found.items())],
    )


def _copy(files: Files, folder: Path) -> None:
    with reading(None):
        names = [name for name in files.names() if ANY_PATH.fullmatch(name)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with files.open(name) as file, (folder / name).open("wb") as copy:
            shutil.copyfileobj(file, copy)
