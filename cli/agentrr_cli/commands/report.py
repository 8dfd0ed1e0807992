from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options, terminal
from agentrr_cli.commands.verify import SignersOption, TsaCaOption
from agentrr_cli.compare_options import (
    DecisionOption,
    IgnoreOption,
    LevelOption,
    NoiseFromOption,
    choose,
)
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, StoreOption

if TYPE_CHECKING:
    from agentrr.evidence.audit import Audit, Trust

# A report replaces only a file with such a name, so that a slip cannot destroy a log or evidence.
_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")


class Format(StrEnum):
    html = "html"
    markdown = "markdown"


def command(
    references: Annotated[
        list[str], typer.Argument(metavar="RUN [RUN]", help="One run, or two to compare.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: Markdown, printed."),
    ] = None,
    kind: Annotated[
        Format | None, typer.Option("--format", help="Default: by the file's name.")
    ] = None,
    level: LevelOption = None,
    decision: DecisionOption = None,
    ignore: IgnoreOption = None,
    noise_from: NoiseFromOption = None,
    signers: SignersOption = None,
    tsa_ca: TsaCaOption = None,
    full: Annotated[bool, typer.Option("--full", help="Abridge no step and no text.")] = False,
    config: ConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Write up an incident as one HTML page, or as Markdown."""
    from agentrr.compare.runs import compare
    from agentrr.evidence.audit import Trust, audit
    from agentrr_cli.report.html_page import as_html
    from agentrr_cli.report.incident import Subject, comparison_report, single_report
    from agentrr_cli.report.markdown import as_markdown

    if len(references) > 2 or (len(references) < 2 and (level or decision or ignore or noise_from)):
        raise AgentrrError("give one run, or two runs and the options that compare them")
    if as_json and output is None:
        raise AgentrrError("say where to write, such as -o incident.html")
    trust = Trust(signers=signers, tsa_ca=tsa_ca, allow_subset=True)
    finder = options.finder(store)
    located = [finder.locate(reference) for reference in references]
    paths = dict.fromkeys(path for _, bundles in located for path in bundles)
    with terminal.progress() as progress:
        audits = {path: audit(_as_seen(path), trust, None, progress) for path in paths}
    subjects = [Subject(run, [audits[path] for path in bundles]) for run, bundles in located]
    checks = [_verifying(found, trust) for found in audits.values()]
    if len(subjects) == 1:
        commands = [options.command_line(store, *w) for w in (*checks, ["show", *references])]
        report = single_report(subjects[0], trust, commands, full)
    else:
        chosen = choose(finder.run, config, level, decision, ignore, noise_from)
        comparison = compare(subjects[0].run, subjects[1].run, chosen.options)
        checks += [[verb, *references, *chosen.flags] for verb in ("bisect-divergence", "diff")]
        commands = [options.command_line(store, *words) for words in checks]
        report = comparison_report(comparison, subjects, trust, commands, chosen.file_note, full)

    is_plain = output is None or output.suffix.lower() in _MARKDOWN
    kind = kind or (Format.markdown if is_plain else Format.html)
    text = as_html(report) if kind is Format.html else as_markdown(report, full)
    _deliver(text, output)
    failed = [found for found in audits.values() if not found.ok]
    for found in failed:
        terminal.warn(f"bundle {found.path} failed its check: {found.findings[0]}")
    unsealed = [s.run.title for s in subjects if not s.audits] if signers or tsa_ca else []
    for title in unsealed:
        terminal.warn(f"{title} is in no bundle, so nobody has signed it")
    if as_json:
        result = {"path": str(output), "format": kind.value, "headline": report.headline}
        terminal.emit_json(result | {"ok": not (failed or unsealed)})
    elif output is not None:
        terminal.wrap(report.headline)
        terminal.field("Wrote", str(output))
    finish(finding=bool(failed or unsealed))


def _as_seen(path: Path) -> Path:
    """A report is passed on, and should not tell where its maker's home is."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _verifying(audit: "Audit", trust: "Trust") -> list[str]:
    words = ["verify", audit.path, "--root", audit.root or ""] + ["--allow-subset"] * audit.subset
    for flag, path in (("--signers", trust.signers), ("--tsa-ca", trust.tsa_ca)):
        words += [flag, str(path)] if path else []
    return words


def _deliver(text: str, output: Path | None) -> None:
    from agentrr.bundle.scratch import write_new
    from agentrr.ingest.credentials import find_credentials

    if output is None:
        terminal.write(text)
    else:
        write_new(output, [text.encode()], replace=output.suffix.lower() in (*_MARKDOWN, *_HTML))
    if kinds := sorted({kind for kind, _ in find_credentials(text.encode())}):
        terminal.warn(
            f"the report holds credentials ({', '.join(kinds)}); "
            "make it from the result of `export --redact` instead"
        )
