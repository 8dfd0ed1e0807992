"""How a command declares its options, and those that several commands share."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from agentrr.defaults import CONFIG_VARIABLE, DEFAULT_STORE, STORE_VARIABLE
from agentrr_cli.options import completion
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.decision.writes import ToolEffects
    from agentrr.ingest.reader import Reader
    from agentrr.model import Run
    from agentrr.store.catalog import Catalog
    from agentrr.store.references import RunFinder

# The store that the user's next command gets with no --store. `main` may set the variable later.
INHERITED_STORE = Path(os.environ.get(STORE_VARIABLE) or DEFAULT_STORE)


def option(usage: str, help: str, default: object = None, **settings: Any) -> Any:
    """`usage` is as in "--output -o FILE". With no flag there, the parameter's name is the flag."""
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = " ".join(usage.split()[len(flags) :]) or None
    settings["autocompletion"] = _completer(metavar)
    return typer.Option(default, *flags, metavar=metavar, help=help, **settings)


def flag(usage: str, help: str, **settings: Any) -> Any:
    return option(usage, help, False, **settings)


def argument(metavar: str | None, help: str, default: object = ...) -> Any:
    return typer.Argument(default, metavar=metavar, help=help, autocompletion=_completer(metavar))


def _completer(metavar: str | None) -> Callable[..., list[str]] | None:
    """By what the usage calls the value. A path begins with a step's label."""
    words = set(re.findall(r"\w+", metavar or ""))
    if "LABEL" in words or metavar == "[PATH]":
        return completion.labels
    return completion.runs if words & {"RUN", "A", "B", "GOOD"} else None


STORE = option("--store DIR", "The folder of bundles.", DEFAULT_STORE, envvar=STORE_VARIABLE)
CONFIG = option("--config FILE", "Settings; default ./agentrr.toml.", envvar=CONFIG_VARIABLE)
JSON = flag("--json", "Print one JSON document.")
WHERE = option("--where SQL", "A condition over the `runs` view.")
SINCE = option("--since TIME", "From this time: 24h, 7d, yesterday, or a date or time in UTC.")
UNTIL = option("--until TIME", "Before this time.")
WORKERS = option("N", "Processes; default by size and cores.", min=1)
RUN = argument("RUN", "A name, an id, session:ID, BUNDLE:RUN or a file.")


def readers() -> "Sequence[Reader]":
    from agentrr import installed

    return installed.readers()


def finder(store: Path) -> "RunFinder":
    from agentrr.api import run_finder

    return run_finder(store, terminal.warn)


def tool_effects(config: Path | None, *runs: "Run") -> "ToolEffects":
    """Which tools write, by the settings and these runs' definitions."""
    from agentrr.decision.writes import ToolEffects
    from agentrr.diff.options import ToolLists
    from agentrr.settings import load_settings

    return ToolEffects.of(ToolLists.of(load_settings(config)), *runs)


def warn_of_undated(count: int) -> None:
    if count:
        terminal.warn(f"left out {terminal.plural(count, 'run')} with no recorded time")


def note_if_empty(catalog: "Catalog", store: Path) -> None:
    if not catalog.bundles and not catalog.damaged:
        terminal.note(f"The store {store} is empty. Start with `agentrr ingest FILE`.")


def command_line(store: Path, *words: str) -> str:
    """A command to suggest. Names come from traces, so each is quoted for the shell."""
    where = [] if store == INHERITED_STORE else ["--store", str(store)]
    return " ".join(map(_quoted, ["agentrr", *words[:1], *where, *words[1:]]))


def _quoted(word: str) -> str:
    if word.isprintable():
        # A hash starts a comment only at the start of a word, and labels are full of them.
        plain = word[:1] + word[1:].replace("#", "_")
        return word if shlex.quote(plain) == plain else shlex.quote(word)
    data = word.encode("utf-8", "surrogatepass")
    escaped = "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\x{b:02x}" for b in data)
    return f"$'{escaped}'"
