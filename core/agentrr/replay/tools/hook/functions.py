"""Tell from source code which function carries out a tool, whatever the function is called."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]  # noqa: UP007

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.Lambda, ast.ClassDef)
# A call or decorator that ties a name to a function, and its keywords for each of the two.
_REGISTERS = re.compile(r"tool|function|register|action|skill|node", re.IGNORECASE)
_NAME_KEYS = ("name", "name_override", "name_or_callable", "tool_name")
_FUNCTION_KEYS = re.compile(
    r"(async_|tool_)?(f|fn|func|function)|coroutine|callable|handler|action|on_invoke_tool"
)
# The variable of a table of tools, unlike one of formatters or schemas by tool.
_TOOL_TABLE = re.compile(r"tool|fn|func|handler|action|dispatch|registry|impl", re.IGNORECASE)
# The methods that do the work of a class. The first group that it has counts: later ones call it.
_WORK_METHODS = (
    ("_run", "_arun"),
    ("_get_relevant_documents", "_aget_relevant_documents"),
    ("_retrieve", "_aretrieve"),
    ("forward",),
    ("execute", "aexecute"),
    ("run", "arun", "run_async"),
    ("call", "acall", "invoke", "ainvoke"),
    ("__call__",),
)
_LONGEST_CHAIN = 8  # of assignments to follow, since they may form a cycle


class Definition(NamedTuple):
    path: str
    qualified: str  # with the classes and functions around it
    node: Function
    owner: str | None  # the class, for a method


class FunctionIndex:
    """The functions of some source files, and the tool names that the code gives them."""

    def __init__(self, trees: Mapping[str, ast.Module]) -> None:
        self._trees = trees
        self.definitions = [d for path, tree in trees.items() for d in _definitions(path, tree)]
        self._values = {path: dict(_bindings(tree)) for path, tree in trees.items()}
        self._own_names = {word for path in trees for word in _path_words(path)}

    def find(self, names: Container[str], any_table: bool = False) -> dict[str, list[Definition]]:
        """By the best evidence for each name: a registration, the same name, a table's entry."""
        found = self.registered(names)
        taken = {d for definitions in found.values() for d in definitions}
        named = _grouped(
            (d.node.name, d) for d in self.definitions if d.node.name in names and d not in taken
        )
        for name, alike in named.items():
            marked = [d for d in alike if any(map(_registers, d.node.decorator_list))]
            found.setdefault(name, marked or alike)
            taken.update(alike)
        for name, listed in _grouped(self._listed(names, any_table)).items():
            if len({(d.path, d.owner or d.qualified) for d in listed}) == 1:
                found.setdefault(name, [d for d in listed if d not in taken])
        return _unshared(found)

    def registered(self, names: Container[str]) -> dict[str, list[Definition]]:
        """The functions that a decorator, a class or a call declares to be one of these tools."""
        return _unshared(_grouped(self._registrations(names)))

    def _registrations(self, names: Container[str]) -> Iterator[tuple[str, Definition]]:
        for definition in self.definitions:
            for call in definition.node.decorator_list:
                if isinstance(call, ast.Call) and _registers(call):
                    given = self._texts(definition.path, _name_arguments(call))
                    yield from ((name, definition) for name in given if name in names)
        for path, tree in self._trees.items():
            for node in ast.walk(tree):
                if isinstance(node, ast.ClassDef):
                    given = self._texts(path, list(_class_names(node))) or [node.name]
                    for name in (name for name in given if name in names):
                        yield from ((name, d) for d in self._methods(node.name) if d.path == path)
                elif isinstance(node, (ast.Call, ast.Dict)):
                    for name in (n for n in self._texts(path, _labels(node)) if n in names):
                        meant = (d for v in _function_arguments(node) for d in self._meant(path, v))
                        yield from ((name, definition) for definition in meant)

    def _listed(self, names: Container[str], any_table: bool) -> Iterator[tuple[str, Definition]]:
        for path, tree in self._trees.items():
            entries = list(self._values[path].items())
            tables = [value for name, value in entries if _TOOL_TABLE.search(name)]
            for node in ast.walk(tree):
                for key, value in _table_entries(node):
                    if isinstance(node, ast.Dict) and not (any_table or node in tables):
                        continue
                    entries += [(name, value) for name in self._texts(path, [key])]
            for name, value in entries:
                if name in names:
                    yield from ((name, d) for d in self._meant(path, value))

    def _texts(self, path: str, values: list[ast.expr]) -> list[str]:
        """Those that are string literals, or constants that hold one."""
        known = (self._values[path].get(v.id) if isinstance(v, ast.Name) else v for v in values)
        return [v.value for v in known if isinstance(v, ast.Constant) and isinstance(v.value, str)]

    def _methods(self, owner: str) -> list[Definition]:
        methods = [d for d in self.definitions if d.owner == owner]
        groups = ([d for d in methods if d.node.name in group] for group in _WORK_METHODS)
        return next(filter(None, groups), [])

    def _meant(self, path: str, value: ast.expr, depth: int = 0) -> list[Definition]:
        """The functions that an expression refers to. None if that is in doubt."""
        if depth > _LONGEST_CHAIN:
            return []
        if isinstance(value, ast.Call):
            return self._made_by(path, value, depth + 1)
        if isinstance(value, ast.Name):
            local = [d for d in self.definitions if d.node.name == value.id and d.path == path]
            if local := [d for d in local if d.owner is None]:
                return local if len(local) == 1 else []
            bound = self._values[path].get(value.id)
            return self._meant(path, bound, depth + 1) if bound else self._methods(value.id)
        if not isinstance(value, ast.Attribute):
            return []
        *before, name = self._dotted(path, value, depth).split(".")
        if before[0] == _IMPORTED and not self._own_names.intersection(before[1:2] or [name]):
            return []  # a library's
        alike = [d for d in self.definitions if d.node.name == name]
        owned = [d for d in alike if before[-1] == (d.owner or _path_words(d.path)[-1])]
        return owned or (alike if len(alike) == 1 else []) or self._methods(name)

    def _made_by(self, path: str, call: ast.Call, depth: int) -> list[Definition]:
        """For an instance, the closure that a factory returns, or a wrapped function."""
        made = self._meant(path, call.func, depth)
        if made and self._dotted(path, call.func, depth).rpartition(".")[2] == made[0].owner:
            return made
        if wrapped := [d for first in call.args[:1] for d in self._meant(path, first, depth)]:
            return wrapped
        inner = [
            (factory.path, f"{factory.qualified}.{node.value.id}")
            for factory in made
            for node in nodes_in_scope(factory.node)
            if isinstance(node, ast.Return) and isinstance(node.value, ast.Name)
        ]
        return [d for d in self.definitions if (d.path, d.qualified) in inner]

    def _dotted(self, path: str, value: ast.expr, depth: int) -> str:
        """An expression as dotted names, with each variable replaced by what it holds."""
        if isinstance(value, ast.Attribute):
            return f"{self._dotted(path, value.value, depth)}.{value.attr}"
        if isinstance(value, ast.Call):
            return self._dotted(path, value.func, depth)
        if not isinstance(value, ast.Name):
            return ""
        bound = self._values[path].get(value.id) if depth < _LONGEST_CHAIN else None
        return self._dotted(path, bound, depth + 1) if bound else value.id


_IMPORTED = "<import>"  # the first name of an expression that stands for an import


def _bindings(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Each variable with its value, or else its declared type. Scopes are not told apart."""
    for node in reversed(list(ast.walk(tree))):  # so that the outermost has the last word
        if isinstance(node, ast.Assign):
            yield from ((t.id, node.value) for t in node.targets if isinstance(t, ast.Name))
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, node.value or node.annotation
        elif isinstance(node, ast.arg) and node.annotation:
            yield node.arg, node.annotation
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                value: ast.expr = ast.Name(_IMPORTED, ast.Load())
                for word in filter(None, f"{getattr(node, 'module', '') or ''}.{name}".split(".")):
                    value = ast.Attribute(value, word, ast.Load())
                yield alias.asname or name, value


def _registers(callee: ast.expr) -> bool:
    while isinstance(callee, ast.Call):
        callee = callee.func
    return bool(_REGISTERS.search(ast.unparse(callee)))


def _name_arguments(call: ast.Call) -> list[ast.expr]:
    return [k.value for k in call.keywords if k.arg in _NAME_KEYS] or call.args[:2]


def _keyed(node: ast.Call | ast.Dict) -> dict[str, ast.expr]:
    if isinstance(node, ast.Dict):
        return {str(getattr(key, "value", "")): value for key, value in _table_entries(node)}
    return {keyword.arg or "": keyword.value for keyword in node.keywords}


def _labels(node: ast.Call | ast.Dict) -> list[ast.expr]:
    """The values that may be a tool's name, also in `tool("name")(f)`."""
    if isinstance(node, ast.Dict):
        return [value for key, value in _keyed(node).items() if key in _NAME_KEYS]
    return _name_arguments(node.func if isinstance(node.func, ast.Call) else node)


def _function_arguments(node: ast.Call | ast.Dict) -> list[ast.expr]:
    first = node.args[:2] if isinstance(node, ast.Call) and _registers(node) else []
    return first + [value for key, value in _keyed(node).items() if _FUNCTION_KEYS.fullmatch(key)]


def _class_names(node: ast.ClassDef) -> Iterator[ast.expr]:
    """The `name` of a class: an attribute, a field's default, a property, or an argument."""
    for member in node.body:
        title = member.name if isinstance(member, _FUNCTIONS) else None
        for inner in ast.walk(member) if title in (None, "name", "__init__") else ():
            value = None
            if isinstance(inner, (ast.Assign, ast.AnnAssign)):
                target = inner.targets[0] if isinstance(inner, ast.Assign) else inner.target
                value = inner.value if ast.unparse(target) in ("name", "self.name") else None
            elif isinstance(inner, ast.Return) and title == "name":
                value = inner.value
            elif isinstance(inner, ast.Call) and ast.unparse(inner.func).endswith(".__init__"):
                yield from _name_arguments(inner)
            if isinstance(value, ast.Call):
                yield from [k.value for k in value.keywords if k.arg == "default"] + value.args[:1]
            elif value is not None:
                yield value


def _table_entries(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """From `{name: f}`, `table[name] = f` and `f.__name__ = name`."""
    if isinstance(node, ast.Dict):
        yield from ((key, node.values[at]) for at, key in enumerate(node.keys) if key)
    for target in node.targets if isinstance(node, ast.Assign) else ():
        assert isinstance(node, ast.Assign)
        if isinstance(target, ast.Subscript) and _TOOL_TABLE.search(ast.unparse(target.value)):
            yield target.slice, node.value
        elif isinstance(target, ast.Attribute) and target.attr in ("__name__", "name"):
            yield node.value, target.value


def _grouped(pairs: Iterator[tuple[str, Definition]]) -> dict[str, list[Definition]]:
    groups: dict[str, list[Definition]] = {}
    for name, definition in dict.fromkeys(pairs):
        groups.setdefault(name, []).append(definition)
    return groups


def _unshared(found: dict[str, list[Definition]]) -> dict[str, list[Definition]]:
    """A function that serves several tools cannot tell for which it was called."""
    every = [d for definitions in found.values() for d in definitions]
    return {n: each for n, each in found.items() if each and all(every.count(d) == 1 for d in each)}


def _path_words(path: str) -> list[str]:
    return os.path.splitext(path)[0].removesuffix(os.sep + "__init__").split(os.sep)


def _definitions(path: str, node: ast.AST, prefix: str = "") -> Iterator[Definition]:
    for child in nodes_in_scope(node, with_scopes=True):
        if isinstance(child, _FUNCTIONS):
            owner = node.name if isinstance(node, ast.ClassDef) else None
            yield Definition(path, prefix + child.name, child, owner)
        if isinstance(child, (*_FUNCTIONS, ast.ClassDef)):
            yield from _definitions(path, child, f"{prefix}{child.name}.")


def nodes_in_scope(node: ast.AST, with_scopes: bool = False) -> Iterator[ast.AST]:
    """The nodes below one, without the insides of its inner functions and classes."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield child
            yield from nodes_in_scope(child, with_scopes)
        elif with_scopes:
            yield child


def is_generator(node: Function) -> bool:
    return any(type(inner) in (ast.Yield, ast.YieldFrom) for inner in nodes_in_scope(node))
