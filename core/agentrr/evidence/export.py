"""Export runs: as evidence in one zip, as a step log, or as the files that were ingested."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from agentrr.bundle.files import BundleFiles, reading, write_zip
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import BUNDLE_FILE
from agentrr.bundle.scratch import exists_error, publish, scratch_folder
from agentrr.errors import AgentrrError
from agentrr.evidence.audit import require_intact
from agentrr.evidence.redaction.redactor import RedactOptions, Redactor, make_redactor
from agentrr.evidence.redaction.suspects import NOT_LOOKED_FOR, Suspect
from agentrr.evidence.selection import (
    ExportForm,
    Selection,
    bundles_holding,
    load_selected,
    select_runs,
)
from agentrr.evidence.signing.sign import SignOptions, sign
from agentrr.evidence.sources import credentials_in, restore_sources
from agentrr.model import Run
from agentrr.store.folder import stored_name
from agentrr.store.references import RunFinder


class ExportRequest(msgspec.Struct, frozen=True):
    references: Sequence[str]
    excepted: Sequence[str]
    # A new zip or, with `sources`, a folder; or else a function that writes the runs as a log.
    destination: Path | Callable[[Iterable[Run]], None]
    sources: bool = False
    redaction: RedactOptions | None = None
    signing: SignOptions | None = None
    workers: int | None = None

    @property
    def form(self) -> ExportForm:
        if self.sources:
            return "sources"
        return "evidence" if isinstance(self.destination, Path) and not self.redaction else "runs"


class ExportedCredential(msgspec.Struct):
    source: str
    kind: str
    count: int


class ExportedBundle(msgspec.Struct, kw_only=True):
    kind: Literal["whole", "subset", "redacted"]
    root: str
    runs: int
    absent: int
    derived_from: str | None
    signed: bool = False  # its own seal, not only that of the bundle it came from
    credentials: list[ExportedCredential]


class ExportResult(msgspec.Struct):
    runs: int
    files: list[str] = []  # the sources that were restored
    bundles: list[ExportedBundle] = []
    redacted: dict[str, int] | None = None  # how many distinct values of each kind were replaced
    suspects: list[Suspect] = []  # what still looks sensitive after redaction
    not_looked_for: Sequence[str] = ()
    unmatched_patterns: list[str] = []
    still_in: list[str] = []  # the stored bundles that hold a run that was left out


def export(finder: RunFinder, request: ExportRequest, note: Callable[[str], None]) -> ExportResult:
    """Select the runs, redact them if asked, and write them. `note` hears of settings and keys."""
    selections = select_runs(finder, request.references, request.excepted, request.form)
    redactor = None
    if request.redaction is not None:
        redactor = make_redactor(load_selected(selections), request.redaction, note, finder.warn)
    result = ExportResult(sum(len(selection.runs) for selection in selections))
    if not isinstance(request.destination, Path):
        runs = load_selected(selections)
        request.destination(map(redactor.run, runs) if redactor else runs)
    elif request.sources:
        for selection in selections:
            if len(selection.runs) < selection.held:
                hint = f"to get them all the same, name {selection.path}"
                raise AgentrrError(f"the sources hold other runs too; {hint}")
            require_intact(selection.path, request.workers)
        result.files = restore_sources([chosen.path for chosen in selections], request.destination)
    else:
        result.bundles = _export_zip(selections, request.destination, redactor, request)
    if redactor is not None:
        replaced = sorted(redactor.pseudonyms.replaced.items())
        result.redacted = {kind: len(values) for kind, values in replaced}
        result.suspects, result.not_looked_for = redactor.suspects.found(), NOT_LOOKED_FOR
        result.unmatched_patterns = sorted(redactor.pseudonyms.unmatched)
    if request.excepted:
        result.still_in = [str(path) for path in bundles_holding(finder, request.excepted)]
    return result


def _export_zip(
    selections: list[Selection], path: Path, redactor: Redactor | None, request: ExportRequest
) -> list[ExportedBundle]:
    """For each bundle that the runs are in: all of it, a subset or a redaction."""
    if os.path.lexists(path):
        raise exists_error(path)
    with scratch_folder(path.absolute().parent) as scratch:
        parts: dict[str, Path] = {}
        exported = []
        for number, selection in enumerate(selections, 1):
            require_intact(selection.path, request.workers)
            folder = scratch / f"bundle-{number}"
            with refusing_damage(selection.path):
                part = _write(selection, redactor, folder)
            if request.signing is not None:
                sign(folder, request.signing, request.workers)
            # Also proves that what was written is what was checked a moment ago.
            signatures = require_intact(folder, request.workers).signatures
            part.signed = any(not signature.original for signature in signatures)
            # A bundle's own name may be that of a run that stays behind.
            parts[stored_name(part.root, f"bundle-{number}")] = folder
            exported.append(part)
        write_zip(scratch / "export", parts)
        if not publish(scratch / "export", path):
            raise exists_error(path)
    return exported


def _write(selection: Selection, redactor: Redactor | None, folder: Path) -> ExportedBundle:
    if redactor is not None:
        redactor.write_bundle(selection, folder)
    elif selection.is_whole():
        _copy(BundleFiles(selection.path), folder)
    else:
        selection.write_subset(folder)
    bundle = Bundle(folder)
    manifest, found = bundle.manifest, credentials_in(bundle, folder.parent)
    is_redacted = manifest.header.derivation == "redacted"
    return ExportedBundle(
        kind="subset" if manifest.is_subset else "redacted" if is_redacted else "whole",
        root=manifest.root,
        runs=len(selection.runs),
        absent=manifest.absent,
        derived_from=manifest.header.derived_from,
        credentials=[ExportedCredential(*place, count) for place, count in sorted(found.items())],
    )


def _copy(files: BundleFiles, folder: Path) -> None:
    with reading(None):
        names = [name for name in files.names() if BUNDLE_FILE.fullmatch(name)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with files.open(name) as file, (folder / name).open("wb") as copy:
            shutil.copyfileobj(file, copy)
