import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, JsonOption, StoreOption, WorkersOption
from agentrr_cli.options.cluster import ClusterOption, chosen_workers
from agentrr_cli.render import terminal

SignersOption = Annotated[
    Path | None,
    typer.Option("--signers", metavar="FILE", help="Whose keys to trust: an allowed_signers file."),
]
TsaCaOption = Annotated[
    Path | None,
    typer.Option("--tsa-ca", metavar="FILE", help="The timestamp authority's CA, in PEM."),
]


def command(
    bundles: Annotated[
        list[str] | None, typer.Argument(metavar="[BUNDLE]...", help="Default: the whole store.")
    ] = None,
    root: Annotated[
        str | None, typer.Option(metavar="HEX", help="The root that the bundle must have.")
    ] = None,
    signers: SignersOption = None,
    signed_by: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A signer who must have signed.")
    ] = None,
    tsa_ca: TsaCaOption = None,
    allow_subset: Annotated[
        bool, typer.Option("--allow-subset", help="Accept that runs were left out.")
    ] = False,
    sources: Annotated[
        list[Path] | None,
        typer.Option("--source", metavar="FILE", help="A log that must be one that was ingested."),
    ] = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Check that a bundle is unchanged, who signed it, and when."""
    from agentrr.evidence.audit import Trust
    from agentrr.evidence.verify import verify_bundles
    from agentrr_cli.render.verify import print_audits

    if root is not None and not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise AgentrrError("--root takes all 64 hex digits of a root, as `ingest` printed it")
    trust = Trust(root, signers, tuple(signed_by or ()), tsa_ca, allow_subset)
    finder, open_workers = options.finder(store), partial(chosen_workers, workers, cluster)
    with terminal.progress() as progress:
        result = verify_bundles(finder, bundles or [], trust, sources or [], open_workers, progress)
    if as_json:
        terminal.emit_json(result)
    else:
        print_audits(result.bundles, result.sources, trust)
    for message in result.newer_formats:
        terminal.fail(message)
    finish(finding=not result.ok, incomplete=result.is_incomplete)
