"""Hold a run to a case's expectations."""

from collections.abc import Iterator

from agentrr.decision.read import decision_of, outcome_decision
from agentrr.diff.fields import Differ
from agentrr.diff.ignores import Place
from agentrr.diff.noise import Noise
from agentrr.experiments.cases.case import Expectations
from agentrr.model.paths import parse_path
from agentrr.model.run import Json, Run
from agentrr.text.jsontext import dumps, text_of

_SHOWN = 200


def forbidden_calls(run: Run, expect: Expectations) -> Iterator[str]:
    """These fail a run even if it never reached its end."""
    called = {step.title for step in run.steps if step.kind == "tool"}
    yield from (f"it called {tool}" for tool in expect.never_calls if tool in called)


def unmet(run: Run, expect: Expectations) -> Iterator[str]:
    yield from forbidden_calls(run, expect)
    called = {step.title for step in run.steps if step.kind == "tool"}
    yield from (f"it never called {tool}" for tool in expect.calls if tool not in called)
    differ = Differ(Noise(), Noise())
    for path, wanted in expect.equal.items():
        values = _values(run, path)
        if not values or any(differ.values(wanted, value, Place()) for value in values):
            yield f"{path} is {_shown(values)}, not {dumps(wanted)}"
    for path, text in expect.contains.items():
        values = _values(run, path)
        if not any(text in text_of(value) for value in values):
            yield f"{path} is {_shown(values)}, without {dumps(text)}"


def _values(run: Run, path: str) -> list[Json]:
    found = decision_of(run, parse_path(path))
    if path == "decision" and not (found and found.fields):  # a bare word is the decision too
        return [
            value
            for key, value in (outcome_decision(run.outcome) or {}).items()
            if key == "outcome"
        ]
    return list(found.fields.values()) if found else []


def _shown(values: list[Json]) -> str:
    return ", ".join(map(dumps, values))[:_SHOWN] or "absent"
