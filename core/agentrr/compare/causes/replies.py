"""Classify a changed reply: other wording, another look-up, or another action."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Cause, Reason
from agentrr.decision.outcome import is_explanation, is_short, outcome_decision
from agentrr.decision.writes import ToolEffects
from agentrr.diff import vocabulary
from agentrr.diff.fields import Change
from agentrr.diff.messages import called_tool
from agentrr.diff.weights import Weight
from agentrr.diff.wording import changed_words, differs_in_filler
from agentrr.model import message_text
from agentrr.model.paths import Keys


@dataclass(frozen=True)
class ReplyChange:
    reason: Reason
    weight: Weight = Weight.MAJOR
    needs: Weight = Weight.MINOR  # what an earlier difference must weigh to explain this one
    cause: Cause = "sampling"  # if none does
    is_action: bool = False
    is_write: bool = False
    tools: tuple[str, ...] = ()


def classify_reply(
    changes: Sequence[Change], pair: StepPair, moved: set[str], decides: bool, effects: ToolEffects
) -> ReplyChange:
    """`moved` names the tools whose calls here the other run makes too, at another turn."""
    a, b = pair.a, pair.b
    if calls := [change for change in changes if called_tool(change) is not None]:
        return _classify_calls(calls, moved, not pair.is_in_both, effects)
    if a is None or b is None:
        return ReplyChange(Reason.NO_CALL) if decides else _wording(Reason.NO_CALL)
    if a.reply is None or b.reply is None:
        return ReplyChange(Reason.ANSWER)
    first, second = message_text(a.reply), message_text(b.reply)
    if vocabulary.REACT_ACTION.findall(first) != vocabulary.REACT_ACTION.findall(second):
        return ReplyChange(Reason.ACTION_IN_TEXT, cause="tool_args", is_action=True)
    if decides or any(change.path[0] == "attachments" for change in changes):
        return ReplyChange(Reason.ANSWER)
    if a.calls:  # the text only accompanies them
        return _wording(Reason.WORDING_SAME_CALLS if a.calls[1:] else Reason.WORDING_SAME_CALL)
    in_output = any(change.path[0] == "output" for change in changes)
    if in_output and outcome_decision(first) != outcome_decision(second):
        return ReplyChange(Reason.ANSWER)
    if any(
        vocabulary.NEGATION.fullmatch(w) or w[0].isdigit()
        for w in set.union(*changed_words(changes))
    ):
        return ReplyChange(Reason.FIGURES, Weight.MINOR, needs=Weight.WORDING)
    return _wording(Reason.WORDING)


def _wording(reason: Reason) -> ReplyChange:
    return ReplyChange(reason, Weight.WORDING, needs=Weight.WORDING)


def _classify_calls(
    changes: Sequence[Change], moved: set[str], is_extra: bool, effects: ToolEffects
) -> ReplyChange:
    if all(len(change.path) == 1 or change.path[-1] == "call_id" for change in changes):
        return _wording(Reason.CALLS_RESPELLED)
    same_tools = not any(len(c.path) == 2 and c.op in ("added", "dropped") for c in changes)
    cause: Cause = "tool_args" if same_tools else "sampling"
    by_tool = [(str(called_tool(c)), c) for c in changes if called_tool(c) not in moved]
    if not by_tool:
        weight = Weight.MINOR if any(map(effects.writes, moved)) else Weight.WORDING
        return ReplyChange(Reason.CALLS_MOVED, weight, cause=cause, is_action=True)
    # A call that only one run makes is wording only if it reads, as a scratchpad does.
    acting = (
        tool
        for tool, c in by_tool
        if not is_wording(c.path[2:], c)
        or not (c.path[2:] or c.op == "changed" or effects.reads(tool))
    )
    tools = tuple(dict.fromkeys(acting))
    if not tools:
        needs = Weight.WORDING if all(effects.reads(tool) for tool, _ in by_tool) else Weight.MINOR
        return ReplyChange(Reason.WORDING_IN_ARGUMENT, Weight.WORDING, needs, cause, is_action=True)
    reason = Reason.EXTRA_CALLS if is_extra else Reason.OTHER_CALLS
    written = tuple(filter(effects.writes, tools))
    return ReplyChange(
        Reason.CALL_ARGUMENTS if same_tools else reason,
        Weight.MINOR if all(map(effects.reads, tools)) else Weight.MAJOR,
        cause=cause,
        is_action=True,
        is_write=bool(written),
        tools=written or tools,
    )


def is_wording(keys: Keys, change: Change) -> bool:
    """Whether the argument at `keys` is only reworded, or only explains its call."""
    if differs_in_filler(change):
        return True
    if not keys:
        arguments = change.a or change.b
        return (
            isinstance(arguments, dict) and bool(arguments) and all(map(is_explanation, arguments))
        )
    return is_explanation(str(keys[-1])) and not any(map(is_short, (change.a, change.b)))
