"""`agentrr test` and `agentrr test add`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, RunArgument, StoreOption
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options.compare import IgnoreOption
from agentrr_cli.render import terminal

CASES = Path("agentrr-tests")
_TRIALS, _TIMEOUT = 10, 600


class _RunsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args[:1] in (["add"], ["run"]) else ["run", *args])


app = typer.Typer(cls=_RunsByDefault, help="Run incidents as tests, or add one with `test add`.")


@app.command("run")
def run(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help=f"Default: {CASES}.")
    ] = None,
    upstream: agent_options.UpstreamOption = None,
    max_live_calls: agent_options.MaxLiveCallsOption = agent_options.MAX_LIVE_CALLS,
    trials: Annotated[
        int, typer.Option(min=1, metavar="N", help="Runs of each case with a live model.")
    ] = _TRIALS,
    min_pass_rate: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="RATE", help="Default: each case's own.")
    ] = None,
    allow_open: Annotated[
        bool, typer.Option("--allow-open", help="Exit 1 only for a case that was fixed.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    timeout: agent_options.TimeoutOption = _TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Run the cases, with their tools always recorded. `agentrr test add` makes one."""
    from agentrr.experiments.cases.case import find_cases
    from agentrr.experiments.cases.junit import junit_xml
    from agentrr.experiments.cases.running import CaseRunner, overall_status
    from agentrr.experiments.fork.answers import LiveModel
    from agentrr_cli.render.tested import print_result, print_totals, tested_document
    from agentrr_formats.protocols.adapter import ADAPTER

    live, results = LiveModel(upstream, max_live_calls), []
    runner = CaseRunner(
        ADAPTER,
        lambda path: options.finder(path).run(str(path)),
        live,
        trials,
        min_pass_rate,
        timeout,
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


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


@app.command("add", cls=agent_options.AgentCommand)
def add(
    context: typer.Context,
    reference: RunArgument,
    equal: Annotated[
        list[str] | None, _option("--expect", "PATH=VALUE", "Of the outcome, or of one step.")
    ] = None,
    contains: Annotated[
        list[str] | None, _option("--expect-text", "PATH=TEXT", "The value must contain this.")
    ] = None,
    calls: Annotated[list[str] | None, _option("--must-call", "TOOL", "Repeatable.")] = None,
    never: Annotated[list[str] | None, _option("--must-not-call", "TOOL", "Repeatable.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What happened.")] = "",
    name: Annotated[str | None, typer.Option(help="Default: the run's name.")] = None,
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="The cases' folder.")
    ] = CASES,
    modules: agent_options.ToolsOption = None,
    functions: agent_options.ToolOption = None,
    ignore: IgnoreOption = None,
    freeze: agent_options.FreezeOption = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace keys, e-mail addresses and card numbers.")
    ] = False,
    config: ConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Keep a run as a case that can be committed."""
    from agentrr.evidence.redaction.redactor import RedactOptions, make_redactor
    from agentrr.experiments.cases.case import Case, add_case, parse_expectations
    from agentrr.replay.tools.policy import parse_tools

    words = agent_options.agent_command(context)
    if not words:
        raise AgentrrError("end with `-- CMD`, the command that runs the agent")
    parse_tools(modules, functions)  # to refuse a bad one now, not when the case runs
    case = Case(
        note=note,
        command=words,
        tools=modules or [],
        tool=functions or [],
        ignore=ignore or [],
        freeze=freeze,
        min_pass_rate=1.0,
        expect=parse_expectations(equal or [], contains or [], calls or [], never or []),
    )
    redactor_for = partial(
        make_redactor, options=RedactOptions(config), note=terminal.note, warn=terminal.warn
    )
    redaction = (lambda run: redactor_for([run]).run(run)) if redact else None
    path = add_case(case, options.finder(store), reference, folder, name, redaction)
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
        terminal.suggest(options.command_line(options.AMBIENT_STORE, "test", str(path)))
