"""`--cluster`, which `ingest` and `verify` share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agentrr.errors import AgentrrError
from agentrr_cli.options import option

if TYPE_CHECKING:
    from agentrr.workers import Workers

CLUSTER = option("ADDRESS", "Run on this Dask scheduler's workers.")


def chosen_workers(
    workers: int | None, cluster: str | None, reads: Iterable[Path], writes: Path | None = None
) -> "AbstractContextManager[Workers]":
    if cluster is None:
        return nullcontext(workers)
    if workers is not None:
        raise AgentrrError("--workers counts local processes; leave it out with --cluster")
    from agentrr.cluster.client import connect

    return connect(cluster, ("agentrr", "agentrr_formats"), reads, writes)
