"""The agent's own Python files, found from its command without running or importing them."""

import ast
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from warnings import catch_warnings

from agentrr.replay.network.python_hook import loads_hooks
from agentrr.replay.tools.hook import rewrite

_JAVASCRIPT = re.compile(r"node|tsx|ts-node|deno|bun|npx")
_MODULE = re.compile(r"([A-Za-z_][\w.]*)(:[\w.]+)?")  # as in `-m shop.bot` or `uvicorn app:api`
_IMPORTS_BY_NAME = re.compile(rb"\b(import_module|__import__)\(")
_NOT_OWN = ("node_modules", "site-packages", "dist-packages", "__pycache__")
_MOST_FOLDERS = 2000  # to look through, in case the current one is a home folder


class AgentSources:
    def __init__(self, command: Sequence[str]) -> None:
        self.command = command
        self._program = os.path.basename(command[0]) if command else ""
        self._scripts = [word for word in command if word.endswith(".py") and os.path.isfile(word)]
        self._folders = [*map(os.path.dirname, self._scripts), ".", "src"]
        self._folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

    @property
    def loads_hook(self) -> bool | None:
        """Whether the command's Python reads PYTHONPATH. None if unknown, as for `make`."""
        if self._program.startswith(("python", "pypy")):
            return loads_hooks(list(self.command))
        return False if _JAVASCRIPT.fullmatch(self._program) else None

    def files_of(self, target: str) -> list[str]:
        """Those that `--tools TARGET` means."""
        is_main = target == "__main__" and self._scripts
        folders = [*self._folders, *self._installed_packages()]
        path = self._scripts[0] if is_main else rewrite.source_file(target, folders)
        if path is None or os.path.basename(path) != "__init__.py":
            return [os.path.realpath(path)] if path else []
        return list(_files_under(os.path.dirname(path)))

    def _installed_packages(self) -> list[str]:
        """The folder of the environment that the command's program belongs to."""
        program = shutil.which(self.command[0]) if self.command else None
        prefix = Path(program).absolute().parent.parent if program else None
        return list(map(str, prefix.glob("lib/python*/site-packages"))) if prefix else []

    @cached_property
    def texts(self) -> dict[str, bytes]:
        """The command's file and all that it imports; if that is unknown, the current folder's."""
        if _JAVASCRIPT.fullmatch(self._program):
            return {}
        modules = [found[1] for word in self.command[1:] if (found := _MODULE.fullmatch(word))]
        pending = [*self._scripts]
        pending += [path for name in modules for path in _loaded(f"{name}.__main__", self._folders)]
        found_texts: dict[str, bytes] = {}
        while pending:
            path = os.path.realpath(pending.pop())
            if path not in found_texts and not set(Path(path).parts).intersection(_NOT_OWN):
                found_texts[path] = _read(path)
                pending += self._imported(path)
        if not found_texts or any(map(_IMPORTS_BY_NAME.search, found_texts.values())):
            found_texts |= {path: _read(path) for path in _files_under(".")}
        return found_texts

    def _imported(self, path: str) -> Iterator[str]:
        for node in ast.walk(parsed_file(path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                folders = list(map(str, Path(path).parents[level - 1 : level])) or self._folders
                for alias in node.names:
                    yield from _loaded(".".join(filter(None, (module, alias.name))), folders)

    def mentions(self, word: str, files: Sequence[str] = ()) -> bool:
        """Whether the agent's code, its arguments or these files have a word, in any case."""
        arguments = self.command[1:]
        given = [_read(path) for path in (*arguments, *files) if os.path.isfile(path)]
        given += [os.fsencode(os.path.basename(text)) for text in arguments]
        return any(word.encode() in text.lower() for text in (*self.texts.values(), *given))


def parsed_file(path: str) -> ast.Module:
    """Empty for a file that this Python cannot read. The tree is shared, so do not change it."""
    return _parsed(_read(path))


@lru_cache(maxsize=1024)
def _parsed(source: bytes) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError), catch_warnings(action="ignore"):
        return ast.parse(source)
    return ast.Module([], [])


def _read(path: str) -> bytes:
    with suppress(OSError):
        return Path(path).read_bytes()
    return b""


def _loaded(name: str, folders: list[str]) -> Iterator[str]:
    """The files that importing a dotted name runs: those of its packages, and its own."""
    words = name.split(".")
    for count in range(1, len(words) + 1):
        module = ".".join(words[:count])
        if not rewrite.is_file_target(module) and (path := rewrite.source_file(module, folders)):
            yield path


def _files_under(folder: str) -> Iterator[str]:
    for at, folders, names in islice(os.walk(folder), _MOST_FOLDERS):
        is_environment = "pyvenv.cfg" in names
        own = (name for name in folders if not name.startswith(".") and name not in _NOT_OWN)
        folders[:] = [] if is_environment else sorted(own)
        yield from (os.path.realpath(os.path.join(at, n)) for n in names if n.endswith(".py"))
