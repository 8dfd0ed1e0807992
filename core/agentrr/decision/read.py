"""The part of a run that counts as its decision."""

import re
from collections.abc import Iterator

import msgspec

from agentrr.diff.messages import calls_in, message_text
from agentrr.diff.noise import looks_random, mask_by_key
from agentrr.model import gaps
from agentrr.model.paths import FieldPath, Keys, format_path, select
from agentrr.model.run import Json, Run, Span
from agentrr.text.jsontext import is_cut
from agentrr.text.structure import Prose, parse_payload, parse_string

_MOST_WORDS, _MOST_CHARACTERS = 4, 64
_PROSE_KEY = re.compile(
    r"(.*_)?(reasoning|explanation|rationale|justification|summary"
    r"|(reason|thought|note|comment)s?)",
    re.IGNORECASE,
)
_DECIDING_KEY = re.compile(
    r"(final_)?(decision|verdict|action|choice|recommendation|ruling|resolution)", re.IGNORECASE
)
_LABELLED = re.compile(
    r"(?:^|[.!] )[ *#>-]*"
    r"((?:final )?(?:decision|verdict|answer|result|status|action))\**:\**[ \t]+"
    r"([^\n]+?)\**(?:[.!;](?: |$)|[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)


class Decision(msgspec.Struct, frozen=True):
    """`fields` maps paths to values. It is empty if the run is recorded and has no such field."""

    fields: dict[str, Json]
    steps: tuple[Span, ...] = ()  # those that the decision was read from


def is_prose_key(key: str) -> bool:
    return _PROSE_KEY.fullmatch(key) is not None


def is_short(value: Json) -> bool:
    if not isinstance(value, str):
        return not isinstance(value, dict | list)
    if len(value) > _MOST_CHARACTERS or len(value.split()) > _MOST_WORDS:
        return False
    endings = ("!", "?") if len(value.split()) == 2 else (".", "!", "?")
    return len(value.split()) < 2 or not value.rstrip().endswith(endings)  # a sentence


def outcome_decision(outcome: str | None) -> dict[str, Json] | None:
    """An outcome's short fields by path. None if it is not recorded; empty if it is all prose."""
    if outcome is None or outcome == gaps.REDACTION_MARK or is_cut(outcome):
        return None
    value = _structured(outcome)
    fields = dict(_short_fields(value, ()))
    if any(_DECIDING_KEY.fullmatch(str(keys[-1])) for keys in fields if keys):
        # Beside a stated decision, a receipt's id is not a part of it.
        fields = {
            keys: leaf
            for keys, leaf in fields.items()
            if not looks_random(leaf) or _DECIDING_KEY.fullmatch(str(keys[-1]))
        }
    return {format_path(keys) or "outcome": leaf for keys, leaf in fields.items()}


def is_stated(outcome: str | None) -> bool:
    """False for prose whose fields were picked out of it, unless one is named as the decision."""
    value = parse_payload(outcome or "")
    if not isinstance(value, str) or _structured(outcome or "") == value.strip():
        return True
    names = (key.rpartition(".")[2] for key in outcome_decision(outcome) or ())
    return any(name == "answer" or _DECIDING_KEY.fullmatch(name) for name in names)


def _structured(outcome: str) -> Json:
    """An outcome as a value. Of prose: the last JSON in it, or its `Decision: ...` lines."""
    value = parse_payload(outcome)
    if isinstance(value, str):
        inner = parse_string(value)
        if isinstance(inner, Prose) and isinstance(inner.values[-1], dict):
            return inner.values[-1]
        if isinstance(inner, dict | list):
            return inner
        if labelled := _LABELLED.findall(value[-20_000:]):
            return {
                key.lower().removeprefix("final "): parse_payload(text) for key, text in labelled
            }
        return value.strip()
    return value


def _short_fields(value: Json, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    if isinstance(value, str) and isinstance(inner := parse_string(value), dict | list):
        value = inner
    if isinstance(value, dict):
        for key, item in value.items():
            if not is_prose_key(key) and not mask_by_key(("output", key), value, item):
                yield from _short_fields(item, (*keys, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _short_fields(item, (*keys, at))
    elif is_short(value) or (keys and _DECIDING_KEY.fullmatch(str(keys[-1]))):
        yield keys, value


def step_fields(step: Span) -> dict[str, Json]:
    """A step as paths see it."""
    fields: dict[str, Json] = {"error": step.error, "attributes": step.attributes}
    if step.input is not None:
        fields["input"] = parse_payload(step.input)
    if step.output is not None:
        fields["output"] = _structured(step.output)
    if step.reply is not None:
        fields["output"] = _structured(message_text(step.reply))
        calls = reversed(calls_in(step.reply))
        fields["calls"] = {str(call.name): parse_payload(call.content or "{}") for call in calls}
    if step.kind == "llm":
        fields |= {
            "model": step.model,
            "response_model": step.response_model,
            "params": step.params,
        }
    return fields


def decision_of(run: Run, path: FieldPath | None) -> Decision | None:
    """None if the place where the decision would be was not recorded."""
    if path is None:
        fields = outcome_decision(deciding_answer(run, None))
        return None if fields is None else Decision(fields)
    if path.label is not None:
        return _in_steps(run, path)
    if path.keys[0] == "attributes" and (found := _found({"attributes": run.attributes}, path)):
        return Decision(found)
    if path.keys[0] == "attributes" or outcome_decision(run.outcome) is None:
        return None
    value = _structured(deciding_answer(run, path) or "")
    found = _found(value, path) or _found({"outcome": value}, path)
    if gaps.REDACTION_MARK in found.values():
        return None
    return Decision(found)


def deciding_answer(run: Run, path: FieldPath | None) -> str | None:
    """The outcome. A session may end in a goodbye, so its last answer with a decision counts."""
    if not run.run_id.startswith("session:"):
        return run.outcome
    turns = (s for s in run.spans if s.kind == "outcome" or (s.step and s.reply and not s.calls))
    answers = [text for s in turns if (text := message_text(s.reply) if s.reply else s.output)]
    for text in [run.outcome or "", *reversed(answers)]:
        fields = _found(_structured(text), path) if path else outcome_decision(text) or {}
        if fields.keys() - {"outcome"}:
            return text
    return (
        "\n".join(answers)
        if len(answers) > 1 and not outcome_decision(run.outcome)
        else run.outcome
    )


def _found(value: Json, path: FieldPath, label: str | None = None) -> dict[str, Json]:
    return {format_path(keys, label): leaf for keys, leaf in select(value, path.keys)}


def _in_steps(run: Run, path: FieldPath) -> Decision | None:
    """A tool named with no number is all its calls that worked, since those are what it did."""
    label = path.label or ""
    is_all = label.startswith("tool:") and "#" not in label and label != "tool:*"
    named = FieldPath(path.text, f"{label}#*", path.keys) if is_all else path
    steps = [step for step in run.steps if named.names(step.step)]
    counted = [s for s in steps if not is_all or s.error is None or path.keys[:1] == ("error",)]
    fields: dict[str, Json] = {}
    for number, step in enumerate(counted, 1):
        name = f"{label}#{number}".removesuffix("#1") if is_all else step.step
        found = _found(step_fields(step), path, name)
        if (not found and step.gaps) or gaps.REDACTION_MARK in found.values():
            return None
        fields |= found
    if not steps and (gaps.NO_STEPS in run.gaps or gaps.NO_OUTPUT in run.gaps):
        return None
    return Decision(fields, tuple(steps))
