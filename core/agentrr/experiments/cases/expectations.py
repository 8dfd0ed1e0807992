"""What a case expects of the agent, and whether a run, or the start of one, shows it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel, JsonValue

from agentrr.decision.failures import failed
from agentrr.decision.outcome import outcome_decision
from agentrr.decision.read import decision_of, is_attribute
from agentrr.diff.fields import Differ
from agentrr.diff.ignores import Place
from agentrr.diff.noise import Noise
from agentrr.errors import AgentrrError
from agentrr.model import Json, Run, Span, gaps
from agentrr.model.paths import FieldPath, parse_path, select, split_assignment
from agentrr.replay.network.exchanges import attempts_of, is_exchange
from agentrr.replay.network.policy import Allowance, parse_rule
from agentrr.replay.network.traffic import Attempt
from agentrr.replay.server.answers import LIVE
from agentrr.replay.stubs import is_http_rule
from agentrr.text.jsontext import dumps, is_json, loads, parsed, text_of

_REQUEST_FIELDS = ("input", "model", "params")  # known once a step has begun
_REQUEST_PART = re.compile(r"(\S+ +\S+?/\S*?)\.((?:body|query)(?:[.\[].*)?)")


class Expectations(BaseModel, extra="forbid"):
    calls: list[str] = []  # each a tool, or 'METHOD HOST/PATH'
    never_calls: list[str] = []
    equal: dict[str, JsonValue] = {}  # by path
    contains: dict[str, str] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.never_calls or self.equal or self.contains)

    @property
    def reads_requests(self) -> bool:
        return any(map(_in_request, (*self.equal, *self.contains)))

    @property
    def paths(self) -> list[FieldPath]:
        """Those into the outcome or a step."""
        texts = (*self.equal, *self.contains)
        return [parse_path(text) for text in texts if not _in_request(text)]


def _in_request(text: str) -> tuple[Allowance, FieldPath] | None:
    """For 'METHOD HOST/PATH.body.FIELD', which requests it means, and which part of them."""
    found = _REQUEST_PART.fullmatch(text)
    if found is None or not is_http_rule(found[1]):
        return None
    return parse_rule(found[1], "--expect"), parse_path(found[2])


def parse_expectations(
    equal: list[str], contains: list[str], calls: list[str], never: list[str]
) -> Expectations:
    values, texts = (dict(map(split_assignment, assignments)) for assignments in (equal, contains))
    fields = {path: loads(text) if is_json(text) else text for path, text in values.items()}
    expect = Expectations(calls=calls, never_calls=never, equal=fields, contains=texts)
    if any(map(is_attribute, expect.paths)):
        raise AgentrrError("a re-run has no attributes; expect a field of the outcome or of a step")
    if expect.is_empty:
        raise AgentrrError("say what should happen, such as --expect decision=approve")
    for text in filter(is_http_rule, (*calls, *never)):
        parse_rule(text, "--must-call" if text in calls else "--must-not-call")
    return expect


def tools_among(targets: Iterable[str]) -> list[str]:
    return [text for text in targets if not is_http_rule(text)]


@dataclass(frozen=True)
class ObservedRun:
    """What the agent did while everything that it asked for could be answered."""

    run: Run
    is_whole: bool  # False if it was stopped, so that it might yet have done anything
    requests: Sequence[Attempt]
    tools_ever: set[str]  # with those that it called after it was stopped
    requests_ever: Sequence[Attempt]


class Check(NamedTuple):
    state: Literal["held", "broken", "open"]
    text: str  # what is wrong if it is broken, and else what is expected


def check(expect: Expectations, seen: ObservedRun) -> Iterator[Check]:
    for target in expect.never_calls:
        if _is_called(target, seen.tools_ever, seen.requests_ever):
            yield Check("broken", f"it called {target}")
        else:
            yield Check("held" if seen.is_whole else "open", f"no call of {target}")
    tools = {step.title for step in seen.run.steps if step.kind == "tool"}
    for target in expect.calls:
        if _is_called(target, tools, seen.requests):
            yield Check("held", f"a call of {target}")
        elif seen.is_whole:
            yield Check("broken", f"it never called {target}")
        else:
            yield Check("open", f"a call of {target}")
    for text, wanted in expect.equal.items():
        yield _check_equal(text, wanted, seen)
    for text, part in expect.contains.items():
        yield _check_contains(text, part, seen)


def _is_called(target: str, tools: set[str], requests: Sequence[Attempt]) -> bool:
    if not is_http_rule(target):
        return target in tools
    return _covers(parse_rule(target, "expect"), requests)


def _covers(rule: Allowance, requests: Sequence[Attempt]) -> bool:
    return any(rule.covers(sent.destination, sent.method, sent.path) for sent in requests)


def _check_equal(path: str, wanted: Json, seen: ObservedRun) -> Check:
    values, differ = _values(seen, path), Differ(Noise(), Noise())
    if values is None:
        return Check("open", path)
    if _in_request(path):  # a query or a form has only text
        values = [wanted if value == dumps(wanted) else value for value in values]
    if values and not any(differ.values(wanted, value, Place()) for value in values):
        return Check("held", path)
    return Check("broken", f"{path} is {_shown(values)}, not {dumps(wanted)}")


def _check_contains(path: str, part: str, seen: ObservedRun) -> Check:
    values = _values(seen, path)
    if any(part in text_of(value) for value in values or ()):
        return Check("held", path)
    may_come_later = not seen.is_whole and not re.match(r"[^.]*#\d", path)
    if values is None or may_come_later:
        return Check("open", path)
    return Check("broken", f"{path} is {_shown(values)}, without {dumps(part)}")


def _values(seen: ObservedRun, text: str) -> list[Json] | None:
    """None if the agent was stopped before it came there."""
    if request := _in_request(text):
        return _request_values(seen, *request)
    path = parse_path(text)
    if not seen.is_whole and path.label is None:
        return None
    found = decision_of(seen.run, path)
    if found and found.fields:
        return list(found.fields.values())
    if not seen.is_whole:
        reached = (step for step in seen.run.steps if path.names(step.step))
        return [] if any(_is_settled(step, path) for step in reached) else None
    decision = outcome_decision(seen.run.outcome) or {}  # a bare word is the decision too
    return [decision["outcome"]] if path.text == "decision" and "outcome" in decision else []


def _request_values(seen: ObservedRun, rule: Allowance, path: FieldPath) -> list[Json] | None:
    sent = [s for s in seen.run.spans if is_exchange(s) and _covers(rule, attempts_of(s))]
    values = [value for span in sent for _, value in select(parsed(span.input), path.keys)]
    return values if sent or seen.is_whole else None


def _is_settled(step: Span, path: FieldPath) -> bool:
    """A failure that was only served from the recording may be followed by a retry."""
    if failed(step):
        return step.kind == "tool" and step.provenance == LIVE
    is_request = bool(path.keys) and path.keys[0] in _REQUEST_FIELDS
    return is_request or gaps.NO_OUTPUT not in step.gaps


def _shown(values: list[Json]) -> str:
    return ", ".join(map(dumps, values))[:200] or "absent"
