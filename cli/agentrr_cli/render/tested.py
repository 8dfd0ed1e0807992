"""The output of `agentrr test`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from agentrr.experiments.cases.judging import CaseJudgement
from agentrr.experiments.cases.running import CaseResult
from agentrr.model import Json
from agentrr.replay.network.traffic import Traffic
from agentrr_cli.render import terminal
from agentrr_cli.render.attempted import attempted_document, would_have_called
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.figures import interval
from agentrr_cli.render.replayed import miss_document
from agentrr_cli.render.terminal import Styled, field, plural
from agentrr_cli.render.traffic import (
    live_model_calls,
    print_attempts,
    print_traffic,
    traffic_document,
)
from agentrr_cli.render.wording import abridged_list

_COLUMN, _CHANGES_SHOWN = 12, 4


def print_result(result: CaseResult) -> None:
    if result.status == "failed":
        word = Styled("REGRESSION" if result.is_regression else "STILL OPEN", "red")
    else:
        word = Styled("passed", "green") if result.status == "passed" else Styled("ERROR", "yellow")
    note = result.case.note if result.case else ""
    lead = Styled(terminal.pad(word.text, _COLUMN), word.style)
    terminal.wrap(Styled(result.name, "bold"), Styled(note and f"  {note}", "dim"), lead=lead)
    if (rate := result.passed) is not None:
        _line(f"{rate.count} of {plural(rate.total, 'trial')} passed ({interval(rate)})")
    _print_judgement(result.judgement)
    if result.status == "passed" and result.case and result.case.status == "open":
        _line('It is marked open; set status = "fixed" in its case.toml.')
    print_attempts("  blocked", result.traffic.blocked, _COLUMN)
    terminal.flush()


def _line(text: str) -> None:
    terminal.wrap(text, lead=" " * _COLUMN)


def _print_judgement(judgement: CaseJudgement) -> None:
    for message in judgement.messages[:5]:
        _line(message)
    if judgement.attempted:
        field("  stopped", f"it {would_have_called(judgement.attempted)}")
    if (miss := judgement.miss) is not None:
        if not any(miss.message in message for message in judgement.messages):
            lead = "after the case was decided: " if judgement.status != "error" else ""
            field("  miss", lead + miss.message)
        print_changes(miss.changes, _COLUMN + 2, _CHANGES_SHOWN)
    if judgement.ran:
        field("  ran", abridged_list(sorted(judgement.ran)))
    reasons = {"answered by agentrr": judgement.stood_in, "not reached": judgement.not_reached}
    if not_run := [f"{abridged_list(sorted(n))} ({why})" for why, n in reasons.items() if n]:
        field("  not run", "; ".join(not_run))
    for note in judgement.notes:
        field("  note", Styled(note, "yellow"))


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
            "messages": result.judgement.messages,
            "notes": result.judgement.notes,
            "miss": result.judgement.miss and miss_document(result.judgement.miss),
            "attempted": attempted_document(result.judgement.attempted),
            "ran": sorted(result.judgement.ran),
            "not_run": sorted(result.judgement.stood_in | result.judgement.not_reached),
            "pass_rate": result.passed,
            **traffic_document(result.traffic),
        }
        for result in results
    ]
    traffic = _all_traffic(results)
    live += traffic.allowed.total()
    return {"ok": ok, "cases": cases, "live": live, **traffic_document(traffic)}
