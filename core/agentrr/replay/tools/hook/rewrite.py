"""Find tool functions in source code, and make each ask the server before it runs its body.

The function object stays the agent's own, so its name, signature, annotations and globals are
untouched, and every decorator and framework that refers to it gets the hooked version.
"""

from __future__ import annotations

import ast
import os
from typing import Any

from .functions import Function, FunctionIndex, is_generator, nodes_in_scope
from .messages import ToolSettings

CALL = "__agentrr_call__"
_TEMPLATE = """
async def template():
    {prefix}with __agentrr_call__({call}) as __agentrr__:
        if __agentrr__.is_served:
            return __agentrr__.result()
"""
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
    index, placed = FunctionIndex({path: tree}), {}
    if by_name:
        if settings["discover"]:  # any word may turn out to be a tool's name
            texts = (str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant))
            known = index.registered({text for text in texts if " " not in text})
        else:
            known = index.find(settings["names"])
        placed = {d.qualified: tool for tool, definitions in known.items() for d in definitions}
    placed |= {name: tool for tool, at, name in settings["found"] if covers(at, module, path)}
    found = []
    for _, qualified, node, _ in index.definitions:
        tool = placed.get(qualified)
        if tool is None and by_name:
            may_be_tool = settings["discover"] and not node.name.startswith("_")
            tool = node.name if may_be_tool or node.name in settings["names"] else None
        tool = None if tool in settings["functions"] else tool
        if tool := named.get(qualified) or named.get(node.name) or tool:
            found.append((tool, node))
    # A generator has no single result, and a tool is mocked only if all its functions are.
    generators = {tool for tool, node in found if is_generator(node)}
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
    returns = [inner for inner in nodes_in_scope(node) if isinstance(inner, ast.Return)]
    arguments, is_text = ", ".join(pairs), _returns_text(node, returns)
    shape = f"{is_text}, {_only_key(returns)!r}, lambda: {_annotation(node)}"
    call = f"{tool!r}, {node.name!r}, {{{arguments}}}, {shape}"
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


def _only_key(returns: list[ast.Return]) -> str | None:
    """The key, if the function returns dict literals that have one and the same."""
    values = (statement.value for statement in returns)
    literals = (value for value in values if isinstance(value, ast.Dict) and len(value.keys) == 1)
    keys = {getattr(literal.keys[0], "value", None) for literal in literals}
    return key if len(keys) == 1 and isinstance(key := keys.pop(), str) else None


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
