"""Differences in a model call's request, each traced to its origins."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.histories import Histories, MessageChange
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import NO_ORIGINS, Cause, Difference, OriginSet, Reason
from agentrr.diff import requests, vocabulary
from agentrr.diff.fields import ONE_SIDED, Change, Differ
from agentrr.diff.ignores import Place
from agentrr.diff.level import Level
from agentrr.diff.messages import called_tool
from agentrr.diff.weights import Weight
from agentrr.diff.wording import is_targeted_edit
from agentrr.model import History, Json, Span, gaps

_LOSSY = {gaps.CUT_INPUT, gaps.DROPPED, gaps.REDACTED}
_REASONS: dict[Cause, Reason] = {
    "input": Reason.USER_MESSAGE,
    "prompt": Reason.PROMPT,
    "tools": Reason.TOOL_DEFINITIONS,
    "params": Reason.PARAMS,
    "model_version": Reason.MODEL,
    "tool_result": Reason.OBSERVATION,
    "context": Reason.HISTORY,
}


class RequestSteps:
    def __init__(self, state: AttributionState, races: Races) -> None:
        self._state, self._races = state, races
        self._histories = Histories(state.a, state.b, state.pair_of, state.differ)
        self._behind_histories: dict[tuple[History, History] | None, OriginSet] = {}
        self.paraphrases = NO_ORIGINS  # origins that are only the user's wording

    def visit(self, pair: StepPair, a: Span, b: Span) -> OriginSet:
        """Log the differences between two requests, and return all the origins behind them."""
        state, log, is_alike = self._state, self._state.log, requests.same_recorder(a, b)
        settings = list(compare_settings(state.differ, a, b))
        origins = NO_ORIGINS
        if a.history is not None and b.history is not None:
            diff = self._histories.compare(a, b, state.same_outputs, is_alike)
            origins = self._behind_histories.get(diff.base, NO_ORIGINS)
            origins |= OriginSet.union(state.output_origins[source] for source in diff.repeated)
            origins |= self.log_changes(pair, diff.changes, origins, is_alike)
            self._behind_histories[a.history, b.history] = origins
            if not _LOSSY.isdisjoint(a.gaps + b.gaps):
                origins |= log.at_least(Weight.WORDING)
        elif changes := state.payload_changes(a, b, "input"):
            difference = Difference(pair, pair.step.label, changes, Reason.REQUEST_HASH)
            cause: Cause = "input" if a.seq == 1 else "context"
            origins = log.add(difference, cause, log.at_least(Weight.WORDING))
        elif a.input_digest is None or b.input_digest is None:
            origins = log.at_least(Weight.WORDING)  # the request is unknown, so it may hold any
        return origins | self.log_changes(pair, settings, NO_ORIGINS, is_alike)

    def log_changes(
        self,
        pair: StepPair,
        changes: Iterable[tuple[Cause, Change]],
        in_history: OriginSet = NO_ORIGINS,
        has_same_recorder: bool = True,
    ) -> OriginSet:
        """Log one difference for each cause and set of explaining origins."""
        groups: dict[tuple[Cause, OriginSet], list[Change]] = {}
        for cause, change in changes:
            for explained_by, part in self._explain(pair, cause, change, in_history):
                is_result = cause == "input" and _is_observation(part)
                key: tuple[Cause, OriginSet] = "tool_result" if is_result else cause, explained_by
                groups.setdefault(key, []).append(part)
        origins = NO_ORIGINS
        for (cause, explained_by), group in groups.items():
            difference = Difference(
                pair, pair.step.label, group, _REASONS[cause], is_action=cause == "tool_result"
            )
            if cause in ("tools", "params") and not has_same_recorder:
                difference.weight = Weight.MINOR  # two frameworks put the same intent differently
            elif self._is_paraphrase(cause, group):
                difference.weight = Weight.WORDING
            origins |= self._state.log.add_once(difference, cause, explained_by)
            if difference.weight is Weight.WORDING:
                self.paraphrases |= origins
        return origins

    def _explain(
        self, pair: StepPair, cause: Cause, change: Change, in_history: OriginSet
    ) -> Iterator[tuple[OriginSet, Change]]:
        """The change with the origins behind it, and apart from it any part that has none."""
        state = self._state
        if cause != "input" and (handoff := self._behind_handoff(pair)):
            yield handoff, change
        elif cause not in ("input", "prompt", "context") or change.op == "cut":
            yield NO_ORIGINS, change
        elif _is_message_from("tool", change):
            yield in_history, change  # the answer to another reply
        else:
            from_parent = state.behind_parent_tool(pair)
            explained_by, rest = state.log.changed.split(change, is_related=bool(from_parent))
            if not explained_by:
                explained_by = self._races.explaining(pair, [change])
                explained_by = explained_by or (from_parent if cause == "input" else NO_ORIGINS)
                rest = None if explained_by else change
            if explained_by:
                if not explained_by & in_history:  # it comes from outside this conversation
                    state.log.escalate(explained_by)
                yield explained_by, change
            if rest is not None:
                yield NO_ORIGINS, rest

    def _behind_handoff(self, pair: StepPair) -> OriginSet:
        """The origins behind a reply that passed the conversation to another agent."""
        state, origins = self._state, NO_ORIGINS
        for run, step in state.sides(pair):
            if (previous := run.previous_call.get(step)) is not None:
                differences = state.log.at(state.pair_of[previous])
                tools = (called_tool(c) for difference in differences for c in difference.changes)
                if any(vocabulary.HANDOFF.match(tool or "") for tool in tools):
                    origins |= state.behind_output(previous)
        return origins

    def _is_paraphrase(self, cause: Cause, changes: Sequence[Change]) -> bool:
        """Whether the user only said it another way, at a level that ignores wording."""
        if self._state.level not in (Level.ACTIONS, Level.DECISION):
            return False
        for change in changes:
            if cause == "context" and _is_message_from("user", change):
                continue
            is_text = all(isinstance(side, str | None) for side in (change.a, change.b))
            if cause != "input" or not is_text or is_targeted_edit(change, self._has_one_user_edit):
                return False
        return True

    @cached_property
    def _has_one_user_edit(self) -> bool:
        """Whether the user said all the same things but one, which is then hardly by chance."""
        a, b = set(self._state.a.user_messages), set(self._state.b.user_messages)
        return len(a - b) == len(b - a) == 1


def _is_message_from(role: str, change: Change) -> bool:
    return isinstance(change, MessageChange) and change.role == role


def _is_observation(change: Change) -> bool:
    """A ReAct agent has no tool calls, and is given its results as user messages."""
    texts = (str(side).lstrip() for side in (change.a, change.b))
    return all(text.startswith(vocabulary.REACT_OBSERVATION) for text in texts)


_CUT = {gaps.DROPPED, gaps.CUT_INPUT}


def compare_settings(differ: Differ, a: Span, b: Span) -> Iterator[tuple[Cause, Change]]:
    """What only one run recorded is a gap, and no difference."""
    place, is_alike = Place((a.step, b.step)), requests.same_recorder(a, b)
    is_whole = _CUT.isdisjoint(a.gaps + b.gaps)
    for name in requests.MODEL_FIELDS:
        if _both_have(differ, a, b, place / name):
            changes = differ.values(getattr(a, name), getattr(b, name), place / name)
            yield from (("model_version", change) for change in changes)
    if _both_have(differ, a, b, place / "params"):
        old, new = requests.normal_params(a.params), requests.normal_params(b.params)
        if not (is_alike and is_whole):
            old, new = _comparable(differ, old, new, place / "params", requests.are_comparable)
        yield from (("params", change) for change in differ.values(old, new, place / "params"))
    if _both_have(differ, a, b, place / "tools"):
        old, new = requests.tools_by_name(a.tools), requests.tools_by_name(b.tools)
        if not is_whole:
            old, new = _comparable(differ, old, new, place / "tools", lambda *_: True)
        if not is_alike and old != new:
            for name in old.keys() & new.keys():
                at = place / "tools" / name
                old[name], new[name] = _comparable(
                    differ, old[name], new[name], at, lambda *_: True
                )
            old, new = requests.without_schema_details(old), requests.without_schema_details(new)
            if old == new:
                differ.unknown.append((place / "tools" / "schema details", ONE_SIDED))
        yield from (("tools", change) for change in differ.values(old, new, place / "tools"))


def _both_have(differ: Differ, a: Span, b: Span, place: Place) -> bool:
    """Whether both recorded the field, and it may differ."""
    first, second = (getattr(span, str(place.keys[0])) for span in (a, b))
    if (first is None or second is None) and (first or second):
        differ.unknown.append((place, ONE_SIDED))
    return first is not None and second is not None and first != second


def _comparable(
    differ: Differ,
    a: dict[str, Json],
    b: dict[str, Json],
    place: Place,
    test: Callable[[Json, Json], bool],
) -> tuple[dict[str, Json], dict[str, Json]]:
    shared = {key for key in a.keys() & b.keys() if test(a[key], b[key])}
    differ.unknown += [(place / key, ONE_SIDED) for key in sorted((a | b).keys() - shared)]
    return {k: v for k, v in a.items() if k in shared}, {k: v for k, v in b.items() if k in shared}
