from functools import partial
from pathlib import Path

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
    from agentrr.api import Store
    from agentrr.evidence.audit import Trust
    from agentrr_cli.render.verify import print_audits

    finder = options.finder(store)
    with terminal.progress() as progress:
        result = Store(lambda: finder, progress=progress).verify(
            bundles or [],
            root=root,
            signers=signers,
            signed_by=signed_by or [],
            tsa_ca=tsa_ca,
            allow_subset=allow_subset,
            sources=sources or [],
            reread=reread,
            workers=partial(chosen_workers, workers, cluster),
        )
    if as_json:
        terminal.emit_json(result)
    else:
        print_audits(result.bundles, result.sources, Trust(root, signers))
    if result.cache_was_wrong:
        terminal.warn(
            f"{finder.store.cache} did not agree with the bundles, and was rebuilt from them; "
            "earlier answers from this store may have been wrong"
        )
    for message in result.newer_formats:
        terminal.fail(message)
    finish(finding=not result.ok, incomplete=result.is_incomplete)
