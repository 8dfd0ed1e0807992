import re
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
    from agentrr.bundle.files import Files, bundles_in
    from agentrr.evidence.audit import Trust, audit
    from agentrr.evidence.sources import match_source
    from agentrr_cli.render.verify import print_verdicts

    if root is not None and not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise AgentrrError("--root takes all 64 hex digits of a root, as `ingest` printed it")
    trust = Trust(root, signers, tuple(signed_by or ()), tsa_ca, allow_subset)
    finder = options.finder(store)
    folder = finder.store
    named = [part for bundle in bundles or () for part in bundles_in(finder.bundle(bundle))]
    paths = named or folder.bundles()
    if not paths:
        raise AgentrrError(f"nothing to verify: the store {store} holds no bundle")
    if root is not None and len(paths) > 1:
        raise AgentrrError(
            f"--root is for one bundle, and there are {len(paths)}; name one, such as {paths[0]}"
        )
    if not bundles:
        folder.forget()  # so that later answers rest on nothing that was not checked here
    reads = (Files(path).zip or path for path in paths)
    with chosen_workers(workers, cluster, reads) as chosen, terminal.progress() as progress:
        audits = [audit(path, trust, chosen, progress) for path in paths]
    intact = [path for path, found in zip(paths, audits, strict=True) if found.integrity == "ok"]
    matches = [match_source(file, intact) for file in sources or ()]
    ok = all(found.ok for found in audits) and all(match.state == "same" for match in matches)
    if as_json:
        terminal.emit_json({"ok": ok, "bundles": audits, "sources": matches})
    else:
        print_verdicts(audits, matches, trust)
    newer = [f.message for found in audits for f in found.findings if f.code == "format_newer"]
    for message in newer:
        terminal.fail(message)
    cannot_tell = len(intact) == len(paths) and any(m.state == "unknown" for m in matches)
    finish(finding=not ok, incomplete=bool(newer) or cannot_tell)
