"""Store runs as a bundle of their own, with no source bytes."""

from collections.abc import Sequence
from pathlib import Path

from agentrr.assembly.run import VERSION
from agentrr.bundle.manifest import Manifest
from agentrr.bundle.schema import REJECTS
from agentrr.bundle.to_tables import encode
from agentrr.bundle.writer import finish_bundle, write_shard
from agentrr.model import Run
from agentrr.store.folder import StoreFolder, staging


def save_run(run: Run, name: str, destination: StoreFolder | Path) -> Path:
    """Returns the bundle's path. Sets the run's name, id and hash."""
    run.name = name
    with staging(destination) as staged:
        manifest = write_runs(staged.folder, [run], {})
        return staged.publish(manifest.root, name)[0]


def write_runs(
    folder: Path,
    runs: Sequence[Run],
    options: dict[str, str],
    derivation: str | None = None,
) -> Manifest:
    shard = write_shard(folder, "00000", encode(runs))
    rejects, readers = REJECTS.empty_table(), {"steps": VERSION}
    return finish_bundle(folder, [shard], [], rejects, readers, options, None, derivation)
