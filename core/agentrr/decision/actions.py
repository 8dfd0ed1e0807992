"""What a run did: the writes that succeeded, and which of their arguments count."""

from collections.abc import Iterator
from dataclasses import dataclass

from agentrr.decision.failures import failed, paused
from agentrr.decision.outcome import is_explanation, is_short
from agentrr.decision.writes import ToolEffects, is_handoff
from agentrr.diff import vocabulary
from agentrr.diff.noise import is_id
from agentrr.model import Json, Run, Span, gaps
from agentrr.text.structure import parse_payload
from agentrr.text.words import name_words

_LOST = {gaps.NO_INPUT, gaps.CUT_INPUT}


@dataclass(frozen=True, eq=False)
class Actions:
    writes: dict[Span, Json]  # each with its arguments, less those that only explain or tell
    # What may have changed the world in ways that `writes` does not show: the text of an e-mail,
    # and the calls of tools that may or may not write.
    doubtful: list[tuple[str, Json]]
    new_ids: dict[str, str]  # the ids that its writes returned, each with where it came from


def actions_of(run: Run, effects: ToolEffects) -> Actions | None:
    """None if the recording may lack a write, or lacks the arguments of one."""
    calls = [step for step in run.steps if step.kind == "tool" and not failed(step)]
    calls = [step for step in calls if not paused(step)]  # they have not run yet
    # Without the replies, a run that shows no tool call may still have made some.
    has_calls = any(step.kind == "tool" for step in run.steps)
    if gaps.NO_STEPS in run.gaps or (gaps.NO_OUTPUT in run.gaps and not has_calls):
        return None
    actions = Actions({}, [], {})
    for call in calls:
        arguments = call.input_digest if call.input is None else parse_payload(call.input or "{}")
        if effects.is_write(call):
            if call.input_digest is None and not _LOST.isdisjoint(call.gaps):
                return None
            actions.writes[call] = _ids_sorted(
                _without_prose(arguments, call.title, actions.doubtful)
            )
            actions.new_ids.update(_new_ids(call))
        elif not effects.reads(call.title) and not is_handoff(call):
            actions.doubtful.append((call.title, arguments))
    return actions


def _without_prose(value: Json, tool: str, doubtful: list[tuple[str, Json]]) -> Json:
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        is_prose = isinstance(item, str) and not is_short(item)
        if is_prose and vocabulary.MESSAGE_KEY.fullmatch(key):
            doubtful.append((tool, {key: item}))
        elif item is not None and not (is_prose and is_explanation(key)):
            kept[key] = _without_prose(item, tool, doubtful)
    return kept


def _ids_sorted(arguments: Json) -> Json:
    """A list of ids is a set. Lists of one length go together, as old items and new ones do."""
    if not isinstance(arguments, dict):
        return arguments
    lists = {k: v for k, v in arguments.items() if isinstance(v, list) and len(v) > 1}
    ids = next((v for key, v in sorted(lists.items()) if name_words(key)[-1] == "ids"), [])
    rows = [key for key in sorted(lists) if len(lists[key]) == len(ids)]
    order = sorted(
        range(len(ids)), key=lambda at: [str(v[at]) for v in (ids, *map(lists.get, rows)) if v]
    )
    return arguments | {key: [lists[key][at] for at in order] for key in rows}


def _new_ids(write: Span) -> Iterator[tuple[str, str]]:
    result = parse_payload(write.output or "")
    for key, value in result.items() if isinstance(result, dict) else ():
        if name_words(key)[-1] == "id" and is_id(value) and value not in (write.input or ""):
            yield value, f"\u27e8{key} from {write.title}\u27e9"
