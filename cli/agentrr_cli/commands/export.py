from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.commands.sign import KeyOption, TsaOption
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, StoreOption, WorkersOption
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import field, plural

if TYPE_CHECKING:
    from agentrr.evidence.export import ExportedBundle
    from agentrr.evidence.redaction.redactor import Redactor
    from agentrr.evidence.selection import Choice


class ExportFormat(StrEnum):
    zip = "zip"
    jsonl = "jsonl"


def command(
    references: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN|BUNDLE]...", help="What to export.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="A new file; for --sources, a folder."),
    ] = None,
    excepted: Annotated[
        list[str] | None,
        typer.Option("--except", metavar="RUN", help="Leave it out, and keep its bundle's others."),
    ] = None,
    kind: Annotated[
        ExportFormat | None, typer.Option("--format", help="Evidence (the default) or a step log.")
    ] = None,
    sources: Annotated[
        bool, typer.Option("--sources", help="Give back the files that were ingested.")
    ] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace API keys, e-mail addresses and card numbers.")
    ] = False,
    patterns: Annotated[
        list[str] | None,
        typer.Option("--redact-pattern", metavar="REGEX", help="Also replace what matches."),
    ] = None,
    hidden: Annotated[
        list[str] | None,
        typer.Option("--redact-path", metavar="PATH", help="Also replace the values found here."),
    ] = None,
    redact_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The pseudonyms' key; made if missing.")
    ] = None,
    key: KeyOption = None,
    tsa: TsaOption = None,
    workers: WorkersOption = None,
    config: ConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Hand over runs: as evidence in one zip, as a step log, or as the original files."""
    from agentrr.evidence.export import export
    from agentrr.evidence.selection import choose, excepted_elsewhere
    from agentrr.evidence.signing.sign import Signing

    redact = bool(redact or patterns or hidden or redact_key)
    is_log = kind is ExportFormat.jsonl or (
        not (kind or sources) and str(output).endswith(".jsonl")
    )
    if not references and not excepted:
        raise AgentrrError("name the runs or the bundle to export; `agentrr ls` lists the runs")
    if sources and (redact or excepted or kind):
        raise AgentrrError("--sources gives files as they were: no --redact, --except or --format")
    if (key or tsa) and (sources or is_log or not key):
        raise AgentrrError("--key signs an exported zip, and --tsa timestamps that signature")
    if output is None and (as_json or not is_log):
        raise AgentrrError(
            f"say where to write, such as -o {'logs' if sources else 'evidence.zip'}"
        )
    finder = options.finder(store)
    choices = choose(finder, references or [], excepted or [], bundles_first=sources)
    redactor = None
    if redact:
        from agentrr_cli.redacting import redactor_for

        chosen = (run for choice in choices for shard in choice.loaded() for run in shard)
        redactor = redactor_for(chosen, config, patterns or [], hidden or [], redact_key)
    runs = sum(len(choice.runs) for choice in choices)
    result: dict[str, object] = {"path": str(output), "runs": runs}
    bundles = []
    if is_log or output is None:
        _write_log(choices, redactor, output)
    elif sources:
        result["files"] = names = _restore(choices, output, workers)
    else:
        result["bundles"] = bundles = export(
            choices, output, redactor, Signing(key, tsa) if key else None, workers
        )
    _warn(bundles, redactor)
    counts = (
        {k: len(v) for k, v in sorted(redactor.pseudonyms.replaced.items())} if redactor else {}
    )
    holders = [str(path) for path in excepted_elsewhere(finder, excepted)] if excepted else []
    if as_json:
        terminal.emit_json(result | {"redacted": counts if redact else None, "still_in": holders})
    elif output is not None:
        what = plural(len(names), "file") if sources else plural(runs, "run")
        field("Wrote", f"{output}: {what}")
        _print_bundles(bundles)
        if redact:
            found = ", ".join(f"{count:,} {name}" for name, count in counts.items())
            field("Replaced", f"distinct values: {found}" if found else "nothing was found")
        if holders:
            field("Left out", f"but still stored in {', '.join(holders)}")
        if bundles:
            subset = ["--allow-subset"] * any(bundle.kind == "subset" for bundle in bundles)
            terminal.suggest(options.command_line(store, "verify", str(output), *subset))


def _write_log(choices: "list[Choice]", redactor: "Redactor | None", output: Path | None) -> None:
    from agentrr.bundle.scratch import write_new
    from agentrr_formats.readers.logs.step_log_writer import step_log

    runs = (run for choice in choices for shard in choice.loaded() for run in shard)
    lines = step_log(map(redactor.run, runs) if redactor else runs)
    if output is not None:
        write_new(output, (f"{line}\n".encode() for line in lines))
        return
    for line in lines:
        terminal.write(_harmless(line) + "\n")


def _harmless(line: str) -> str:
    """The same JSON, with whatever could act on a terminal spelled as an escape."""
    if terminal.visible(line) == line:
        return line
    return "".join(c if terminal.visible(c) == c else f"\\u{ord(c):04x}" for c in line)


def _restore(choices: "list[Choice]", output: Path, workers: int | None) -> list[str]:
    from agentrr.evidence.audit import require_intact
    from agentrr.evidence.sources import restore_sources

    for choice in choices:
        if len(choice.runs) < choice.held:
            raise AgentrrError(
                f"the sources hold other runs too; to get them all the same, name {choice.path}"
            )
        require_intact(choice.path, workers)
    return restore_sources([choice.path for choice in choices], output)


def _warn(bundles: "list[ExportedBundle]", redactor: "Redactor | None") -> None:
    for found in (found for bundle in bundles for found in bundle.credentials):
        terminal.warn(
            f"the export holds credentials: {found.kind} ({plural(found.count, 'time')}) in "
            f"{found.source}; --redact leaves them out"
        )
    for pattern in sorted(redactor.pseudonyms.unmatched if redactor else ()):
        terminal.warn(f"the pattern {pattern} matched nothing")


def _print_bundles(bundles: "list[ExportedBundle]") -> None:
    for bundle in bundles:
        about = {
            "whole": "whole, as it is",
            "subset": f"a subset with proofs and no sources; {plural(bundle.absent, 'run')} absent",
            "redacted": f"redacted, without sources; derived from root {bundle.derived_from}",
        }[bundle.kind]
        field("Bundle", about)
        field("  Root", bundle.root)
        unsigned = "not signed, so `verify --signers` fails; use --key or `agentrr sign`"
        field("  Seal", "signed" if bundle.signed else terminal.Styled(unsigned, "yellow"))
