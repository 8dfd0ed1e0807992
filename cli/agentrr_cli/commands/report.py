from enum import StrEnum
from functools import cache
from pathlib import Path

from agentrr.diff.level import Level
from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.commands.verify import SIGNERS, TSA_CA
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options import compare as compare_options
from agentrr_cli.options.compare import choose
from agentrr_cli.render import terminal

# A report replaces only a file with such a name, so that a slip cannot destroy a log or evidence.
_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")


class ReportFormat(StrEnum):
    html = "html"
    markdown = "markdown"


def command(
    references: list[str] | None = argument(
        "[RUN [RUN]]", "One run, two to compare, or none for all.", None
    ),
    output: Path | None = option("--output -o FILE", "Default: Markdown, printed."),
    kind: ReportFormat | None = option("--format", "Default: by the file's name."),
    level: Level | None = compare_options.LEVEL,
    decision: str | None = compare_options.DECISION,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    signers: Path | None = SIGNERS,
    tsa_ca: Path | None = TSA_CA,
    where: str | None = option("SQL", "With no run: a condition over `runs`."),
    by: str | None = option("EXPR", "With no run: what a task is, as in drift."),
    success: str | None = option("SQL", "With no run: when a run passed."),
    cause: bool = flag("--cause", "Add the likely cause in the store, and the runs it reached."),
    note: str | None = option("TEXT", "Add your own conclusion, marked as yours."),
    author: str | None = option("NAME", "Whose note it is."),
    full: bool = flag("--full", "Abridge no list and no text."),
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Write up an incident or a store, as HTML or Markdown."""
    from agentrr.evidence.audit import Trust
    from agentrr_cli.report.conclusion import finding_sections, note_section, subject_of
    from agentrr_cli.report.html_page import as_html
    from agentrr_cli.report.incident import audit_runs, comparison_report, single_report
    from agentrr_cli.report.markdown import as_markdown

    references = references or []
    compares = level or ignore or noise_from or (decision and references)
    if len(references) > 2 or (len(references) < 2 and compares and not cause):
        raise AgentrrError("give one run, or two runs and the options that compare them")
    if references and (where or by or success):
        raise AgentrrError("--where, --by and --success are for a report on the store; name no run")
    if not references and (signers or tsa_ca):
        raise AgentrrError("a report on the store checks no signature; `agentrr verify` does")
    if not references and (cause or note or author):
        raise AgentrrError("--cause, --note and --author are for an incident; name a run")
    if author and not note:
        raise AgentrrError("--author says who wrote the --note; give that too")
    if as_json and output is None:
        raise AgentrrError("say where to write, such as -o incident.html")
    is_plain = output is None or output.suffix.lower() in _MARKDOWN
    kind = kind or (ReportFormat.markdown if is_plain else ReportFormat.html)
    finder, is_html = options.finder(store), kind is ReportFormat.html
    if references:
        trust = Trust(signers=signers, tsa_ca=tsa_ca, allow_subset=True)
        audited = audit_runs(finder, references, trust)
        settings = cache(lambda: choose(finder, config, level, decision, ignore, noise_from))
        if len(references) == 1:
            effects = options.tool_effects(config, *audited.runs)
            report = single_report(audited, store, [["show", *references]], effects, full)
        else:
            chosen = settings()
            comparison = chosen.compare(audited.runs[0], audited.runs[1])
            again = [[verb, *references, *chosen.flags] for verb in ("bisect-divergence", "diff")]
            report = comparison_report(comparison, audited, store, again, chosen.file_note, full)
        subject = subject_of(audited.runs)
        found = finding_sections(subject, finder, lambda: settings().options, cause, full)
        report = report._replace(conclusion=[note_section(note, author), *found] if note else found)
        _write(as_html(report) if is_html else as_markdown(report, full), output)
        headline, failures, incomplete = report.headline, audited.failures(), False
    else:
        from agentrr_cli.report.overview import overview_html, overview_markdown, store_overview

        asked = {"where": where, "by": by, "decision": decision, "success": success}
        overview = store_overview(finder.catalog, store, config, **asked, full=full)
        _write(overview_html(overview) if is_html else overview_markdown(overview), output)
        headline, failures, incomplete = overview.headline, [], bool(finder.catalog.damaged)
    for failure in failures:
        terminal.warn(failure)
    if as_json:
        result = {"path": str(output), "format": kind.value, "headline": headline}
        terminal.emit_json(result | {"ok": not (failures or incomplete)})
    elif output is not None:
        terminal.wrap(headline)
        terminal.field("Wrote", str(output))
    finish(finding=bool(failures), incomplete=incomplete)


def _write(text: str, output: Path | None) -> None:
    from agentrr.bundle.scratch import write_new
    from agentrr.text.secrets import find_credentials

    if output is None:
        terminal.write(text)
    else:
        write_new(output, [text.encode()], replace=output.suffix.lower() in (*_MARKDOWN, *_HTML))
    if kinds := sorted({kind for kind, _ in find_credentials(text.encode())}):
        advice = "make it from the result of `export --redact` instead"
        terminal.warn(f"the report holds credentials ({', '.join(kinds)}); {advice}")
