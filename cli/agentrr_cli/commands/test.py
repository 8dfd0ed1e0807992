"""`agentrr test` and `agentrr test add`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options import compare as compare_options
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from agentrr.experiments.cases.case import ReplayOptions
    from agentrr.model import Run

CASES = Path("agentrr-tests")

_PORT = option("N", "Default: any.", 0, min=0, max=65535)
_TIMEOUT = option("SECONDS", "End the agent after this long; default 600.", min=0)
_SET = option("--set PATH=VALUE", "Change a result, model or parameter.")
_TAKE = option("--take LABEL=RUN", "Take a step from another run.")
_FROM = option("--from LABEL", "With --upstream: live only from this step on.")
_PERTURB = option("LIST", "Of delay=50ms, shuffle-results, reorder-tools, fail=TOOL.")
_SEED = option("N", "The first perturbed trial's seed.")
_TRIALS = option("N", "Runs with a live model or --perturb; default 10.", min=1)
_MIN_PASS_RATE = option("RATE", "Of those runs; default 1.", min=0, max=1)


class _RunsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args[:1] in (["add"], ["run"]) else ["run", *args])


class _RunCommand(agent_options.AgentCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A case after `--` is a path, as it is for any other program, and not a command."""
        end = args.index("--") if "--" in args else len(args)
        paths = args[end + 1 :]
        if paths and (Path(paths[0]).is_dir() or Path(paths[0]).name == "case.toml"):
            args = [*args[:end], *(str(Path(path).absolute()) for path in paths)]
        return super().parse_args(ctx, args)


app = typer.Typer(cls=_RunsByDefault, help="Run incidents as tests, or add one with `test add`.")


@app.command("run", cls=_RunCommand)
def run(
    context: typer.Context,
    paths: list[Path] | None = argument("PATH", f"Default: {CASES}.", None),
    allow_open: bool = flag("--allow-open", "Exit 1 only for a case that was fixed."),
    junit: Path | None = option("FILE", "Write JUnit XML."),
    upstream: str | None = agent_options.UPSTREAM,
    max_live_calls: int = agent_options.MAX_LIVE_CALLS,
    trials: int | None = _TRIALS,
    min_pass_rate: float | None = _MIN_PASS_RATE,
    offline: bool = agent_options.OFFLINE,
    allow: list[str] | None = agent_options.ALLOW,
    online: bool = agent_options.ONLINE,
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    live: list[str] | None = agent_options.LIVE_TOOLS,
    stubs: list[str] | None = agent_options.STUB,
    fill_results: bool = agent_options.FILL_RESULTS,
    freeze: bool = agent_options.FREEZE,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    decision: str | None = compare_options.DECISION,
    assignments: list[str] | None = _SET,
    takes: list[str] | None = _TAKE,
    live_from: str | None = _FROM,
    others: list[str] | None = agent_options.WITH,
    perturb: str | None = _PERTURB,
    seed: int | None = _SEED,
    port: int = _PORT,
    timeout: float | None = _TIMEOUT,
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Run the cases. `agentrr test add` makes one.

    The options of `replay` add to each case's own, and `-- CMD` replaces its command.
    """
    from agentrr.experiments.cases.case import find_cases
    from agentrr.experiments.cases.junit import junit_xml
    from agentrr.experiments.cases.running import CaseRunner, overall_status
    from agentrr.experiments.fork.answers import LiveModel
    from agentrr_cli.render.tested import print_result, print_totals, tested_document
    from agentrr_formats.protocols.adapter import ADAPTER

    # A case has what [agent] said of its command and tools when it was made.
    as_typed = {
        "command": agent_options.agent_command(context),
        "directory": str(Path.cwd()),
        "stdin": None,
        "tools": modules or [],
        "tool": functions or [],
        "live_tools": live or [],
        "stub": stubs or [],
        "freeze": freeze,
    }
    flags = _replay_options(context).model_copy(update=as_typed)
    model, results = LiveModel(upstream, max_live_calls), []
    warn_once = cache(agent_options.warn_of_open_network)
    runner = CaseRunner(ADAPTER, options.finder(store), model, flags, warn_once)
    for folder in find_cases(paths or [CASES]):
        results.append(runner.run(folder))
        if not as_json:
            print_result(results[-1])
    if junit is not None:
        junit.write_bytes(junit_xml(results, allow_open))
    status = overall_status(results, allow_open)
    if as_json:
        terminal.emit_json(tested_document(results, status == "passed", model.calls))
    else:
        print_totals(results, model.calls)
    finish(finding=status == "failed", incomplete=status == "error")


@app.command("add", cls=agent_options.AgentCommand)
def add(
    context: typer.Context,
    reference: str = options.RUN,
    equal: list[str] | None = option("--expect PATH=VALUE", "Of the outcome, or of one step."),
    contains: list[str] | None = option("--expect-text PATH=TEXT", "The value must contain this."),
    calls: list[str] | None = option("--must-call TOOL", "Or 'POST HOST/PATH'; repeatable."),
    never: list[str] | None = option("--must-not-call TOOL", "Or 'POST HOST/PATH'; repeatable."),
    note: str = option("TEXT", "What happened.", ""),
    name: str | None = option("--name", "Default: the run's name."),
    folder: Path = option("--dir DIR", "The cases' folder.", CASES),
    redact: bool = flag("--redact", "Replace keys and personal data, in the command too."),
    offline: bool = agent_options.OFFLINE,
    allow: list[str] | None = agent_options.ALLOW,
    online: bool = agent_options.ONLINE,
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    live: list[str] | None = agent_options.LIVE_TOOLS,
    stubs: list[str] | None = agent_options.STUB,
    fill_results: bool = agent_options.FILL_RESULTS,
    freeze: bool = agent_options.FREEZE,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    decision: str | None = compare_options.DECISION,
    assignments: list[str] | None = _SET,
    takes: list[str] | None = _TAKE,
    live_from: str | None = _FROM,
    others: list[str] | None = agent_options.WITH,
    upstream: str | None = option("--upstream URL", "Not kept: only `test --upstream` goes live."),
    perturb: str | None = _PERTURB,
    seed: int | None = _SEED,
    trials: int | None = _TRIALS,
    min_pass_rate: float | None = _MIN_PASS_RATE,
    port: int = _PORT,
    timeout: float | None = _TIMEOUT,
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Keep a run as a case that can be committed, with the options that replay it."""
    from agentrr.evidence.redaction.redactor import RedactOptions, make_redactor
    from agentrr.experiments.cases.adding import Redaction, add_case
    from agentrr.experiments.cases.case import SavedCase
    from agentrr.experiments.cases.expectations import parse_expectations

    replay, finder = _replay_options(context), options.finder(store)
    if not replay.command:
        raise AgentrrError(agent_options.NO_COMMAND)
    expect = parse_expectations(equal or [], contains or [], calls or [], never or [])
    case = SavedCase(note=note, expect=expect, **replay.model_dump())

    def redaction_for(runs: "Sequence[Run]") -> Redaction:
        redactor = make_redactor(runs, RedactOptions(config), terminal.note, terminal.warn)
        return Redaction(redactor.run, redactor.pseudonyms.value)

    path = add_case(case, finder, reference, folder, name, redaction_for if redact else None)
    if redact:
        terminal.warn("redaction finds only what it knows; read the case before you commit it")
    else:
        terminal.warn(
            f"{path} holds production data; read it before you commit it, or use --redact"
        )
    if as_json:
        terminal.emit_json({"case": str(path), "redacted": redact})
    else:
        terminal.say(f"Wrote {path}")
        words = ["test", str(path), *([f"--upstream={upstream}"] if upstream else [])]
        terminal.suggest(options.command_line(options.INHERITED_STORE, *words))


def _replay_options(context: typer.Context) -> "ReplayOptions":
    """The flags, over [agent] and the ignored paths of [compare] in agentrr.toml."""
    from dataclasses import asdict

    from agentrr.compare.settings import CompareChoices, merge_choices
    from agentrr.experiments.cases.case import ReplayOptions
    from agentrr.settings import load_settings

    settings, params = agent_options.agent_settings(context), context.params
    file = load_settings(Path(params["config"]) if params["config"] else None)
    written = merge_choices(CompareChoices(), file).from_file
    named = ("online", "port", "timeout", "decision", "live_from", "perturb", "seed", "trials")
    fields = asdict(settings) | {name: params[name] for name in (*named, "min_pass_rate")}
    return ReplayOptions.model_validate(
        fields
        | {
            "command": settings.words,
            "ignore": [*(params["ignore"] or ()), *written.ignore],
            "noise_from": [params["noise_from"]] if params["noise_from"] else [],
            "set": params["assignments"] or [],
            "take": params["takes"] or [],
            "with": params["others"] or [],
        }
    )
