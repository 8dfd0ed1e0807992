"""The entry point: the commands, and the one place where errors become exit codes."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from agentrr import __version__
from agentrr.defaults import CONFIG_VARIABLE, STORE_VARIABLE
from agentrr.errors import AgentrrError
from agentrr.process import allow_deep_json
from agentrr_cli import commands
from agentrr_cli.exits import CANNOT, INTERRUPTED
from agentrr_cli.options import completion, flag, option
from agentrr_cli.render import terminal

_JOBS = {
    "Get traces in": ("ingest", "pull", "record"),
    "Find a run and read it": ("grep", "ls", "show", "view", "query"),
    "Find the cause": ("bisect-divergence", "diff", "blame"),
    "Run it again": ("replay", "test", "mcp"),
    "Watch many runs": ("triage", "drift"),
    "Keep and hand over evidence": ("report", "export", "sign", "verify"),
    "Look after the store": ("compact", "rm"),
}
_HELP = ["-h", "--help"]
_LONGEST_SUMMARY = 100


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = [name for names in _JOBS.values() for name in names]
        jobs = _JOBS | {"Other": tuple(name for name in self.commands if name not in listed)}
        column = max(map(len, self.commands))
        for job, names in jobs.items():
            rows = [
                (name.ljust(column), self.commands[name].get_short_help_str(_LONGEST_SUMMARY))
                for name in names
                if name in self.commands
            ]
            if rows:
                with formatter.section(job):
                    formatter.write_dl(rows)


def application(first_word: str | None = None) -> typer.Typer:
    """The Typer app. To start faster, it has only the command that `first_word` names, if any.

    Each module of `commands` defines one: its `command` function, or its `app` of subcommands.
    """
    app = typer.Typer(
        name="agentrr",
        cls=_CommandsByJob,
        callback=_shared_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": _HELP, "max_content_width": 100},
        epilog="Exit codes: 0 done, the same or intact; 1 a finding; 2 could not do the job.",
    )
    found = (module.name for module in pkgutil.iter_modules(commands.__path__))
    modules = {name.replace("_", "-"): name for name in found}
    for name in [first_word] if first_word in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        elif first_word in _HELP:
            app.command(name, help=module.command.__doc__)(lambda: None)  # options take time
        else:
            app.command(name, cls=getattr(module, "CLASS", None))(module.command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        terminal.say(f"agentrr {__version__}")
        raise typer.Exit


def _shared_options(
    store: Path | None = option("DIR", "The folder of bundles."),
    config: Path | None = option("FILE", "The settings file."),
    version: bool = flag("--version", "Print the version.", callback=_print_version, is_eager=True),
) -> None:
    """Find out what an AI agent did and why, from its traces."""
    # Through the environment, these reach the command's options and any program that it starts.
    for variable, value in ((STORE_VARIABLE, store), (CONFIG_VARIABLE, config)):
        if value is not None:
            os.environ[variable] = str(value)


def main() -> None:
    allow_deep_json()
    try:
        terminal.prepare()
        completion.join_bash_words()
        try:
            application(*sys.argv[1:2])(prog_name="agentrr")
        finally:
            terminal.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        # Even a bug exits 2: a script would take Python's own 1 for a finding.
        if os.environ.get("AGENTRR_DEBUG") and not isinstance(error, AgentrrError):
            sys.excepthook(type(error), error, error.__traceback__)
        terminal.fail(_explain(error))
        sys.exit(CANNOT)


def _explain(error: Exception) -> str:
    if isinstance(error, AgentrrError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error, {type(error).__name__}: {error}\nAGENTRR_DEBUG=1 shows where."
