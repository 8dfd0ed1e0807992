"""The summary that ends a recording."""

from agentrr.ingest.report import IngestReport
from agentrr.model.run import Json
from agentrr.replay.engine import AgentExecution
from agentrr_cli.render import terminal
from agentrr_cli.render.replayed import print_ending
from agentrr_cli.render.terminal import field, plural


def recorded_document(report: IngestReport, performance: AgentExecution) -> dict[str, Json]:
    return {
        "bundle": report.bundle,
        "root": report.root,
        "run": report.first_runs[0].id,
        "llm_calls": report.llm_calls,
        "tool_calls": report.tool_calls,
        "exit_code": performance.ending.exit_code,
        "stopped": performance.ending.stopped,
    }


def warn_of_holes(performance: AgentExecution, pins: dict[str, Json]) -> None:
    steps, guard = [event.step for event in performance.events], performance.guard
    calls = [step for step in steps if step.kind == "llm"]
    if not steps:
        terminal.warn(
            "no request reached agentrr; the agent must take its base URL from "
            "OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
        )
    for name in pins:
        if without := sum(name not in (step.params or {}) for step in calls):
            terminal.warn(f"--{name} did not apply to {plural(without, 'call')}: the API has none")
    asked = {call.name for step in calls for call in step.calls if call.name}
    if guard.tools.targets and (unseen := sorted(asked - guard.stood_in)):
        terminal.warn(
            f"no function was found for {', '.join(unseen)}, so the results are known only from "
            "the messages; name it with --tool NAME=MODULE:FUNCTION"
        )
    if others := sorted({s.name for s in steps if s.kind == "other" and s.wire is None}):
        terminal.warn(f"passed on but not kept, so not replayable: {', '.join(others[:5])}")


def print_recorded(report: IngestReport, performance: AgentExecution, reference: str) -> None:
    terminal.say()
    counts = plural(report.llm_calls, "model call"), plural(report.tool_calls, "tool call")
    field("Recorded", f"{reference}: {', '.join(counts)}")
    print_ending(performance.ending)
    field("Bundle", report.bundle)
    field("Root", report.root)
