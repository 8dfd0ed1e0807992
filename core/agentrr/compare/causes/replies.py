"""Weigh a changed reply: other wording, another look-up, or another deed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentrr.compare.differences import Cause, Weight
from agentrr.decision import writes
from agentrr.decision.read import is_prose_key, is_short, outcome_decision
from agentrr.diff.fields import Change
from agentrr.diff.messages import message_text
from agentrr.diff.wording import NEGATION, changed_words, is_reshuffled
from agentrr.model.paths import Keys
from agentrr.model.run import Span

_ACTION_LINE = re.compile(r"^[ \t]*Action(?: Input)?:.*", re.MULTILINE)


@dataclass(frozen=True)
class Weighed:
    cause: Cause
    weight: Weight
    needs: Weight  # what an earlier difference must weigh to explain this one
    note: str
    is_action: bool = False
    is_write: bool = False


def weigh_reply(
    changes: Sequence[Change], a: Span | None, b: Span | None, moved: set[str], decides: bool
) -> Weighed:
    """`moved` names the tools whose calls here the other run makes too, at another turn."""
    calls = [change for change in changes if change.path[0] == "calls"]
    if calls:
        return _weigh_calls(calls, moved, is_extra=a is None or b is None)
    if a is None or b is None:
        weight = Weight.MAJOR if decides else Weight.WORDING
        return Weighed("sampling", weight, min(weight, Weight.MINOR), "a turn with no tool call")
    if a.reply is None or b.reply is None:
        return Weighed("sampling", Weight.MAJOR, Weight.MINOR, "another answer")
    if _ACTION_LINE.findall(message_text(a.reply)) != _ACTION_LINE.findall(message_text(b.reply)):
        return Weighed("tool_args", Weight.MAJOR, Weight.MINOR, "another action", is_action=True)
    first, second = outcome_decision(message_text(a.reply)), outcome_decision(message_text(b.reply))
    is_aside = bool(a.calls)  # the text only accompanies a call
    in_output = any(change.path[0] == "output" for change in changes)
    if decides or (in_output and first != second and not is_aside):
        return Weighed("sampling", Weight.MAJOR, Weight.MINOR, "another answer")
    words = set.union(*changed_words(changes))
    if not is_aside and any(NEGATION.fullmatch(word) or word[0].isdigit() for word in words):
        note = "other wording, with other figures or a negation"
        return Weighed("sampling", Weight.MINOR, Weight.WORDING, note)
    note = "wording only" + "; same tool call" * is_aside + "s" * (len(a.calls) > 1)
    return Weighed("sampling", Weight.WORDING, Weight.WORDING, note)


def tool_of(change: Change) -> str:
    return re.sub(r"#\d+$", "", str(change.path[1])) if len(change.path) > 1 else ""


def _weigh_calls(changes: Sequence[Change], moved: set[str], is_extra: bool) -> Weighed:
    same_tools = not any(len(c.path) == 2 and c.op in ("added", "dropped") for c in changes)
    cause: Cause = "tool_args" if same_tools else "sampling"
    if all(len(change.path) == 1 or change.path[-1] == "call_id" for change in changes):
        return Weighed(
            "sampling", Weight.WORDING, Weight.WORDING, "the same calls, put differently"
        )
    real = [change for change in changes if tool_of(change) not in moved]
    if not real:
        weight = Weight.MINOR if any(map(writes.writes, moved)) else Weight.WORDING
        return Weighed(
            cause, weight, Weight.MINOR, "the same calls, at another turn", is_action=True
        )
    names = list(
        dict.fromkeys(tool_of(change) for change in real if not is_prose(change.path[2:], change))
    )
    if not names:
        acts = not all(writes.reads(tool_of(change)) for change in real)
        needs = Weight.MINOR if acts else Weight.WORDING
        return Weighed(cause, Weight.WORDING, needs, "wording only, in an argument", acts)
    written = [name for name in names if writes.writes(name)]
    listed = ", ".join((written or names)[:3])
    if same_tools:
        note = f"other arguments to {listed}"
    else:
        note = f"calls {listed}" if is_extra else f"other tool calls ({listed})"
    if written:
        return Weighed(cause, Weight.MAJOR, Weight.MINOR, note, is_action=True, is_write=True)
    weight = Weight.MINOR if all(map(writes.reads, names)) else Weight.MAJOR
    return Weighed(cause, weight, Weight.MINOR, note, is_action=True)


def is_prose(keys: Keys, change: Change) -> bool:
    """For an argument, at `keys`, that is only reworded or only explains the call."""
    if is_reshuffled(change):
        return True
    if not keys:
        arguments = change.a or change.b
        return isinstance(arguments, dict) and bool(arguments) and all(map(is_prose_key, arguments))
    return is_prose_key(str(keys[-1])) and not any(map(is_short, (change.a, change.b)))
