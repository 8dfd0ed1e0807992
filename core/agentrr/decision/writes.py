"""Whether a tool reads or writes, by its name. A guess: it ranks suspects, and hides no change."""

import re
from functools import lru_cache

from agentrr.model.run import Span

_READS = re.compile(
    "get|list|search|find|look|lookup|read|fetch|query|check|view|show|describe|retrieve|browse"
    "|calculate|compute|count|think|grep|glob|ls|cat|inspect|status|details|info"
)
_WRITES = re.compile(
    "set|put|post|write|update|create|add|append|insert|delete|remove|cancel|book|reserve|send"
    "|issue|refund|pay|charge|transfer|withdraw|deposit|debit|modify|edit|patch|save|store"
    "|submit|approve|reject|exchange|return|apply|commit|move|rename|close|enable|disable|toggle"
    "|open|start|reset|grant|revoke|deploy|upsert|increment"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


@lru_cache(maxsize=1024)
def _verb(name: str) -> str | None:
    for word in map(str.lower, _WORD.findall(name)):
        if _READS.fullmatch(word):
            return "read"
        if _WRITES.fullmatch(word):
            return "write"
    return None


def reads(name: str) -> bool:
    return _verb(name) == "read"


def writes(name: str) -> bool:
    return _verb(name) == "write"


def is_write(step: Span) -> bool:
    return step.kind == "state" or (step.kind == "tool" and writes(step.title))
