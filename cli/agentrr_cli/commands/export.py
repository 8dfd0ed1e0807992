import json
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.commands.sign import KEY, TSA
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import field, plural

if TYPE_CHECKING:
    from agentrr.evidence.export import ExportResult
    from agentrr.model import Run


_MOST_SUSPECTS = 10


class ExportFormat(StrEnum):
    zip = "zip"
    jsonl = "jsonl"


def command(
    references: list[str] | None = argument("[RUN|BUNDLE]...", "What to export.", None),
    output: Path | None = option("--output -o PATH", "A new file; for --sources, a folder."),
    excepted: list[str] | None = option(
        "--except RUN", "Leave it out, and keep its bundle's others."
    ),
    kind: ExportFormat | None = option("--format", "Evidence (the default) or a step log."),
    sources: bool = flag("--sources", "Give back the files that were ingested."),
    redact: bool = flag("--redact", "Replace secrets, e-mail addresses and personal numbers."),
    patterns: list[str] | None = option("--redact-pattern REGEX", "Also replace what matches."),
    hidden: list[str] | None = option("--redact-path PATH", "Also replace the values found here."),
    redact_key: Path | None = option("FILE", "The pseudonyms' key; made if missing."),
    key: Path | None = KEY,
    tsa: str | None = TSA,
    workers: int | None = options.WORKERS,
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Hand over runs: as evidence in one zip, as a step log, or as the original files."""
    from agentrr.evidence.export import ExportRequest, export
    from agentrr.evidence.redaction.redactor import RedactOptions
    from agentrr.evidence.signing.sign import SignOptions

    redact = bool(redact or patterns or hidden or redact_key)
    is_log = kind is ExportFormat.jsonl if kind else not sources and str(output).endswith(".jsonl")
    if not references and not excepted:
        raise AgentrrError("name the runs or the bundle to export; `agentrr ls` lists the runs")
    if sources and (redact or excepted or kind):
        raise AgentrrError("--sources gives files as they were: no --redact, --except or --format")
    if (key or tsa) and (sources or is_log or not key):
        raise AgentrrError("--key signs an exported zip, and --tsa timestamps that signature")
    if output is None and (as_json or not is_log):
        example = "logs" if sources else "evidence.zip"
        raise AgentrrError(f"say where to write, such as -o {example}")
    redaction = RedactOptions(config, patterns or [], hidden or [], redact_key)
    request = ExportRequest(
        references or [],
        excepted or [],
        destination=partial(_write_log, output) if is_log or output is None else output,
        sources=sources,
        redaction=redaction if redact else None,
        signing=SignOptions(key, tsa) if key else None,
        workers=workers,
    )
    result = export(options.finder(store), request, terminal.note)
    for found in (found for bundle in result.bundles for found in bundle.credentials):
        what = f"{found.kind} ({plural(found.count, 'time')}) in {found.source}"
        terminal.warn(f"the export holds credentials: {what}; --redact leaves them out")
    for pattern in result.unmatched_patterns:
        terminal.warn(f"the pattern {pattern} matched nothing")
    if as_json:
        written = [] if is_log else ["files" if sources else "bundles"]
        keys = "runs", *written, "redacted", "suspects", "not_looked_for", "still_in"
        terminal.emit_json({"path": str(output)} | {key: getattr(result, key) for key in keys})
    elif output is None:
        for label, text in _redaction_lines(result):
            terminal.note(text, terminal.Styled(terminal.pad(label, 12), "bold"))
    else:
        what = plural(len(result.files), "file") if sources else plural(result.runs, "run")
        field("Wrote", f"{output}: {what}")
        _print_details(result)
        if result.bundles:
            has_subset = any(bundle.kind == "subset" for bundle in result.bundles)
            flags = ["--allow-subset"] if has_subset else []
            terminal.suggest(options.command_line(store, "verify", str(output), *flags))


def _write_log(output: Path | None, runs: "Iterable[Run]") -> None:
    from agentrr.bundle.scratch import write_new
    from agentrr_formats.readers.logs.step_log_writer import step_log

    lines = step_log(runs)
    if output is not None:
        write_new(output, (f"{line}\n".encode() for line in lines))
        return
    for line in lines:
        terminal.write(_terminal_safe(line) + "\n")


def _terminal_safe(line: str) -> str:
    """The same JSON, with whatever could act on a terminal written as an escape."""
    if terminal.visible(line) == line:
        return line
    return "".join(c if terminal.visible(c) == c else json.dumps(c)[1:-1] for c in line)


def _print_details(result: "ExportResult") -> None:
    for bundle in result.bundles:
        about = {
            "whole": "whole, as it is",
            "subset": f"a subset with proofs and no sources; {plural(bundle.absent, 'run')} absent",
            "redacted": f"redacted, without sources; derived from root {bundle.derived_from}",
        }[bundle.kind]
        field("Bundle", about)
        field("  Root", bundle.root)
        unsigned = "not signed, so `verify --signers` fails; use --key or `agentrr sign`"
        field("  Seal", "signed" if bundle.signed else terminal.Styled(unsigned, "yellow"))
    for label, text in _redaction_lines(result):
        field(label, text)
    if result.still_in:
        field("Left out", f"but still stored in {', '.join(result.still_in)}")


def _redaction_lines(result: "ExportResult") -> Iterator[tuple[str, str]]:
    if result.redacted is None:
        return
    found = ", ".join(f"{count:,} {kind}" for kind, count in result.redacted.items())
    yield "Replaced", f"distinct values: {found}" if found else "nothing was found"
    for at, suspect in enumerate(result.suspects[:_MOST_SUSPECTS]):
        what = plural(suspect.count, "value") + (f" under {suspect.key}" if suspect.key else "")
        where = " ".join(filter(None, [suspect.run, suspect.step]))
        yield (
            "" if at else "Still there",
            f"{suspect.kind}: {what}, as {suspect.preview} in {where}",
        )
    if more := len(result.suspects[_MOST_SUSPECTS:]):
        yield "", f"and {more:,} more, which --json lists"
    yield "Cannot find", "; ".join(result.not_looked_for)
    yield "", "Read the result before you send it. --redact-path and --redact-pattern replace more."
