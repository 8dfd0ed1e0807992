"""Read a run's decision: the fields that `--decision` names, or else its answer and actions."""

import re
from dataclasses import dataclass, replace

from agentrr.decision.actions import Actions, actions_of
from agentrr.decision.failures import failed, failure_of
from agentrr.decision.outcome import BARE, answer_fields, answer_value, is_stated
from agentrr.decision.writes import ToolEffects
from agentrr.diff.vocabulary import ANSWER_KEYS
from agentrr.model import Json, Run, Span, gaps, message_text
from agentrr.model.paths import FieldPath, Keys, format_path, select
from agentrr.text.structure import parse_payload

JOINED_SPAN_ID = r"^\d+/"  # joining a session puts the turn's number before each


@dataclass(frozen=True, eq=False)
class Decision:
    """A decision as recorded, with its noise. `normal_form.py` says whether two are alike."""

    fields: dict[str, Json]  # by path; empty if the run is recorded and has no such field
    steps: tuple[Span, ...] = ()  # those that the fields were read from
    prose: str | None = None  # the answer, where that may decide more than the fields show
    is_answered: bool = True  # False if only the run's actions were recorded
    actions: Actions | None = None  # None if a path was chosen, or they were not recorded

    @property
    def is_stated(self) -> bool:
        """Whether the answer has decision fields, and is not prose or a bare word."""
        return self.prose is None and bool(self.fields.keys() - {BARE})


def is_attribute(path: FieldPath | None) -> bool:
    return path is not None and path.label is None and path.keys[0] == "attributes"


def is_in_outcome(path: FieldPath | None) -> bool:
    return path is None or (path.label is None and not is_attribute(path))


def decision_of(
    run: Run, path: FieldPath | None, effects: ToolEffects | None = None
) -> Decision | None:
    """None if the place where the decision would be was not recorded.

    With `effects` and no path, it includes what the run did.
    """
    if path is not None and path.label is not None:
        return _in_steps(run, path)
    if path is not None and is_attribute(path):
        found = _select({"attributes": run.attributes}, path)
        return Decision(found) if found else None
    decision = _in_answers(run, path)
    if path is None and effects is not None and (actions := actions_of(run, effects)):
        return replace(decision or Decision({}, is_answered=False), actions=actions)
    return decision


def step_fields(step: Span) -> dict[str, Json]:
    """A step as paths see it."""
    fields: dict[str, Json] = {"error": failure_of(step), "attributes": step.attributes}
    if step.input is not None:
        fields["input"] = parse_payload(step.input)
    if step.output is not None:
        fields["output"] = answer_value(step.output)
    if step.reply is not None:
        fields["output"] = answer_value(message_text(step.reply))
        calls = reversed(step.calls)
        fields["calls"] = {str(call.name): parse_payload(call.content or "{}") for call in calls}
    if step.kind == "llm":
        fields |= {name: getattr(step, name) for name in ("model", "response_model", "params")}
    return fields


def _in_answers(run: Run, path: FieldPath | None) -> Decision | None:
    """A session may end in a goodbye, so its last answer that states a decision counts."""
    last = _in_answer(run.outcome, path)
    answers = turn_answers(run)
    if (last and last.fields.keys() - {BARE}) or len(answers) < 2:
        return last
    for answer in reversed(answers):
        earlier = _in_answer(answer, path)
        if earlier and earlier.is_stated:
            return earlier
    return last if path else Decision(last.fields if last else {}, prose="\n".join(answers))


def _in_answer(answer: str | None, path: FieldPath | None) -> Decision | None:
    if answer is None or (fields := answer_fields(answer)) is None:
        return None
    if path is None:
        return Decision(_by_path(fields), prose=None if fields and is_stated(answer) else answer)
    value = answer_value(answer)
    found = _select(value, path) or _select(dict.fromkeys(ANSWER_KEYS, value), path)
    return None if gaps.REDACTION_MARK in found.values() else Decision(found)


def _in_steps(run: Run, path: FieldPath) -> Decision | None:
    """A tool named with no number is all its calls that worked, since those are what it did."""
    label = path.label or ""
    is_all = label.startswith("tool:") and "#" not in label and label != "tool:*"
    named = FieldPath(path.text, f"{label}#*", path.keys) if is_all else path
    steps = [step for step in run.steps if named.names(step.step)]
    counted = [s for s in steps if not is_all or not failed(s) or path.keys[:1] == ("error",)]
    fields: dict[str, Json] = {}
    for number, step in enumerate(counted, 1):
        name = f"{label}#{number}".removesuffix("#1") if is_all else step.step
        found = _select(step_fields(step), path, name)
        if (not found and step.gaps) or gaps.REDACTION_MARK in found.values():
            return None
        fields |= found
    if not steps and (gaps.NO_STEPS in run.gaps or gaps.NO_OUTPUT in run.gaps):
        return None
    return Decision(fields, tuple(steps))


def _select(value: Json, path: FieldPath, label: str | None = None) -> dict[str, Json]:
    return _by_path(dict(select(value, path.keys)), label)


def _by_path(fields: dict[Keys, Json], label: str | None = None) -> dict[str, Json]:
    return {format_path(keys, label) or BARE: leaf for keys, leaf in fields.items()}


def turn_answers(run: Run) -> list[str]:
    """The answer of each turn, if the run is a session or was joined from several at ingest."""
    is_session = run.trace_id == run.session_id or run.run_id.startswith("session:")
    answers = []
    for span in run.spans:
        is_turn = is_session or re.match(JOINED_SPAN_ID, span.span_id or "")
        if span.kind == "outcome" and span.output:
            answers.append(span.output)
        elif is_turn and span.step and span.reply and not span.calls:
            answers.append(message_text(span.reply))
    return list(filter(None, answers))
