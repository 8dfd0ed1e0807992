"""What an agent's network was, and what it tried there, for every command that runs one."""

from collections import Counter

from agentrr.model import Json
from agentrr.replay.network.traffic import Attempt, Traffic
from agentrr_cli.render.terminal import Styled, field, plural
from agentrr_cli.render.wording import abridged_list

_SHOWN = 6
_NOTES = {
    "udp": " (UDP)",
    "grpc": " (gRPC)",
    "certificate": " (TLS failed: the client may have its own list of authorities)",
}


def traffic_document(traffic: Traffic) -> dict[str, Json]:
    return {
        "isolation": traffic.isolation or "none",
        "blocked": _attempt_documents(traffic.blocked),
        "allowed": _attempt_documents(traffic.allowed),
        "stubbed_requests": _attempt_documents(traffic.stubbed),
        "unisolated": sorted(traffic.unisolated),
    }


def _attempt_documents(attempts: Counter[Attempt]) -> list[Json]:
    return [
        {
            "host": attempt.destination.host,
            "port": attempt.destination.port,
            "protocol": attempt.protocol,
            "method": attempt.method,
            "path": attempt.path,
            "count": count,
        }
        for attempt, count in attempts.items()
    ]


def live_caveat(traffic: Traffic) -> str:
    """What follows a count of live calls, so that it claims no more than was watched."""
    if traffic.isolation == "none":
        return " that agentrr saw; the network was open"
    return " that agentrr saw" if traffic.isolation == "python" or traffic.unisolated else ""


def live_model_calls(calls: int, traffic: Traffic, noun: str = "model call") -> str:
    allowed = traffic.allowed.total()
    others = f" and {plural(allowed, 'allowed request')}" if allowed else ""
    return plural(calls, noun) + others + live_caveat(traffic)


def print_traffic(traffic: Traffic, column: int = 12) -> None:
    print_attempts("Allowed", traffic.allowed, column)
    print_attempts("HTTP stubs", traffic.stubbed, column)
    print_attempts("Blocked", traffic.blocked, column)
    if traffic.isolation == "namespace":
        field("Isolation", "network namespace", column=column)
    elif traffic.why_weaker is not None:
        text = "Python's sockets only, not native code or other programs"
        text = text if traffic.isolation == "python" else "none: the Python hook did not load"
        why = f". There is no namespace here ({traffic.why_weaker})"
        field("Isolation", Styled(text, "yellow"), why, column=column)
    if traffic.unisolated:
        used = abridged_list(sorted(traffic.unisolated), _SHOWN)
        field("Unwatched", Styled(used, "yellow"), column=column)


def print_attempts(label: str, attempts: Counter[Attempt], column: int) -> None:
    for at, (attempt, count) in enumerate(list(attempts.items())[:_SHOWN]):
        times = f", {count:,} times" if count > 1 else ""
        text = Styled(f"{attempt}{_NOTES.get(attempt.protocol, '')}{times}", "yellow")
        field("" if at else label, text, column=column)
    if len(attempts) > _SHOWN:
        field("", f"and {len(attempts) - _SHOWN:,} more; --json lists all", column=column)
