"""Python values and exceptions to JSON and back.

Messages and documents in a node's result become the agent's own pydantic classes again. An
exception has the class that left the function in the recorded chain, or else the first. Its
constructor is not run.
"""

from __future__ import annotations

import ast
import builtins
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

from .messages import RecordedException, ToolFinished, ToolReplayed

_DEEPEST = 200
# What frameworks hand to a tool beside its arguments. It holds clients and keys.
_CONTEXTS = ("Context", "ContextWrapper", "Runtime", "ForToolRun", "ForRetrieverRun")
_NOT_LITERAL = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)


def plain(value: Any, above: tuple[int, ...] = ()) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, (str, int, float)):
        return value
    if len(above) > _DEEPEST or id(value) in above or isinstance(value, type):
        return type(value).__name__
    above += (id(value),)
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item, above) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [plain(item, above) for item in value]
    with suppress(Exception):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: plain(getattr(value, name), above) for name in value.__dataclass_fields__}
    return value.isoformat() if hasattr(type(value), "isoformat") else str(value)


def plain_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: plain(value)
        for name, value in arguments.items()
        if not type(value).__name__.partition("[")[0].endswith(_CONTEXTS)
    }


def finished_message(ticket: int, value: Any, error: BaseException | None) -> ToolFinished:
    raised = None if error is None else _described_error(error)
    data = plain(value) if error is None else None
    text = _literal(value, data)
    return ToolFinished(action="finished", ticket=ticket, value=data, literal=text, raised=raised)


def _literal(value: Any, as_json: Any) -> str | None:
    """The repr of a value that JSON would not bring back: a tuple, or a string that holds JSON."""
    with suppress(Exception):
        is_lossy = isinstance(value, str) and value.lstrip()[:1] in ("{", "[")
        if (is_lossy or as_json != value) and ast.literal_eval(repr(value)) == value:
            return repr(value)
    return None


def _described_error(error: BaseException) -> RecordedException:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    described = RecordedException(type=name, message=str(error), arguments=plain(error.args))
    scalars = (str, int, float, type(None))
    if attributes := {k: v for k, v in vars(error).items() if isinstance(v, scalars)}:
        described["attributes"] = attributes
    return described


def recorded_result(answer: ToolReplayed, is_text: bool, annotation: Callable[[], Any]) -> Any:
    text = answer["output"]
    if answer["literal"] is not None:
        return ast.literal_eval(answer["literal"])
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
        if text[:1] in ("{", "[", "(") or text in ("None", "True", "False"):
            with suppress(*_NOT_LITERAL):
                value = ast.literal_eval(text)
    if is_text:
        return value if isinstance(value, str) else text
    try:
        return _as_declared(value, annotation())
    except Exception:
        return value


def recorded_update(
    answer: ToolReplayed, is_text: bool, only_key: str | None, annotation: Callable[[], Any]
) -> Any:
    """A graph node's result. Tracers drop the key of an update that is a single text."""
    if not answer["output"]:
        return None
    value = recorded_result(answer, is_text, annotation)
    if only_key is not None and not (isinstance(value, dict) and only_key in value):
        is_quoted = isinstance(value, str)
        is_other_update = isinstance(value, dict) and len(value) != 1
        return value if is_other_update else {only_key: value if is_quoted else answer["output"]}
    return _with_objects(value)


def _with_objects(value: Any) -> Any:
    """Turn `{"type": T, ...}` back into the loaded pydantic model whose `type` defaults to T."""
    if isinstance(value, list):
        return list(map(_with_objects, value))
    if not isinstance(value, dict):
        return value
    base = getattr(sys.modules.get("pydantic"), "BaseModel", None)
    if base and isinstance(value.get("type"), str):
        fields = value["data"] if value.keys() == {"type", "data"} else value
        for kind in _subclasses(base):
            with suppress(Exception):
                known = kind.model_fields
                if known["type"].default == value["type"] and known.keys() == fields.keys():
                    return kind.model_validate(fields)
    return {key: _with_objects(item) for key, item in value.items()}


def _as_declared(value: Any, declared: Any) -> Any:
    """A function that is declared to return a pydantic model or a dataclass returns one."""
    inner, origin = list(getattr(declared, "__args__", ())), getattr(declared, "__origin__", None)
    if origin is list and isinstance(value, dict) and value.keys() == {"documents"}:
        value = value["documents"]  # a retrieval's
    if origin is list and isinstance(value, list):
        return [_as_declared(item, inner[0]) for item in value]
    if len(inner) == 2 and inner[1] is type(None):
        return _as_declared(value, inner[0])
    if isinstance(value, dict) and hasattr(declared, "model_validate"):
        lacking = [
            n for n, f in declared.model_fields.items() if f.is_required() and n not in value
        ]
        if len(lacking) == 1 and "content" in value.keys() - declared.model_fields.keys():
            value = {lacking[0] if k == "content" else k: v for k, v in value.items()}
        return declared.model_validate(value)
    if isinstance(value, dict) and hasattr(declared := origin or declared, "__dataclass_fields__"):
        kinds = declared.__dataclass_fields__
        return declared(**{key: _as_declared(item, kinds[key].type) for key, item in value.items()})
    return value


def recorded_error(chain: list[RecordedException], function: str) -> BaseException:
    """The exception that left the function: frameworks wrap it in theirs further up the chain."""
    left = [raised for raised in chain if function in raised.get("functions", ())]
    raised = left[-1] if left else chain[0]
    kind, message = _exception_class(raised["type"]), raised["message"]
    arguments = raised.get("arguments")
    if arguments is None:
        arguments = [message] if message else []
        if issubclass(kind, KeyError):
            with suppress(*_NOT_LITERAL):
                arguments = [ast.literal_eval(message)]
    error = _new_exception(kind, arguments, raised.get("attributes", {}))
    with suppress(Exception):
        if str(error) == message:
            return error
    members = {"__str__": lambda _: message, "__module__": kind.__module__}
    with suppress(TypeError):
        error = _new_exception(type(kind.__name__, (kind,), members), arguments, vars(error))
    return error


def _new_exception(kind: type[Exception], args: list[Any], attributes: dict[str, Any]) -> Exception:
    """The constructor is not run: a trace does not say what it took, and it could do anything."""
    error = kind.__new__(kind)
    error.args = tuple(args)
    vars(error).update(attributes)
    return error


def _exception_class(name: str) -> type[Exception]:
    """Among the classes that the agent has loaded. A trace never chooses what is imported."""
    module, _, short = name.rpartition(".")
    stated = vars(sys.modules.get(module, builtins)).get(short)
    if isinstance(stated, type) and issubclass(stated, Exception):
        return stated
    alike = [kind for kind in _subclasses(Exception) if kind.__name__ == short]
    alike.sort(key=lambda kind: f"{kind.__module__}.{kind.__qualname__}" != name)
    return alike[0] if alike else type(short, (Exception,), {"__module__": module or "builtins"})


def _subclasses(kind: type[object]) -> Iterator[Any]:
    for subclass in type.__subclasses__(kind):
        yield subclass
        yield from _subclasses(subclass)
