"""The output of `record`."""

from dataclasses import asdict

from agentrr.model.run import Json
from agentrr.replay.record import RecordResult
from agentrr_cli.render import terminal
from agentrr_cli.render.replayed import print_exit_status
from agentrr_cli.render.terminal import field, plural
from agentrr_formats.protocols.registry import BASE_URL_VARIABLES


def recorded_document(result: RecordResult) -> dict[str, Json]:
    report = result.report
    return {
        "bundle": report.bundle,
        "root": report.root,
        "run": report.first_runs[0].id,
        "llm_calls": report.llm_calls,
        "tool_calls": report.tool_calls,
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
    counts = plural(report.llm_calls, "model call"), plural(report.tool_calls, "tool call")
    field("Recorded", f"{reference}: {', '.join(counts)}")
    print_exit_status(result.execution.exit_status)
    field("Bundle", report.bundle)
    field("Root", report.root)
