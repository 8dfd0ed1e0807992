from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.commands.verify import SignersOption, TsaCaOption
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, StoreOption
from agentrr_cli.options.compare import (
    DecisionOption,
    IgnoreOption,
    LevelOption,
    NoiseFromOption,
    choose,
)
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.evidence.audit import Audit, Trust

# A report replaces only a file with such a name, so that a slip cannot destroy a log or evidence.
_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")


class ReportFormat(StrEnum):
    html = "html"
    markdown = "markdown"


def command(
    references: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN [RUN]]", help="One run, two to compare, or none for all."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: Markdown, printed."),
    ] = None,
    kind: Annotated[
        ReportFormat | None, typer.Option("--format", help="Default: by the file's name.")
    ] = None,
    level: LevelOption = None,
    decision: DecisionOption = None,
    ignore: IgnoreOption = None,
    noise_from: NoiseFromOption = None,
    signers: SignersOption = None,
    tsa_ca: TsaCaOption = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="With no run: a condition over `runs`.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="EXPR", help="With no run: what a task is, as in drift.")
    ] = None,
    success: Annotated[
        str | None, typer.Option(metavar="SQL", help="With no run: when a run passed.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Abridge no list and no text.")] = False,
    config: ConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Write up an incident or a store, as HTML or Markdown."""
    from agentrr.compare.runs import compare
    from agentrr.evidence.audit import Trust, audit
    from agentrr_cli.report.html_page import as_html
    from agentrr_cli.report.incident import AuditedRun, comparison_report, single_report
    from agentrr_cli.report.markdown import as_markdown

    references = references or []
    compares = level or ignore or noise_from or (decision and references)
    if len(references) > 2 or (len(references) < 2 and compares):
        raise AgentrrError("give one run, or two runs and the options that compare them")
    if references and (where or by or success):
        raise AgentrrError("--where, --by and --success are for a report on the store; name no run")
    if not references and (signers or tsa_ca):
        raise AgentrrError("a report on the store checks no signature; `agentrr verify` does")
    if as_json and output is None:
        raise AgentrrError("say where to write, such as -o incident.html")
    is_plain = output is None or output.suffix.lower() in _MARKDOWN
    kind = kind or (ReportFormat.markdown if is_plain else ReportFormat.html)
    finder = options.finder(store)
    if not references:
        from agentrr_cli.report.overview import store_overview
        from agentrr_cli.report.overview_page import overview_html, overview_markdown

        catalog = finder.catalog
        overview = store_overview(
            catalog,
            store,
            config,
            where=where,
            by=by,
            decision=decision,
            success=success,
            full=full,
        )
        render = overview_html if kind is ReportFormat.html else overview_markdown
        _write(render(overview), output)
        _announce(output, kind, overview.headline, not catalog.damaged, as_json)
        finish(incomplete=bool(catalog.damaged))

    trust = Trust(signers=signers, tsa_ca=tsa_ca, allow_subset=True)
    located = [finder.locate(reference) for reference in references]
    paths = dict.fromkeys(path for _, bundles in located for path in bundles)
    with terminal.progress() as progress:
        audits = {path: audit(_relative(path), trust, None, progress) for path in paths}
    subjects = [AuditedRun(run, [audits[path] for path in bundles]) for run, bundles in located]
    checks = [_verify_command(found, trust) for found in audits.values()]
    if len(subjects) == 1:
        commands = [options.command_line(store, *w) for w in (*checks, ["show", *references])]
        report = single_report(subjects[0], trust, commands, full)
    else:
        chosen = choose(finder.run, config, level, decision, ignore, noise_from)
        comparison = compare(subjects[0].run, subjects[1].run, chosen.options)
        checks += [[verb, *references, *chosen.flags] for verb in ("bisect-divergence", "diff")]
        commands = [options.command_line(store, *words) for words in checks]
        report = comparison_report(comparison, subjects, trust, commands, chosen.file_note, full)

    text = as_html(report) if kind is ReportFormat.html else as_markdown(report, full)
    _write(text, output)
    failed = [found for found in audits.values() if not found.ok]
    for found in failed:
        terminal.warn(f"bundle {found.path} failed its check: {found.findings[0]}")
    unsealed = [s.run.title for s in subjects if not s.audits] if signers or tsa_ca else []
    for title in unsealed:
        terminal.warn(f"{title} is in no bundle, so nobody has signed it")
    _announce(output, kind, report.headline, not (failed or unsealed), as_json)
    finish(finding=bool(failed or unsealed))


def _announce(
    output: Path | None, kind: ReportFormat, headline: str, ok: bool, as_json: bool
) -> None:
    if as_json:
        result = {"path": str(output), "format": kind.value, "headline": headline, "ok": ok}
        terminal.emit_json(result)
    elif output is not None:
        terminal.wrap(headline)
        terminal.field("Wrote", str(output))


def _relative(path: Path) -> Path:
    """A report is passed on, so it should not show its author's home folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _verify_command(audit: "Audit", trust: "Trust") -> list[str]:
    words = ["verify", audit.path, "--root", audit.root or ""]
    if audit.subset:
        words.append("--allow-subset")
    for flag, path in (("--signers", trust.signers), ("--tsa-ca", trust.tsa_ca)):
        words += [flag, str(path)] if path else []
    return words


def _write(text: str, output: Path | None) -> None:
    from agentrr.bundle.scratch import write_new
    from agentrr.text.secrets import find_credentials

    if output is None:
        terminal.write(text)
    else:
        write_new(output, [text.encode()], replace=output.suffix.lower() in (*_MARKDOWN, *_HTML))
    if kinds := sorted({kind for kind, _ in find_credentials(text.encode())}):
        terminal.warn(
            f"the report holds credentials ({', '.join(kinds)}); "
            "make it from the result of `export --redact` instead"
        )
