"""What a fork does differently from its parent, as parsed from `--set`, `--take` and `--from`."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec.structs import replace

from agentrr.decision.read import step_fields
from agentrr.errors import AgentrrError
from agentrr.model import Json, Part, Run, Span, paths
from agentrr.replay.matching.recorded_calls import why_unservable
from agentrr.replay.server.answers import RecordedAnswer
from agentrr.text.jsontext import dumps, is_json, loads, payload, text_of
from agentrr.text.structure import parse_payload

EDITED, BORROWED = "edited", "borrowed"  # values of `Span.provenance`, beside recorded and live


@dataclass(frozen=True, eq=False)
class ParameterEdit:
    """The model or one parameter, in the request of `step` or else in every request."""

    name: str
    value: Json  # None leaves it out
    step: Span | None = None


@dataclass(frozen=True, eq=False)
class TextEdit:
    """Text to replace wherever a request holds it."""

    old: str
    new: str


RequestEdit: TypeAlias = ParameterEdit | TextEdit


@dataclass
class ForkPlan:
    answers: dict[Span, RecordedAnswer] = field(default_factory=dict)  # replace the steps' own
    edits: list[RequestEdit] = field(default_factory=list)
    # Another run's steps that the parent lacks: tool calls, and model calls by their label.
    new_steps: list[Span] = field(default_factory=list)
    live_from: Span | None = None  # no model call from here on is answered from a recording
    keeps_prefix: bool = True  # until the first change, a request must be in the parent

    @property
    def is_empty(self) -> bool:
        return not (self.answers or self.edits or self.new_steps or self.live_from)

    @property
    def new_tools(self) -> frozenset[str]:
        """The tools that the new steps are, or ask for."""
        asked = (call.name for step in self.new_steps for call in step.calls if not call.final)
        own = (step.title for step in self.new_steps if step.kind != "llm")
        return frozenset(filter(None, (*asked, *own)))


def with_answer(step: Span, **fields: Json) -> Span:
    """A copy of a step with another answer, and without the other fields that held the old one."""
    blank = replace(step, wire=None, events=[], attributes={}, gaps=(), logprobs=None)
    return replace(blank, **{"error": None, "error_type": None} | fields)


_FORMS = (
    "LABEL.output[.PATH], LABEL.error, llm#N.calls.TOOL.ARGUMENT, [llm#N.]model "
    "or [llm#N.]params.NAME"
)


def parse_plan(
    run: Run,
    assignments: Sequence[str],
    takes: Sequence[str],
    live_from: str | None,
    find: Callable[[str], Run],
) -> ForkPlan:
    plan = ForkPlan(live_from=None if live_from is None else paths.find_step(run, live_from))
    for text in takes:
        label, _, reference = text.partition("=")
        if not reference:
            raise AgentrrError(f"--take {text}: write it as LABEL=RUN")
        other = find(reference)
        taken, step = _servable_step(other, label), None
        with suppress(AgentrrError):
            step = paths.find_step(run, label)
        if problem := why_unservable(taken):
            raise AgentrrError(f"--take {text}: {taken.label} of {other.title}: {problem}")
        if step is not None:
            plan.answers[step] = RecordedAnswer(taken, BORROWED)
        else:
            plan.new_steps.append(taken)
    for text in assignments:
        try:
            _assign(plan, run, text)
        except ValueError as error:
            raise AgentrrError(f"--set {text}: {error}") from None
    plan.keeps_prefix = not plan.is_empty
    return plan


def _servable_step(run: Run, label: str) -> Span:
    step = paths.find_step(run, label)
    if step.kind not in ("llm", "tool", "retrieval"):
        raise AgentrrError(f"{step.label} is the agent's own doing, and cannot be served to it")
    return step


def _assign(plan: ForkPlan, run: Run, text: str) -> None:
    place, literal = paths.split_assignment(text)
    path, value = paths.parse_path(place), loads(literal) if is_json(literal) else literal
    step = None if path.label is None else _servable_step(run, path.label)
    field, *keys = path.keys or [None]
    if step is None or step.kind == "llm":
        if field == "model" and not keys:
            plan.edits.append(ParameterEdit("model", literal, step))
            return
        if field == "params" and len(keys) == 1:
            plan.edits.append(ParameterEdit(str(keys[0]), value, step))
            return
    if step is None:
        raise ValueError(f"what can be set is {_FORMS}")
    current = plan.answers[step].step if step in plan.answers else step
    pattern = path.keys[1:]
    if field == "error" and not keys:
        edited = with_answer(current, error=text_of(value), output=None, reply=None)
    elif field == "output" and step.kind != "llm":
        if pattern and current.error is not None:
            advice = "set its whole output, or a field of a later call"
            raise ValueError(f"{step.label} failed; {advice}")
        edited = with_answer(current, output=with_field(current.output, pattern, value))
    elif field in ("output", "calls") and step.kind == "llm":
        edited = with_answer(current, reply=_reply_with(current, field == "calls", pattern, value))
    else:
        raise ValueError(f"what can be set is {_FORMS}")
    plan.answers[step] = RecordedAnswer(edited, EDITED)


def _reply_with(step: Span, in_call: bool, pattern: paths.Pattern, value: Json) -> tuple[Part, ...]:
    parts = list(step.reply or ())
    if in_call:
        places = [at for at, part in enumerate(parts) if (part.name,) == pattern[:1]]
        if len(places) != 1:
            called = ", ".join(step_fields(step).get("calls", ())) or "no tool"
            raise ValueError(f"that is not exactly one call of {step.label}, which calls {called}")
        pattern = pattern[1:]
    else:
        places = [at for at, part in enumerate(parts) if part.final]
        if not places and not pattern:  # an answer in words, in place of whatever it did
            return (Part("text", text_of(value)),)
        places = places or [at for at, part in enumerate(parts) if part.type == "text"]
        if not places:
            raise ValueError(f"{step.label} has no text")
    part = parts[places[-1]]
    parts[places[-1]] = replace(part, content=with_field(part.content, pattern, value))
    return tuple(parts)


def with_field(text: str | None, pattern: paths.Pattern, value: Json) -> str:
    """A payload with one field changed. The field must exist, so that a typo is an error."""
    if not pattern:
        return payload(value)
    if text is not None and is_json(text):
        whole = loads(text)
        places = [keys for keys, _ in paths.select(whole, pattern)]
        for *above, last in places:
            holder = whole
            for key in above:
                holder = holder[key]
            holder[last] = value
        if places:
            return dumps(whole)
    # In a repr or in prose, the one place where the key stands before a plain value.
    key = re.escape(str(pattern[-1]))
    literal = rf"""((?<!\w)(['"]?){key}\2\s*[:=]\s*)("[^"]*"|'[^']*'|[\w+-]+(?:\.\d+)?)"""
    found = list(re.finditer(literal, text or ""))
    if text is None or is_json(text) or len(found) != 1:
        recorded = parse_payload(text or "")
        has = f"; it has {', '.join(list(recorded)[:20])}" if isinstance(recorded, dict) else ""
        raise ValueError(
            f"the recorded value has no single field {paths.format_path(pattern)}{has}"
        )
    [place] = found
    new = repr(value) if "'" in (place[2], place[3][0]) else dumps(value)
    new = value if isinstance(value, str) and not place[2] and place[3][0] not in "'\"" else new
    return text[: place.end(1)] + new + text[place.end() :]
