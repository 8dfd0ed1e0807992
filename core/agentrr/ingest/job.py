"""One call of `ingest`, from the user's paths to a published bundle."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.verify import verify
from agentrr.errors import AgentrrError
from agentrr.ingest.inputs import Input, file_input, gather
from agentrr.ingest.pipeline import Options, write_bundle
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import Report
from agentrr.store.folder import Store, staging
from agentrr.workers import Progress, no_progress


def ingest(
    paths: Sequence[str],
    readers: Sequence[Reader],
    destination: Store | Path,
    options: Options,
    progress: Progress = no_progress,
) -> Report:
    with staging(destination) as stage:
        inputs, options = _inputs(paths, stage.scratch, options)
        report = write_bundle(inputs, readers, options, stage.folder, stage.scratch, progress)
        read = {source.path for source in report.sources}
        first = next((item for item in inputs if item.shown in read), inputs[0])
        path, report.created = stage.publish(report.root, options.name or first.run_name)
    report.bundle = str(path)
    return report


def rehearse(
    paths: Sequence[str],
    readers: Sequence[Reader],
    options: Options,
    progress: Progress = no_progress,
) -> Report:
    """All of an ingest but keeping its bundle, and with the source field of each column."""
    with tempfile.TemporaryDirectory(prefix="agentrr-") as name:
        scratch, folder = Path(name), Path(name, "bundle")
        folder.mkdir()
        inputs, options = _inputs(paths, scratch, options)
        report = write_bundle(inputs, readers, options, folder, scratch, progress, explain=True)
    report.created = False
    return report


def _inputs(paths: Sequence[str], scratch: Path, options: Options) -> tuple[list[Input], Options]:
    if any(looks_like_bundle(Path(path)) for path in paths):
        return _stored_sources(paths, scratch, options)
    return gather(paths, scratch), options


def _stored_sources(
    paths: Sequence[str], scratch: Path, options: Options
) -> tuple[list[Input], Options]:
    """A bundle's own sources and options, to be read again with today's readers."""
    if len(paths) > 1:
        raise AgentrrError("a bundle is read again on its own; give it to a separate `ingest`")
    path = Path(paths[0])
    verdict = verify(path, workers=options.workers)
    if not verdict.ok:
        raise AgentrrError(f"bundle {path} is damaged: {verdict.findings[0]}")
    with refusing_damage(path):
        bundle = Bundle(path)
        if not bundle.manifest.sources:
            raise AgentrrError(
                f"bundle {path} holds no source bytes to read again\n"
                "It needs no ingest: copy it into the store, or use --store."
            )
        inputs = []
        for number, source in enumerate(bundle.manifest.sources):
            copy = scratch / f"source-{number}"
            with copy.open("wb") as file:
                file.writelines(bundle.source_blocks(source))
            inputs.append(file_input(copy, source.name, source.name, named=False))
    return inputs, options.after(bundle.manifest.header.options, bundle.manifest.root)
