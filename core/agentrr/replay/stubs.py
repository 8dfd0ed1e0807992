"""`--stub`: a fixed answer for a tool or an HTTP request, whatever it is asked."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agentrr.errors import AgentrrError
from agentrr.replay.network.policy import HttpStub, parse_rule
from agentrr.text.jsontext import is_json, loads, payload

_HTTP = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*) +\S+")
FORMS = "write it as TOOL=JSON, or as 'METHOD HOST/PATH=JSON'"


class Stubs(NamedTuple):
    tools: dict[str, str]  # each tool's result, as a step would hold it
    http: tuple[HttpStub, ...]


def is_http_rule(target: str) -> bool:
    """Whether it is 'METHOD HOST/PATH', and not a tool's name."""
    return _HTTP.fullmatch(target) is not None


def parse_stubs(texts: Sequence[str]) -> Stubs:
    """A later stub wins over an earlier one, so that a flag wins over the settings."""
    tools, http = {}, []
    for text in texts:
        target, equals, value = text.partition("=")
        target = target.strip()
        if not (target and equals):
            raise AgentrrError(f"--stub {text}: {FORMS}")
        if value.lstrip().startswith(("{", "[")) and not is_json(value):
            raise AgentrrError(f"--stub {target}: {value} is not JSON; did the shell keep quotes?")
        if is_http_rule(target):
            http.append(HttpStub(parse_rule(target, "--stub"), value))
        else:
            tools[target.removeprefix("tool:")] = payload(loads(value) if is_json(value) else value)
    return Stubs(tools, tuple(reversed(http)))
