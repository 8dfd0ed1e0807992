"""The normal form of a model request, in which diff, cohorts and replay compare two.

Recorders spell one request in several ways. Each allowance for that is made here.
"""

from collections import Counter
from itertools import groupby

from agentrr.diff import vocabulary
from agentrr.model import Json, Message, Span
from agentrr.text.jsontext import parsed

MODEL_FIELDS = ("model", "response_model", "fingerprint", "region")
_FLAGS = {"true": True, "false": False}


def same_recorder(a: Span, b: Span) -> bool:
    """Whether the same instrumentation recorded both, so that what one lacks was not sent."""
    first, second = ((span.scope or "").split(" ")[0] for span in (a, b))
    return first == second and (a.wire is None) == (b.wire is None) and a.derived == b.derived


def normal_params(params: dict[str, Json] | None) -> dict[str, Json]:
    """Without nulls, with values out of their strings, and with `{"type": "auto"}` as "auto"."""
    normal = {}
    for name, value in (params or {}).items():
        if isinstance(value, str):
            value = [value] if name == "stop" and parsed(value) is value else parsed(value)
        if isinstance(value, str):
            value = _FLAGS.get(value.lower(), value)
        if isinstance(value, dict) and value.keys() == {"type"}:
            value = value["type"]
        if value is not None:
            normal[name] = value
    return normal


def are_comparable(a: Json, b: Json) -> bool:
    """False for two recorders' values of a parameter, if one is in a framework's own form."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys()
    return not isinstance(a, dict) and not isinstance(b, dict)


def tools_by_name(tools: str | None) -> dict[str, dict[str, Json]]:
    """A provider's built-in tool has only a type."""
    listed = parsed(tools)
    found = (tool for tool in listed if isinstance(tool, dict)) if isinstance(listed, list) else ()
    by_name: dict[str, dict[str, Json]] = {}
    seen: Counter[str] = Counter()
    for tool in found:
        seen[name := str(tool.get("name") or tool.get("type"))] += 1
        by_name[name if seen[name] == 1 else f"{name}#{seen[name]}"] = tool
    return by_name


def without_schema_details(schema: Json) -> Json:
    """For two recorders' definitions of a tool. A parameter that has such a name stays."""
    if isinstance(schema, dict):
        return {
            key: without_schema_details(value)
            for key, value in schema.items()
            if key not in vocabulary.SCHEMA_DETAILS or isinstance(value, dict)
        }
    return list(map(without_schema_details, schema)) if isinstance(schema, list) else schema


def turns(step: Span) -> list[Message]:
    """A request's messages. Exporters group and split a speaker's messages as they please."""
    merged: list[Message] = []
    for role, group in groupby(step.history.messages() if step.history else (), lambda m: m.role):
        messages = list(group)
        if role == "tool" or len(messages) == 1:
            merged += messages
        else:
            merged.append(Message(role, tuple(part for m in messages for part in m.parts)))
    return merged
