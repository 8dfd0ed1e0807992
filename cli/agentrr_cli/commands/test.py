"""`agentrr test` and `agentrr test add`."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options import compare as compare_options
from agentrr_cli.render import terminal

CASES = Path("agentrr-tests")
_TRIALS, _TIMEOUT = 10, 600


class _RunsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args[:1] in (["add"], ["run"]) else ["run", *args])


app = typer.Typer(cls=_RunsByDefault, help="Run incidents as tests, or add one with `test add`.")


@app.command("run")
def run(
    context: typer.Context,
    paths: list[Path] | None = argument("PATH", f"Default: {CASES}.", None),
    offline: bool = agent_options.OFFLINE,
    allow: list[str] | None = agent_options.ALLOW,
    online: bool = agent_options.ONLINE,
    fill_results: bool = agent_options.FILL_RESULTS,
    upstream: str | None = agent_options.UPSTREAM,
    max_live_calls: int = agent_options.MAX_LIVE_CALLS,
    trials: int = option("N", "Runs of each case with a live model.", _TRIALS, min=1),
    min_pass_rate: float | None = option("RATE", "Default: each case's own.", min=0, max=1),
    allow_open: bool = flag("--allow-open", "Exit 1 only for a case that was fixed."),
    junit: Path | None = option("FILE", "Write JUnit XML."),
    timeout: float | None = option("SECONDS", "End the agent after this long.", _TIMEOUT, min=0),
    config: Path | None = options.CONFIG,
    as_json: bool = options.JSON,
) -> None:
    """Run the cases, with their tools always recorded. `agentrr test add` makes one."""
    from agentrr.experiments.cases.case import find_cases
    from agentrr.experiments.cases.junit import junit_xml
    from agentrr.experiments.cases.running import CaseRunner, overall_status
    from agentrr.experiments.fork.answers import LiveModel
    from agentrr_cli.render.tested import print_result, print_totals, tested_document
    from agentrr_formats.protocols.adapter import ADAPTER

    settings = agent_options.agent_settings(context)
    live, results = LiveModel(upstream, max_live_calls), []
    runner = CaseRunner(
        ADAPTER,
        lambda path: options.finder(path).run(str(path)),
        live,
        trials,
        min_pass_rate,
        timeout,
        offline=False if online else settings.offline or None,
        allow=settings.allow,
        fill_results=settings.fill_results,
        on_open_network=cache(agent_options.warn_of_open_network),
    )
    for folder in find_cases(paths or [CASES]):
        results.append(runner.run(folder))
        if not as_json:
            print_result(results[-1])
    if junit is not None:
        junit.write_bytes(junit_xml(results, allow_open))
    status = overall_status(results, allow_open)
    if as_json:
        terminal.emit_json(tested_document(results, status == "passed", live.calls))
    else:
        print_totals(results, live.calls)
    finish(finding=status == "failed", incomplete=status == "error")


@app.command("add", cls=agent_options.AgentCommand)
def add(
    context: typer.Context,
    reference: str = options.RUN,
    equal: list[str] | None = option("--expect PATH=VALUE", "Of the outcome, or of one step."),
    contains: list[str] | None = option("--expect-text PATH=TEXT", "The value must contain this."),
    calls: list[str] | None = option("--must-call TOOL", "Repeatable."),
    never: list[str] | None = option("--must-not-call TOOL", "Repeatable."),
    note: str = option("TEXT", "What happened.", ""),
    name: str | None = option("--name", "Default: the run's name."),
    folder: Path = option("--dir DIR", "The cases' folder.", CASES),
    offline: bool = agent_options.OFFLINE,
    allow: list[str] | None = agent_options.ALLOW,
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    ignore: list[str] | None = compare_options.IGNORE,
    fill_results: bool = agent_options.FILL_RESULTS,
    freeze: bool = agent_options.FREEZE,
    redact: bool = flag("--redact", "Replace keys, e-mail addresses and card numbers."),
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Keep a run as a case that can be committed."""
    from agentrr.evidence.redaction.redactor import RedactOptions, make_redactor
    from agentrr.experiments.cases.case import Case, add_case, parse_expectations

    settings, finder = agent_options.agent_settings(context), options.finder(store)
    if not settings.command:
        raise AgentrrError(agent_options.NO_COMMAND)
    # To refuse a bad setting now, not when the case runs.
    settings.agent_for(finder.run(reference), fills_command=settings.offline)
    case = Case(
        note=note,
        command=settings.words,
        stdin=settings.stdin,
        offline=settings.offline,
        allow=settings.allow,
        tools=settings.tools,
        tool=settings.tool,
        fill_results=settings.fill_results,
        ignore=ignore or [],
        freeze=settings.freeze,
        min_pass_rate=1.0,
        expect=parse_expectations(equal or [], contains or [], calls or [], never or []),
    )
    redactor_for = partial(
        make_redactor, options=RedactOptions(config), note=terminal.note, warn=terminal.warn
    )
    redaction = (lambda run: redactor_for([run]).run(run)) if redact else None
    path = add_case(case, finder, reference, folder, name, redaction)
    if redact:
        terminal.warn("redaction finds only what it knows; read the run before you commit it")
    else:
        terminal.warn(
            f"{path} holds production data; read it before you commit it, or use --redact"
        )
    if as_json:
        terminal.emit_json({"case": str(path), "redacted": redact})
    else:
        terminal.say(f"Wrote {path}")
        terminal.suggest(options.command_line(options.INHERITED_STORE, "test", str(path)))
