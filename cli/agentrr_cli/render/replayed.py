"""The output of a replay and of a recording."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from agentrr.model import Json, Span
from agentrr.model.paths import format_path
from agentrr.replay.agent_process import ExitStatus
from agentrr.replay.engine import AgentVariables
from agentrr.replay.job import ReplayResult
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.record import RecordResult
from agentrr.replay.server.answers import Miss
from agentrr_cli.render import terminal
from agentrr_cli.render.attempted import attempted_document, would_have_called
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.terminal import Styled, field, plural
from agentrr_cli.render.traffic import (
    live_caveat,
    print_traffic,
    traffic_document,
)
from agentrr_formats.protocols.registry import BASE_URL_VARIABLES

_MISSES_SHOWN, _CHANGES_SHOWN, _LABELS_SHOWN = 3, 6, 8
_COLUMN = 13
_field = partial(field, column=_COLUMN)


def print_variables(url: str, variables: AgentVariables, as_json: bool) -> None:
    values = {name: value for name, value in variables.values.items() if value is not None}
    unset = [name for name in variables.values if name not in values]
    if as_json:
        paths = variables.path_prefixes
        terminal.emit_json({"url": url, "variables": values, "paths": paths, "unset": unset})
        return
    for name in unset:
        terminal.say(f"unset {name}")
    for name, value in values.items():
        terminal.say(f"export {name}={shlex.quote(value)}")
    for name, folder in variables.path_prefixes.items():
        terminal.say(f'export {name}={shlex.quote(folder)}"${{{name}:+:${name}}}"')


def replay_document(result: ReplayResult) -> dict[str, Json]:
    kinds = Counter(step.kind for step in result.served)
    return {
        "identical": result.identical,
        "served": len(result.served),
        "missed": len(result.misses),
        "unused": len(result.unused),
        "live": result.live_count,
        **traffic_document(result.execution.traffic),
        **asdict(result.execution.exit_status),
        "llm_calls": kinds["llm"],
        "tool_calls": kinds["tool"],
        "recorded_hash": result.recorded_hash,
        "replayed_hash": result.replayed_hash,
        "misses": [miss_document(miss) for miss in result.misses],
        "attempted": attempted_document(result.attempted),
        "stubbed": len(result.execution.stubbed),
        "unused_steps": [step.label for step in result.unused],
        "http_exchanges": sum(map(is_exchange, result.served)),
        "ran": result.ran,
        "filled": result.execution.filled,
        "unchecked": result.unchecked,
    }


def miss_document(miss: Miss) -> dict[str, Json]:
    return {
        "reason": miss.reason,
        "message": miss.message,
        "step": miss.nearest and miss.nearest.label,
        "changes": [{"path": format_path(c.path), "a": c.a, "b": c.b} for c in miss.changes],
    }


def print_replay(result: ReplayResult) -> None:
    terminal.say()
    terminal.wrap(_headline(result))
    terminal.say()
    if result.attempted:
        _field("Result", f"it {would_have_called(result.attempted)}")
    distinct = list({miss.message: miss for miss in reversed(result.misses)}.values())
    distinct.sort(key=result.misses.index)
    for miss in distinct[:_MISSES_SHOWN]:
        _field("Miss", miss.message)
        print_changes(miss.changes, _COLUMN, _CHANGES_SHOWN)
    if len(distinct) > _MISSES_SHOWN:
        _field("", f"and {len(distinct) - _MISSES_SHOWN:,} more; --json lists all")
    kinds = Counter(step.kind for step in result.served)
    counts = [plural(kinds["llm"], "model call"), plural(kinds["tool"], "tool call")]
    if exchanges := sum(map(is_exchange, result.served)):
        counts.append(plural(exchanges, "HTTP exchange"))
    if others := len(result.served) - kinds["llm"] - kinds["tool"] - exchanges:
        counts.append(plural(others, "other step"))
    _field("Served", ", ".join(counts))
    if ran := result.ran:
        names = _listed(list(dict.fromkeys(ran)))
        _field("Ran", f"{plural(len(ran), 'tool call')}{names}, against the recorded HTTP")
    if stubbed := result.execution.stubbed:
        _field("Stubbed", f"{len(stubbed):,}{_listed([call.title for call in stubbed])}")
    _field("Missed", f"{len(result.misses):,}")
    _field("Unused", _counted(result.unused))
    traffic, live_tools = result.execution.traffic, _listed(list(dict.fromkeys(result.live)))
    _field("Live", f"{result.live_count:,}", live_tools, live_caveat(traffic))
    if filled := result.execution.filled:
        names = _listed(list(dict.fromkeys(filled)))
        _field("Filled in", f"{len(filled):,}{names}: these tools ran, with no network")
    print_traffic(traffic, _COLUMN)
    if result.skipped:
        _field("Inside tools", _counted(result.skipped))
    if result.unchecked:
        _field("Not checked", ", ".join(result.unchecked), Styled(" (not in the trace)", "dim"))
    print_exit_status(result.execution.exit_status, _COLUMN)
    _field("Recorded", result.recorded_hash)
    _field("Replayed", result.replayed_hash)
    has_run = result.execution.exit_status.exit_code is not None
    if has_run and not result.execution.events and traffic.isolation == "none":
        terminal.warn(
            "no request reached the server. An agent that does not take its base URL from "
            f"{BASE_URL_VARIABLES} is not being replayed"
        )


def print_exit_status(exit_status: ExitStatus, column: int = 12) -> None:
    if exit_status.exit_code is not None:
        failure = exit_status.failure
        field("Agent", Styled(failure, "red") if failure else "exit 0", column=column)


def _headline(result: ReplayResult) -> Styled:
    title, exit_status = result.run.title, result.execution.exit_status
    if result.identical and (result.passed or exit_status.exit_code is None):
        if blocked := result.execution.traffic.blocked.total():
            others = f"{plural(blocked, 'other request was', 'other requests were')} blocked"
            return Styled(f"The replay of {title} was identical; {others}.", "yellow")
        return Styled(f"The replay of {title} was identical.", "green")
    if result.identical:
        return Styled(f"The replay of {title} was identical, but the agent failed.", "red")
    if not (result.misses or result.unused):
        return Styled(f"The replay of {title} made a call that only a stub could answer.", "red")
    if not result.misses:
        return Styled(f"The replay of {title} never reached {result.unused[0].label}.", "red")
    first = result.misses[0]
    verb = "diverged" if first.reason in ("differs", "result_differs", "exhausted") else "stopped"
    side = "after" if first.reason == "exhausted" else "at"
    where = f" {side} {first.nearest.label}" if first.nearest else ""
    return Styled(f"The replay of {title} {verb}{where}.", "red")


def _counted(steps: Sequence[Span]) -> str:
    return f"{len(steps):,}{_listed([step.label for step in steps])}"


def _listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _LABELS_SHOWN else ""
    return f" ({', '.join(names[:_LABELS_SHOWN])}{more})" if names else ""


def recorded_document(result: RecordResult) -> dict[str, Json]:
    report = result.report
    return {
        "bundle": report.bundle,
        "root": report.root,
        "run": report.first_runs[0].id,
        "llm_calls": report.llm_calls,
        "tool_calls": report.tool_calls,
        "http_exchanges": result.exchanges,
        **asdict(result.execution.exit_status),
    }


def warn_of_gaps(result: RecordResult) -> None:
    if not result.execution.events:
        advice = f"the agent must take its base URL from {BASE_URL_VARIABLES}"
        terminal.warn(f"no request reached agentrr; {advice}")
    for name, count in result.unpinned.items():
        if count:
            terminal.warn(f"--{name} did not apply to {plural(count, 'call')}: the API has none")
    if tools := result.unwatched_tools:
        terminal.warn(
            f"no function was found for {', '.join(tools)}, so the results are known only from "
            "the messages; name it with --tool NAME=MODULE:FUNCTION"
        )
    if requests := result.unkept_requests:
        terminal.warn(f"passed on but not kept, so not replayable: {', '.join(requests[:5])}")


def print_recorded(result: RecordResult, reference: str) -> None:
    report = result.report
    terminal.say()
    counts = [plural(report.llm_calls, "model call"), plural(report.tool_calls, "tool call")]
    counts += [] if result.exchanges is None else [plural(result.exchanges, "HTTP exchange")]
    field("Recorded", f"{reference}: {', '.join(counts)}")
    print_traffic(replace(result.execution.traffic, allowed=Counter()))
    print_exit_status(result.execution.exit_status)
    field("Bundle", report.bundle)
    field("Root", report.root)
