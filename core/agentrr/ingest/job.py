"""One call of `ingest`, from the user's paths to a published bundle."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.bundle.lineage import original_ingests
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.seals import check_seals
from agentrr.bundle.verify import verify
from agentrr.errors import AgentrrError
from agentrr.ingest.discover import Input, find_inputs
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.pipeline import write_bundle
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import IngestReport
from agentrr.ingest.stored import stored_inputs
from agentrr.model import Run
from agentrr.store.entries import load
from agentrr.store.folder import StoreFolder, staging
from agentrr.store.references import RunFinder, entries_in, matches, reference_to
from agentrr.workers import Progress, no_progress


def ingest(
    paths: Sequence[str],
    readers: Sequence[Reader],
    destination: StoreFolder | Path,
    options: IngestOptions,
    progress: Progress = no_progress,
) -> IngestReport:
    """Read the files into one bundle, in a store or at a path."""
    with staging(destination) as staged:
        inputs, options = _inputs(paths, staged.scratch, options, progress)
        report = write_bundle(inputs, readers, options, staged.folder, staged.scratch, progress)
        read = {source.path for source in report.sources}
        first = next((item for item in inputs if item.label in read), inputs[0])
        path, report.created = staged.publish(report.root, options.name or first.run_name)
    report.bundle = str(path)
    return report


def dry_run(
    paths: Sequence[str],
    readers: Sequence[Reader],
    options: IngestOptions,
    progress: Progress = no_progress,
) -> IngestReport:
    """Ingest without keeping the bundle, and report which source field filled each column."""
    with tempfile.TemporaryDirectory(prefix="agentrr-") as name:
        scratch, folder = Path(name), Path(name, "bundle")
        folder.mkdir()
        inputs, options = _inputs(paths, scratch, options, progress)
        report = write_bundle(inputs, readers, options, folder, scratch, progress, explain=True)
    report.created = False
    return report


def _inputs(
    paths: Sequence[str], scratch: Path, options: IngestOptions, progress: Progress
) -> tuple[list[Input], IngestOptions]:
    """The files at `paths`; or for a bundle, the sources and options that it stores."""
    if not any(looks_like_bundle(Path(path)) for path in paths):
        return find_inputs(paths, scratch, progress), options
    if len(paths) > 1:
        raise AgentrrError("a bundle is read again on its own; give it to a separate `ingest`")
    path = Path(paths[0])
    result = verify(path, workers=options.workers)
    if not result.ok:
        raise AgentrrError(f"bundle {path} is damaged: {result.findings[0]}")
    with refusing_damage(path):
        check_seals(bundle := Bundle(path))
        if not bundle.manifest.sources:
            raise AgentrrError(
                f"bundle {path} holds no source bytes to read again\n"
                "It needs no ingest: copy it into the store, or use --store."
            )
        first, *others = original_ingests(bundle.manifest)
        if others:
            raise AgentrrError(
                f"bundle {path} was compacted from {len(others) + 1:,} ingests\n"
                "To read its files again, `agentrr export --sources` gives them back."
            )
        inputs, options = stored_inputs(bundle, first, scratch, options)
    return inputs, replace(options, reread_of=bundle.manifest.root)


def read_export(path: str, readers: Sequence[Reader], warn: Callable[[str], None]) -> Run:
    """The one run in an export, read without being stored."""
    with tempfile.TemporaryDirectory(prefix="agentrr-") as folder:
        report = ingest([path], readers, Path(folder, "bundle"), IngestOptions())
        for note in report.encoding_notes():
            warn(f"{note}; `ingest --encoding` overrides that")
        if report.rejected:
            warn(f"{report.rejected:,} unreadable, such as {report.first_rejected[0]}")
        if report.runs > 1:
            raise AgentrrError(f"{path} holds {report.runs:,} runs; ingest it and name one")
        return load(entries_in(Path(report.bundle)))[0]


def name_new_runs(finder: RunFinder, report: IngestReport) -> list[str]:
    """References to an ingest's first runs. Warns of names and traces that were taken."""
    finder.new_bundle = Path(report.bundle) if report.created else None
    catalog = finder.listed
    references = [reference_to(catalog, run.id, run.name) for run in report.first_runs]
    for run, reference in zip(report.first_runs, references, strict=True):
        if run.name and len(matches(catalog, run.name)) > 1:
            finder.warn(f"the name {run.name} is taken by another run; call this one {reference}")
    if traces := catalog.conflicts_in(Path(report.bundle).name):
        others = f" (and {len(traces) - 1:,} more)" if len(traces) > 1 else ""
        finder.warn(
            f"another export of trace {traces[0]}{others} is stored, and they cannot be joined, "
            "so both stay"
        )
    return references
