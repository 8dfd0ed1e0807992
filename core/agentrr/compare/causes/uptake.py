"""Where a changed value was taken up: in the differing write, its reply, or the stated reason."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.causes.divergence import Divergence
from agentrr.compare.causes.state import AttributionState
from agentrr.decision.compare import DecisionDiff
from agentrr.decision.outcome import is_short
from agentrr.diff import vocabulary, weights
from agentrr.diff.fields import Change
from agentrr.diff.noise import MASK_MARK
from agentrr.model import Json, Span, message_text
from agentrr.text.words import spellings, value_words


class Use(NamedTuple):
    """A changed value that turns up later."""

    value: str
    side: int  # of the run that has it
    step: str  # the label of the step where it turns up, or `outcome`
    is_acted_on: bool  # it is in the write or the decision, and not only in the words round them


class Uptake:
    def __init__(
        self, state: AttributionState, decision: DecisionDiff, write: Divergence | None
    ) -> None:
        self._runs = state.a, state.b
        is_alone = write is not None and decision.by_writes and not (write.a and write.b)
        self._lone_writer = int(write.b is not None) if write and is_alone else None
        self._uses: tuple[dict[str, Use], dict[str, Use]] = {}, {}
        changes = [] if decision.by_writes else decision.changes
        for side, run in enumerate(self._runs):
            call = (write.a, write.b)[side] if write else None
            if write and call:
                self._note(side, call.label, _changed_values(write.changes)[side], True)
            self._note(side, "outcome", _changed_values(changes)[side], True)
            for step in _explaining_replies(run, call, decision.by_writes):
                self._note(side, step.label, value_words(message_text(step.reply or ())), False)
            if not decision.by_writes:
                self._note(side, "outcome", value_words(run.run.outcome), False)

    def uses(self, change: Change) -> list[Use]:
        """Run b's first. A word that both runs use says nothing."""
        is_label = is_short(change.a) and is_short(change.b)
        found = [
            self._uses[side][word]
            for side, words in reversed(list(enumerate(_changed_values([change]))))
            for word in sorted(words)
            if word in self._uses[side]
            and (word not in self._uses[1 - side] or self._uses[side][word].is_acted_on)
        ]
        in_both = len({use.side for use in found if use.is_acted_on}) == 2
        telling = [
            use
            for use in found
            if _is_telling(use.value, is_label) or (in_both and use.is_acted_on and is_label)
        ]
        return _as_written(telling, change)

    def user_uses(self, change: Change) -> list[Use]:
        """Values that only one run's user gave, and that reached its write or decision."""
        found = [
            use
            for side, words in enumerate(_changed_values([change]))
            for word in sorted(words - vocabulary.FILLER)
            if (use := self._uses[side].get(word)) and use.is_acted_on
            if self._runs[side].first_speaker.get(word) == "user"
            if word not in self._user_words[1 - side]
        ]
        if len({use.side for use in found}) == 2:
            return _as_written(found[::-1], change)
        # From one side alone, it must be a figure or an id that the other run never met.
        telling = [
            use
            for use in found
            if _is_telling(use.value, False) and not use.value.isalpha()
            if use.value not in self._runs[1 - use.side].first_speaker
        ]
        return _as_written(telling, change)

    def tells_cases_apart(self, use: Use) -> bool:
        """Any customer's write holds their data. That does not show why another's was not made."""
        return use.side != self._lone_writer

    @cached_property
    def _user_words(self) -> list[set[str]]:
        return [value_words([run.run.input, *run.user_messages]) for run in self._runs]

    def _note(self, side: int, step: str, words: Iterable[str], is_acted_on: bool) -> None:
        for word in words:
            self._uses[side].setdefault(word, Use(word, side, step, is_acted_on))


def _explaining_replies(run: IndexedRun, write: Span | None, by_writes: bool) -> Sequence[Span]:
    """The reply that asked for the write. A run that left it out may have said why at any turn."""
    if write is not None:
        return [caller] if (caller := run.caller(write)) else []
    return [step for step in run.steps if step.reply] if by_writes else []


def _changed_values(changes: Iterable[Change]) -> tuple[set[str], set[str]]:
    a: set[str] = set()
    b: set[str] = set()
    for change in changes:
        old, new = value_words(_shown(change.a)), value_words(_shown(change.b))
        a |= old - new
        b |= new - old
    return a, b


def _as_written(uses: Sequence[Use], change: Change) -> list[Use]:
    written = [spellings(side) for side in (change.a, change.b) if uses]
    return [use._replace(value=written[use.side].get(use.value, use.value)) for use in uses]


def _shown(value: Json) -> Json:
    return MASK_MARK.sub("", value) if isinstance(value, str) else value


def _is_telling(word: str, is_label: bool) -> bool:
    """Whether two texts are unlikely to share it by chance."""
    if not word.isalpha():
        return len(word) > 1 and "'" not in word
    return word not in ("true", "false") and len(word) > (2 if is_label else weights.LONG_WORD)
