"""Find tool functions in source code, and make each ask the server before it runs its body.

The function object stays the agent's own, so its name, signature, annotations and globals are
untouched, and every decorator and framework that refers to it gets the hooked version.
"""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from typing import Any, Union

from .messages import ToolSettings

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]  # noqa: UP007

CALL = "__agentrr_call__"
_TEMPLATE = """
async def template():
    {prefix}with __agentrr_call__({call}) as __agentrr__:
        if __agentrr__.is_served:
            return __agentrr__.result()
"""
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_MAKES_TEXT = {"dumps", "str", "repr", "format", "join", "model_dump_json"}


def is_file_target(target: str) -> bool:
    return target.endswith(".py")


def covers(target: str, module: str, path: str) -> bool:
    """Whether `--tools TARGET` means this module. A package stands for all that is in it."""
    if is_file_target(target):
        return os.path.realpath(path) == target
    if module == "__main__":
        dotted = os.path.realpath(path)[: -len(".py")].replace(os.sep, ".")
        return target == module or dotted.endswith("." + target)
    return module == target or module.startswith(target + ".")


def tools_in(
    tree: ast.Module, module: str, path: str, settings: ToolSettings
) -> list[tuple[str, Function]]:
    """Each function to hook, with the name of its tool."""
    by_name = any(covers(target, module, path) for target in settings["modules"])
    named = {
        function: tool
        for tool, (target, function) in settings["functions"].items()
        if covers(target, module, path)
    }
    found = []
    for qualified, node in _functions(tree, ""):
        tool = named.get(qualified) or named.get(node.name)
        if tool is None and by_name and node.name not in settings["functions"]:
            may_be_tool = settings["discover"] and not node.name.startswith("_")
            tool = node.name if may_be_tool or node.name in settings["names"] else None
        if tool is not None:
            found.append((tool, node))
    # A generator has no single result, and a tool is mocked only if all its functions are.
    generators = {tool for tool, node in found if _is_generator(node)}
    return [(tool, node) for tool, node in found if tool not in generators]


def source_file(target: str, folders: list[str]) -> str | None:
    """Where a module would be found in these folders. Nothing is imported."""
    if is_file_target(target):
        return target if os.path.isfile(target) else None
    for folder in folders:
        stem = os.path.join(folder, *target.split("."))
        for path in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if os.path.isfile(path):
                return path
    return None


def parse_file(path: str) -> ast.Module:
    with open(path, "rb") as file:
        return ast.parse(file.read(), path)


def add_hook(tool: str, node: Function) -> None:
    spec = node.args
    names = [argument.arg for argument in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs)]
    pairs = [f"{name!r}: {name}" for name in names if name not in ("self", "cls")]
    pairs += [f"{spec.vararg.arg!r}: {spec.vararg.arg}"] if spec.vararg else []
    pairs += [f"**{spec.kwarg.arg}"] if spec.kwarg else []
    returns = [inner for inner in _nodes_in_scope(node) if isinstance(inner, ast.Return)]
    arguments, is_text = ", ".join(pairs), _returns_text(node, returns)
    call = f"{tool!r}, {node.name!r}, {{{arguments}}}, {is_text}, lambda: {_annotation(node)}"
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    block: Any = ast.parse(_TEMPLATE.format(prefix=prefix, call=call)).body[0]
    block = block.body[0]
    for inner in ast.walk(block):
        ast.copy_location(inner, node.body[0])
    for statement in returns:
        keep = ast.Attribute(ast.Name("__agentrr__", ast.Load()), "keep", ast.Load())
        statement.value = ast.Call(keep, [statement.value or ast.Constant(None)], [])
    start = int(ast.get_docstring(node, clean=False) is not None)
    block.body += node.body[start:]
    node.body[start:] = [block]
    ast.fix_missing_locations(node)


def _functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _SCOPES) and not isinstance(child, ast.Lambda):
            if not isinstance(child, ast.ClassDef):
                yield prefix + child.name, child
            yield from _functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _functions(child, prefix)


def _nodes_in_scope(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield child
            yield from _nodes_in_scope(child)


def _is_generator(node: Function) -> bool:
    return any(type(inner) in (ast.Yield, ast.YieldFrom) for inner in _nodes_in_scope(node))


def _annotation(node: Function) -> str:
    """The return annotation as an expression, unquoted."""
    returns = node.returns or ast.Constant(None)
    if isinstance(returns, ast.Constant) and isinstance(returns.value, str):
        try:
            returns = ast.parse(returns.value, mode="eval").body
        except SyntaxError:
            return "None"
    return ast.unparse(returns)


def _returns_text(node: Function, returns: list[ast.Return]) -> bool:
    """Whether the function returns a string. It then gets the recorded text, even if JSON."""
    if node.returns is not None:
        return _annotation(node) in ("str", "str | None", "Optional[str]")
    values = [statement.value for statement in returns if statement.value is not None]
    return bool(values) and all(map(_is_text, values))


def _is_text(value: ast.expr) -> bool:
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).rpartition(".")[2] in _MAKES_TEXT
    return isinstance(value, ast.JoinedStr) or isinstance(getattr(value, "value", None), str)
