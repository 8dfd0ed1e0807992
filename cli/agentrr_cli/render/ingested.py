"""The summary that ends an ingest."""

from collections import Counter

from agentrr.ingest.report import IngestReport
from agentrr.model import gaps, short_id
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled, field, plural

_SHOWN, _FILES = 5, 20


def warn_about(report: IngestReport) -> None:
    for record in report.first_rejected[:_SHOWN]:
        terminal.warn(str(record))
    if report.rejected:
        terminal.warn(
            f"{plural(report.rejected, 'record')} could not be read; "
            "the bundle keeps the bytes, and rejects.parquet lists each place"
        )
    if report.ungrouped:
        terminal.warn(f"--run-by: {plural(report.ungrouped, 'trace')} without it stayed apart")
    for found in report.credentials:
        terminal.warn(
            f"{found.path}:{found.line}: {found.kind} ({plural(found.count, 'time')}); "
            "the bundle holds it too, so rotate it and share the bundle with care"
        )


def print_report(report: IngestReport, references: list[str]) -> None:
    _print_summary(report, references)
    field("Bundle", report.bundle, "" if report.created else " (there already; nothing changed)")
    field("Root", report.root)


def print_dry_run(report: IngestReport) -> None:
    explained = [source for source in report.sources if source.columns is not None]
    for at, source in enumerate(explained):
        field("File", f"{source.path}: ", Styled(source.format, "bold"))
        if at and source.columns == explained[at - 1].columns:
            terminal.say(Styled("  as above", "dim"))
            continue
        names = [f"{origin.kind}.{origin.column}" for origin in source.columns or ()]
        column = max(map(len, names), default=0) + 3
        for name, origin in zip(names, source.columns or (), strict=True):
            fields = ", ".join(origin.fields) or Styled("(computed, or not traced)", "dim")
            terminal.wrap(fields, lead=terminal.pad(f"  {name}", column) + "← ")
    if more := len(report.sources) - len(explained):
        field("", f"and {more:,} more; --json lists all")
    terminal.say()
    _print_summary(report, [run.name or short_id(run.id) for run in report.first_runs])
    field("Bundle", "none; this was a dry run")


def _print_summary(report: IngestReport, references: list[str]) -> None:
    formats = Counter(source.format for source in report.sources)
    files = ", ".join(plural(count, f"{name} file") for name, count in formats.items())
    counts = [
        plural(report.runs, "run"),
        plural(report.spans, "span"),
        plural(report.llm_calls, "model call"),
        plural(report.tool_calls, "tool call"),
    ]
    field("Read", f"{files}: {', '.join(counts)}")
    more = report.runs - len(references[:_SHOWN])
    field("Runs", ", ".join(references[:_SHOWN]), f" and {more:,} more" if more else "")
    converted = report.encoding_notes()
    for at, note in enumerate(converted[:_FILES]):
        field("" if at else "Encoding", note)
    if len(converted) > _FILES:
        field("", f"and {len(converted) - _FILES:,} more; --json lists all")
    notes = list(dict.fromkeys(note for source in report.sources for note in source.notes))
    for at, note in enumerate(notes[:_FILES]):
        field("" if at else "Assumed", note)
    if report.rejected:
        field("Unreadable", Styled(plural(report.rejected, "record"), "yellow"))
    for at, skipped in enumerate(report.skipped[:_FILES]):
        field("" if at else "Skipped", f"{skipped.path}: {skipped.reason}")
    if len(report.skipped) > _FILES:
        field("", f"and {len(report.skipped) - _FILES:,} more; --json lists all")
    unread = dict.fromkeys(name for source in report.sources for name in source.unread)
    missing = [
        f"{gaps.describe(gap, unread)} ({plural(runs, 'run')})" for gap, runs in report.gaps.items()
    ]
    field("Gaps", Styled("; ".join(missing), "yellow") if missing else "none found")
    if report.credentials:
        kinds = sorted({found.kind for found in report.credentials})
        field("Credentials", Styled(", ".join(kinds), "red"))
