"""A tool's exceptions, in the events where OpenTelemetry keeps them."""

import re

import msgspec

from agentrr.model.run import Span
from agentrr.replay.tools.hook.messages import RecordedException
from agentrr_formats.parsing.json_values import objects
from agentrr_formats.protocols.events import fields

_EXACT = "agentrr.raised"
_TRACEBACK = "Traceback (most recent call last):\n"
_LINK = re.compile(r"\n+(?:The above exception was the direct|During handling of the above).*\s*\Z")
_CLASS = re.compile(r"\w\.[A-Z]|[a-z](Error|Exception)$")
_FRAME = re.compile(r'^  File ".*", line \d+, in (.+)$', re.MULTILINE)
_LAST = re.compile(r"^([A-Za-z_][\w.<>]*)(?:: (.*))?$", re.MULTILINE | re.DOTALL)


def read_exceptions(step: Span) -> list[RecordedException]:
    # A tool that runs code returns a traceback as its result, and has raised nothing.
    stack = step.error or "" if step.output is None else ""
    for event in objects(step.events):
        attributes = fields(event.get("attributes"))
        try:
            return [msgspec.convert(attributes[_EXACT], RecordedException)]
        except (KeyError, msgspec.ValidationError):
            stack = str(attributes.get("exception.stacktrace") or stack)
    chain: list[RecordedException] = []
    for section in stack.split(_TRACEBACK)[1:]:
        if last := _LAST.search(_LINK.sub("", section).rstrip("\n")):
            chain.append(
                {"type": last[1], "message": last[2] or "", "functions": _FRAME.findall(section)}
            )
    is_class = step.output is None or _CLASS.search(step.error_type or "")
    if not chain and step.error_type and step.error is not None and is_class:
        chain.append({"type": step.error_type, "message": step.error})
    return chain


def write_exception(step: Span, raised: RecordedException) -> None:
    step.error, step.error_type = raised["message"], raised["type"]
    step.events = [{"name": "exception", "attributes": {_EXACT: raised}}]
