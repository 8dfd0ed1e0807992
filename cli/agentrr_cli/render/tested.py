"""The output of `agentrr test`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentrr.experiments.cases.running import CaseResult
from agentrr.model import Json
from agentrr.replay.network.traffic import Traffic
from agentrr_cli.render import terminal
from agentrr_cli.render.figures import interval
from agentrr_cli.render.terminal import Styled, plural
from agentrr_cli.render.traffic import (
    live_model_calls,
    print_attempts,
    print_traffic,
    traffic_document,
)

_COLUMN = 12


def print_result(result: CaseResult) -> None:
    if result.status == "failed":
        word = Styled("REGRESSION" if result.is_regression else "STILL OPEN", "red")
    else:
        word = Styled("passed", "green") if result.status == "passed" else Styled("ERROR", "yellow")
    note = result.case.note if result.case else ""
    lead = Styled(terminal.pad(word.text, _COLUMN), word.style)
    terminal.wrap(Styled(result.name, "bold"), Styled(note and f"  {note}", "dim"), lead=lead)
    lines = result.messages[:5]
    if (rate := result.passed) is not None:
        lines = [f"{rate.count} of {plural(rate.total, 'trial')} passed ({interval(rate)})", *lines]
    if result.status == "passed" and result.case and result.case.status == "open":
        lines.append('It is marked open; set status = "fixed" in its case.toml.')
    for line in lines:
        terminal.wrap(line, lead=" " * _COLUMN)
    print_attempts("  blocked", result.traffic.blocked, _COLUMN)
    terminal.flush()


def print_totals(results: Sequence[CaseResult], live: int) -> None:
    counts = Counter(result.status for result in results)
    totals = [f"{counts['passed']} passed", f"{counts['failed']} failed"]
    if counts["error"]:
        totals.append(f"{counts['error']} not decided")
    terminal.say()
    traffic = _all_traffic(results)
    terminal.say(f"{', '.join(totals)}; {live_model_calls(live, traffic, 'live model call')}")
    print_traffic(replace(traffic, blocked=Counter()))  # those are listed by case


def _all_traffic(results: Sequence[CaseResult]) -> Traffic:
    traffic = Traffic()
    for result in results:
        traffic.add(result.traffic)
    return traffic


def tested_document(results: Sequence[CaseResult], ok: bool, live: int) -> dict[str, Json]:
    cases = [
        {
            "name": result.name,
            "status": result.status,
            "incident": result.case.status if result.case else None,
            "regression": result.is_regression,
            "messages": result.messages,
            "pass_rate": result.passed,
            **traffic_document(result.traffic),
        }
        for result in results
    ]
    traffic = _all_traffic(results)
    live += traffic.allowed.total()
    return {"ok": ok, "cases": cases, "live": live, **traffic_document(traffic)}
