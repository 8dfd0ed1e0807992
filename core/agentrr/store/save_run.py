"""Store one run as a bundle of its own, with no source bytes."""

from pathlib import Path

from agentrr.assembly.run import VERSION
from agentrr.bundle.schema import REJECTS
from agentrr.bundle.to_tables import encode
from agentrr.bundle.writer import finish_bundle, write_shard
from agentrr.model import Run
from agentrr.store.folder import Store, staging


def save_run(
    run: Run, name: str, destination: Store | Path, redacted_from: str | None = None
) -> Path:
    """Returns the bundle's path. Sets the run's name, id and hash."""
    run.name = name
    with staging(destination) as staged:
        shard = write_shard(staged.folder, "00000", encode([run]))
        rejects, readers = REJECTS.empty_table(), {"steps": VERSION}
        manifest = finish_bundle(
            staged.folder,
            [shard],
            [],
            rejects,
            readers=readers,
            options={},
            derived_from=redacted_from,
            derivation=redacted_from and "redacted",
        )
        return staged.publish(manifest.root, name)[0]
