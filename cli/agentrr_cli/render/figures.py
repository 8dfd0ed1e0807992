"""Shares, times and p-values as triage and drift print them."""

from collections.abc import Sequence

from agentrr.analysis.drift.agreement import DecisionCount
from agentrr.model.times import format_time
from agentrr.stats import Rate, Significance
from agentrr_cli.render import terminal

_LONGEST_DECISION = 40


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def interval(rate: Rate) -> str:
    return f"95% interval {percent(rate.low)} to {percent(rate.high)}"


def p_value(test: Significance) -> str:
    value = "< 0.0001" if test.p_value < 0.0001 else f"= {test.p_value:.2g}"
    return f"p {value}, {'exact test' if test.method == 'exact' else test.method}"


def moment(nanoseconds: int) -> str:
    return format_time(nanoseconds)[:19].replace("T", " ")


def period(first: int | None, last: int | None) -> str | None:
    if first is None or last is None:
        return None
    start, end = moment(first), moment(last)
    if start == end:
        return f"{start} UTC"
    return f"{start} to {end.removeprefix(start[:11])} UTC"


def decisions_text(decisions: Sequence[DecisionCount], runs: int, most: int = 3) -> str:
    shown = decisions[:most]
    parts = [
        f"{terminal.abridge(count.decision or '(unknown)', _LONGEST_DECISION)} ({count.runs:,})"
        for count in shown
    ]
    rest = runs - sum(count.runs for count in shown)
    return ", ".join([*parts, f"{rest:,} other"] if rest else parts)
