"""What a shell offers for a run or a step. Only plain words: the shell does not quote them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentrr.defaults import DEFAULT_STORE, STORE_VARIABLE
from agentrr.errors import AgentrrError

if TYPE_CHECKING:
    from agentrr.store.references import RunFinder

_PLAIN = re.compile(r"\w[\w.:#@+-]*")
_MOST = 500
_TYPED = "_AGENTRR_TYPED"  # the part of the word that bash will leave in place


def join_bash_words() -> None:
    """Bash splits `tool:se` into three words, and completes only the last."""
    if os.environ.get("_AGENTRR_COMPLETE") != "complete_bash":
        return
    words = [*os.environ["COMP_WORDS"].split(), ""][: int(os.environ["COMP_CWORD"]) + 1]
    *before, last = re.sub(" : ?", ":", " ".join(words)).split(" ")
    typed, colon, rest = last.rpartition(":") if ":" in words[-2:] else ("", "", last)
    os.environ[_TYPED] = typed + colon
    os.environ.update(COMP_WORDS=" ".join([*before, rest]), COMP_CWORD=str(len(before)))


def runs(ctx: typer.Context, incomplete: str) -> list[str]:
    from agentrr.model import short_id

    with suppress(AgentrrError, OSError):
        entries = _finder(ctx).catalog.entries
        names, ids, sessions = (entries[c].to_pylist() for c in ("name", "run_id", "session_id"))
        titles = [name or short_id(run_id) for name, run_id in zip(names, ids, strict=True)]
        others = [*map(short_id, ids), *(f"session:{name}" for name in sessions if name)]
        return _offered(titles, incomplete) or _offered(others, incomplete)
    return []


def labels(ctx: typer.Context, incomplete: str) -> list[str]:
    # While an option lacks its value, Click leaves the arguments unparsed.
    for reference in filter(None, [ctx.params.get("reference"), *ctx.args[:1]]):
        with suppress(AgentrrError, OSError):
            return _offered((step.label for step in _finder(ctx).run(reference).steps), incomplete)
    return []


def _finder(ctx: typer.Context) -> "RunFinder":
    from agentrr.api import run_finder

    own, shared = ctx.params.get("store"), ctx.find_root().params.get("store")
    is_given = own is not None and Path(own) != Path(os.environ.get(STORE_VARIABLE, DEFAULT_STORE))
    store = own if is_given else shared or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
    return run_finder(Path(str(store)).expanduser(), lambda _: None)


def _offered(words: Iterable[str], incomplete: str) -> list[str]:
    typed = os.environ.get(_TYPED, "")
    fitting = (w for w in words if w.startswith(typed + incomplete) and _PLAIN.fullmatch(w))
    return [word[len(typed) :] for word in islice(dict.fromkeys(fitting), _MOST)]
