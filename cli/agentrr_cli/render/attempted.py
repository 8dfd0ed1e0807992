"""The calls at which an agent was stopped, for every command that runs one."""

import shlex
from collections.abc import Sequence

from agentrr.model import Json, Span
from agentrr.text.structure import parse_payload
from agentrr_cli.render.changes import spelled
from agentrr_cli.render.terminal import abridge
from agentrr_cli.render.wording import abridged_list

_MOST_ARGUMENTS = 6


def attempted_document(calls: Sequence[Span]) -> list[Json]:
    return [{"tool": call.title, "arguments": parse_payload(call.input or "{}")} for call in calls]


def would_have_called(calls: Sequence[Span]) -> str:
    """Such as "would have called issue_refund, amount 137.39"."""
    return f"would have called {'; and '.join(map(call_in_words, calls))}"


def call_in_words(call: Span) -> str:
    arguments = parse_payload(call.input or "{}")
    named = arguments if isinstance(arguments, dict) else {"with": arguments}
    listed = [f"{key} {abridge(spelled(value), 60)}" for key, value in named.items()]
    return ", ".join(filter(None, [call.title, abridged_list(listed, _MOST_ARGUMENTS)]))


def stub_hint(calls: Sequence[Span]) -> str:
    flags = dict.fromkeys(f"--stub {shlex.quote(f'{call.title}=JSON')}" for call in calls)
    return f"To see the rest, give it a result: {' '.join(flags)}"
