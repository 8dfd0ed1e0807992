"""The summary that ends an ingest."""

from collections import Counter

from agentrr import gaps
from agentrr.ingest.report import Report
from agentrr_cli import terminal
from agentrr_cli.terminal import Styled, field, plural

_SHOWN = 5


def warn_about(report: Report) -> None:
    for record in report.first_rejected[:_SHOWN]:
        terminal.warn(str(record))
    if report.rejected:
        terminal.warn(
            f"{plural(report.rejected, 'record')} could not be read; "
            "the bundle keeps the bytes, and rejects.parquet lists each place"
        )
    for found in report.credentials:
        terminal.warn(
            f"{found.path}:{found.line}: {found.kind} ({plural(found.count, 'time')}); "
            "the bundle holds it too, so rotate it and share the bundle with care"
        )


def print_report(report: Report, references: list[str]) -> None:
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
    if report.rejected:
        field("Unreadable", Styled(plural(report.rejected, "record"), "yellow"))
    for at, skipped in enumerate(report.skipped[:20]):
        field("" if at else "Skipped", f"{skipped.path}: {skipped.reason}")
    if len(report.skipped) > 20:
        field("", f"and {len(report.skipped) - 20:,} more; --json lists all")
    lacking = [f"{gaps.describe(gap)} ({plural(runs, 'run')})" for gap, runs in report.gaps.items()]
    field("Gaps", Styled("; ".join(lacking), "yellow") if lacking else "none found")
    if report.credentials:
        kinds = sorted({found.kind for found in report.credentials})
        field("Credentials", Styled(", ".join(kinds), "red"))
    field("Bundle", report.bundle, "" if report.created else " (there already; nothing changed)")
    field("Root", report.root)
