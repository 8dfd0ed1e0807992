"""The start and the end of a replay."""

import shlex
from collections import Counter
from collections.abc import Sequence

from agentrr.model.paths import format_path
from agentrr.model.run import Json, Span
from agentrr.replay.agent_process import Ending
from agentrr.replay.engine import Variables
from agentrr.replay.result import ReplayResult
from agentrr.replay.server.answers import Miss
from agentrr_cli.render import terminal
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.terminal import Styled, field, plural
from agentrr_formats.protocols.registry import BASE_URL_VARIABLES

_MISSES_SHOWN, _CHANGES_SHOWN, _LABELS_SHOWN = 3, 6, 8
_COLUMN = 13


def print_variables(url: str, variables: Variables, as_json: bool) -> None:
    if as_json:
        terminal.emit_json(
            {"url": url, "variables": variables.values, "paths": variables.path_prefixes}
        )
        return
    for name, value in variables.values.items():
        terminal.say(f"export {name}={shlex.quote(value)}")
    for name, folder in variables.path_prefixes.items():
        terminal.say(f'export {name}={shlex.quote(folder)}"${{{name}:+:${name}}}"')


def verdict_document(verdict: ReplayResult) -> dict[str, Json]:
    ending = verdict.performance.ending
    kinds = Counter(step.kind for step in verdict.served)
    return {
        "identical": verdict.identical,
        "served": len(verdict.served),
        "missed": len(verdict.misses),
        "unused": len(verdict.unused),
        "live": len(verdict.live),
        "exit_code": ending.exit_code,
        "stopped": ending.stopped,
        "llm_calls": kinds["llm"],
        "tool_calls": kinds["tool"],
        "recorded_hash": verdict.recorded_hash,
        "replayed_hash": verdict.replayed_hash,
        "misses": [miss_document(miss) for miss in verdict.misses],
        "unused_steps": [step.label for step in verdict.unused],
        "unchecked": verdict.unchecked,
    }


def miss_document(miss: Miss) -> dict[str, Json]:
    return {
        "reason": miss.reason,
        "message": miss.message,
        "step": miss.nearest and miss.nearest.label,
        "changes": [{"path": format_path(c.path), "a": c.a, "b": c.b} for c in miss.changes],
    }


def print_verdict(verdict: ReplayResult) -> None:
    terminal.say()
    terminal.wrap(_headline(verdict))
    terminal.say()
    distinct = list({miss.message: miss for miss in reversed(verdict.misses)}.values())
    distinct.sort(key=verdict.misses.index)
    for miss in distinct[:_MISSES_SHOWN]:
        _field("Miss", miss.message)
        print_changes(miss.changes, _COLUMN, _CHANGES_SHOWN)
    if len(distinct) > _MISSES_SHOWN:
        _field("", f"and {len(distinct) - _MISSES_SHOWN:,} more; --json lists all")
    kinds = Counter(step.kind for step in verdict.served)
    counts = [plural(kinds["llm"], "model call"), plural(kinds["tool"], "tool call")]
    if others := len(verdict.served) - kinds["llm"] - kinds["tool"]:
        counts.append(plural(others, "other request"))
    _field("Served", ", ".join(counts))
    _field("Missed", f"{len(verdict.misses):,}")
    _field("Unused", _counted(verdict.unused))
    _field("Live", f"{len(verdict.live):,}", _listed(list(dict.fromkeys(verdict.live))))
    if verdict.skipped:
        _field("Inside tools", _counted(verdict.skipped))
    if verdict.unchecked:
        _field("Not checked", ", ".join(verdict.unchecked), Styled(" (not in the trace)", "dim"))
    print_ending(verdict.performance.ending, _COLUMN)
    _field("Recorded", verdict.recorded_hash)
    _field("Replayed", verdict.replayed_hash)
    if not verdict.performance.events and verdict.performance.ending.exit_code is not None:
        terminal.warn(
            "no request reached the server. An agent that does not take its base URL from "
            f"{BASE_URL_VARIABLES} is not being replayed"
        )


def print_ending(ending: Ending, column: int = 12) -> None:
    if ending.exit_code is not None:
        field("Agent", Styled(ending.fault, "red") if ending.fault else "exit 0", column=column)


def _headline(verdict: ReplayResult) -> Styled:
    title, ending = verdict.recorded.title, verdict.performance.ending
    if verdict.identical and (verdict.passed or ending.exit_code is None):
        return Styled(f"The replay of {title} was identical.", "green")
    if verdict.identical:
        return Styled(f"The replay of {title} was identical, but the agent failed.", "red")
    if not verdict.misses:
        return Styled(f"The replay of {title} never reached {verdict.unused[0].label}.", "red")
    first = verdict.misses[0]
    verb = "diverged" if first.reason in ("differs", "result_differs", "exhausted") else "stopped"
    side = "after" if first.reason == "exhausted" else "at"
    where = f" {side} {first.nearest.label}" if first.nearest else ""
    return Styled(f"The replay of {title} {verb}{where}.", "red")


def _field(label: str, *pieces: terminal.Piece) -> None:
    field(label, *pieces, column=_COLUMN)


def _counted(steps: Sequence[Span]) -> str:
    return f"{len(steps):,}{_listed([step.label for step in steps])}"


def _listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _LABELS_SHOWN else ""
    return f" ({', '.join(names[:_LABELS_SHOWN])}{more})" if names else ""
