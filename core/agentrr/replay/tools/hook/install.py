"""Start the hook: rewrite tool modules as they load, and tell the server what was found."""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

from . import rewrite
from .call import HookedCall
from .client import ControlClient
from .functions import Function

_EXIT_CANNOT_START = 2


def start(folder: str) -> None:
    try:
        Hook(ControlClient(folder)).install()
    except BaseException as error:
        # Python would print a failure of sitecustomize and go on, with the real tools.
        print(f"agentrr: the tool hook could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(_EXIT_CANNOT_START)
    others = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if shadowed is not None and shadowed.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(shadowed)
        shadowed.loader.exec_module(module)


class Hook:
    def __init__(self, client: ControlClient) -> None:
        self._client = client
        modules, functions = client.settings["modules"], client.settings["functions"]
        self._targets = [*modules, *(module for module, _ in functions.values())]
        self._targets += dict.fromkeys(target for _, target, _ in client.settings["found"])
        self._rewritten: list[CodeType] = []
        # Each file that has tools, with the module name under which it was asked for.
        self._tool_files = dict.fromkeys(filter(rewrite.is_file_target, self._targets), "")
        self._seen: set[str] = set()
        self._modules = 0  # how many were loaded when late imports were last looked for
        self._on_first_request: list[Callable[[], None]] = [self._report_late_imports]

    def install(self) -> None:
        settings = self._client.settings
        program = os.path.basename("".join(sys.argv[:1]))
        seed: int | None = self._client.send({"action": "hook_loaded", "program": program})
        if seed is not None:
            import random

            random.seed(seed)
        if settings["times_out"]:
            from . import timeouts

            timeouts.install()
        if settings["clock_ns"] is not None:
            from .clock import Clock

            clock = Clock(settings["clock_ns"])
            clock.install()
            self._on_first_request.append(clock.release)
        vars(builtins)[rewrite.CALL] = partial(HookedCall, self._client)
        loader: Any = importlib.machinery.SourceFileLoader
        original = loader.get_code
        # The loader's own cache is neither read nor written for a module that is rewritten.
        loader.get_code = lambda it, name: self._code(name, it.path) or original(it, name)
        sys.addaudithook(self._audit)

    def _code(self, module: str, path: str) -> CodeType | None:
        """The module's code with its tools hooked, or None if it is not a target."""
        names = [module, "__main__"] if _is_run_as_main(module) else [module]
        if self._tool_files:
            names.append(self._tool_files.get(os.path.realpath(path), module))
        covered = (n for n in names for t in self._targets if rewrite.covers(t, n, path))
        if (name := next(covered, None)) is None:
            return None
        tree = rewrite.parse_file(path)
        tools = rewrite.tools_in(tree, name, path, self._client.settings)
        for tool, node in tools:
            rewrite.add_hook(tool, node)
        code = compile(tree, path, "exec", dont_inherit=True)
        self._rewritten.append(code)
        self._found(name, path, tools)
        return code

    def _found(self, module: str, path: str, tools: list[tuple[str, Function]]) -> None:
        targets = [target for target in self._targets if rewrite.covers(target, module, path)]
        self._seen.update(targets)
        if tools:
            self._tool_files[os.path.realpath(path)] = module
        names = sorted({tool for tool, _ in tools})
        self._client.send({"action": "mocked", "targets": targets, "tools": names})

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and self._tool_files:
            self._refuse_original(arguments[0])
        elif event == "socket.connect" and self._on_first_request and not self._client.is_sending:
            if tuple(arguments[1][:2]) == ("127.0.0.1", self._client.settings["port"]):
                while self._on_first_request:
                    self._on_first_request.pop()()
            elif self._client.settings["any_address"] and self._modules != len(sys.modules):
                self._modules = len(sys.modules)
                self._report_late_imports()
        elif event == "cpython.run_file":
            self._run_script(os.fsdecode(arguments[0]))

    _audit.__cantrace__ = True  # type: ignore[attr-defined]  # the script may run under a debugger

    def _run_script(self, path: str) -> None:
        """The main script does not pass through a loader, so it is run from here."""
        code = self._code("__main__", path)
        if code is not None:
            loader = importlib.machinery.SourceFileLoader("__main__", path)
            scope = vars(sys.modules["__main__"])
            scope.update(__file__=path, __cached__=None, __loader__=loader)
            exec(code, scope)
            raise SystemExit

    def _refuse_original(self, code: object) -> None:
        if not isinstance(code, CodeType) or code.co_filename.startswith("<"):
            return
        is_ours = any(code is rewritten for rewritten in self._rewritten)
        if not is_ours and os.path.realpath(code.co_filename) in self._tool_files:
            raise ImportError(
                f"agentrr: {code.co_filename} is being run without an import, "
                "where its tools cannot be stood in for"
            )

    def _report_late_imports(self) -> None:
        """Report the tools of a target that this process has not imported yet, but will."""
        waiting = [t for t in self._targets if t not in self._seen and t not in sys.modules]
        sources = "\n".join(_agent_sources()) if waiting else ""
        for target in waiting:
            path = rewrite.source_file(target, [entry or "." for entry in sys.path])
            stem = re.escape(target.removesuffix(".py").replace(os.sep, ".").rpartition(".")[2])
            if path is None or not re.search(rf"(import|from)\b.*\b{stem}\b", sources):
                continue
            try:
                tree = rewrite.parse_file(path)
            except (SyntaxError, OSError):
                continue
            tools = rewrite.tools_in(tree, target, path, self._client.settings)
            # If loaded code has a function of that name, the agent may well mean that one.
            self._found(target, path, [t for t in tools if f"def {t[1].name}(" not in sources])


def _is_run_as_main(module: str) -> bool:
    """While `python -m` looks for its module, `sys.argv[0]` is `-m`."""
    started = getattr(sys, "orig_argv", ())
    return sys.argv[:1] == ["-m"] and module.removesuffix(".__main__") in started


def _agent_sources() -> Iterator[str]:
    """The text of each loaded module that is not a library's."""
    libraries = (os.path.dirname(ast.__file__), os.path.dirname(__file__))
    for module in list(sys.modules.values()):
        path = str(getattr(module, "__dict__", {}).get("__file__"))
        is_agents = not path.startswith(libraries) and "-packages" + os.sep not in path
        if is_agents and path.endswith(".py") and os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                yield file.read()
