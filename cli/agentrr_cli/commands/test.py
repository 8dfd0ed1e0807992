from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, RunArgument, StoreOption
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options.agent import (
    MAX_LIVE_CALLS,
    FreezeOption,
    MaxLiveCallsOption,
    TimeoutOption,
    ToolOption,
    ToolsOption,
    UpstreamOption,
)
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
    upstream: UpstreamOption = None,
    max_live_calls: MaxLiveCallsOption = MAX_LIVE_CALLS,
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
    timeout: TimeoutOption = _TIMEOUT,
    as_json: JsonOption = False,
) -> None:
    """Run the cases, with their tools always recorded. `agentrr test add` makes one."""
    from agentrr.experiments.cases.case import find_cases
    from agentrr.experiments.cases.junit import junit_xml
    from agentrr.experiments.fork.answers import Budget
    from agentrr_cli.cases import play_case
    from agentrr_cli.render.tested import print_result, print_totals, tested_document

    budget, results = Budget(max_live_calls), []
    agent_options.checked_url(upstream)
    for folder in find_cases(paths or [CASES]):
        results.append(play_case(folder, upstream, budget, trials, min_pass_rate, timeout))
        if not as_json:
            print_result(results[-1])
    if junit is not None:
        junit.write_bytes(junit_xml(results, allow_open))
    failed = any(r.is_regression or (r.status == "failed" and not allow_open) for r in results)
    undecided = not failed and any(result.status == "error" for result in results)
    if as_json:
        terminal.emit_json(tested_document(results, not (failed or undecided), budget.spent))
    else:
        print_totals(results, budget.spent)
    finish(finding=failed, incomplete=undecided)


def _listed(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


@app.command("add", cls=agent_options.RunsAnAgent)
def add(
    context: typer.Context,
    reference: RunArgument,
    equal: Annotated[
        list[str] | None, _listed("--expect", "PATH=VALUE", "Of the outcome, or of one step.")
    ] = None,
    contains: Annotated[
        list[str] | None, _listed("--expect-text", "PATH=TEXT", "The value must contain this.")
    ] = None,
    calls: Annotated[list[str] | None, _listed("--must-call", "TOOL", "Repeatable.")] = None,
    never: Annotated[list[str] | None, _listed("--must-not-call", "TOOL", "Repeatable.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What happened.")] = "",
    name: Annotated[str | None, typer.Option(help="Default: the run's name.")] = None,
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="The cases' folder.")
    ] = CASES,
    modules: ToolsOption = None,
    functions: ToolOption = None,
    ignore: IgnoreOption = None,
    freeze: FreezeOption = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Replace keys, e-mail addresses and card numbers.")
    ] = False,
    config: ConfigOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Keep a run as a case that can be committed."""
    from agentrr.experiments.cases.case import Case
    from agentrr_cli.cases import expectations, write_case

    words = agent_options.agent_command(context)
    if not words:
        raise AgentrrError("end with `-- CMD`, the command that runs the agent")
    agent_options.tools_from(modules, functions)
    case = Case(
        note=note,
        command=words,
        tools=modules or [],
        tool=functions or [],
        ignore=ignore or [],
        freeze=freeze,
        min_pass_rate=1.0,
        expect=expectations(equal or [], contains or [], calls or [], never or []),
    )
    path = write_case(options.finder(store), reference, case, folder, name, redact, config)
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
