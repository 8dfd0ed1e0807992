import re
from functools import partial
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options.cluster import CLUSTER, chosen_workers
from agentrr_cli.render import terminal

SIGNERS = option("--signers FILE", "Whose keys to trust: an allowed_signers file.")
TSA_CA = option("--tsa-ca FILE", "The timestamp authority's CA, in PEM.")


def command(
    bundles: list[str] | None = argument("[BUNDLE]...", "Default: the whole store.", None),
    root: str | None = option("HEX", "The root that the bundle must have."),
    signers: Path | None = SIGNERS,
    signed_by: list[str] | None = option("NAME", "A signer who must have signed."),
    tsa_ca: Path | None = TSA_CA,
    allow_subset: bool = flag("--allow-subset", "Accept that runs were left out."),
    sources: list[Path] | None = option(
        "--source FILE", "A log that must be one that was ingested."
    ),
    reread: bool = flag("--reread", "Check that the stored sources give the stored runs."),
    workers: int | None = options.WORKERS,
    cluster: str | None = CLUSTER,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Check that a bundle is unchanged, who signed it, and when."""
    from agentrr.evidence.audit import Trust, verify_bundles
    from agentrr_cli.render.verify import print_audits

    if root is not None and not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise AgentrrError("--root takes all 64 hex digits of a root, as `ingest` printed it")
    trust = Trust(root, signers, tuple(signed_by or ()), tsa_ca, allow_subset)
    finder, open_workers = options.finder(store), partial(chosen_workers, workers, cluster)
    readers = options.readers() if reread else None
    with terminal.progress() as progress:
        result = verify_bundles(
            finder, bundles or [], trust, sources or [], open_workers, progress, readers
        )
    if as_json:
        terminal.emit_json(result)
    else:
        print_audits(result.bundles, result.sources, trust)
    if result.cache_was_wrong:
        terminal.warn(
            f"{finder.store.cache} did not agree with the bundles, and was rebuilt from them; "
            "earlier answers from this store may have been wrong"
        )
    for message in result.newer_formats:
        terminal.fail(message)
    finish(finding=not result.ok, incomplete=result.is_incomplete)
