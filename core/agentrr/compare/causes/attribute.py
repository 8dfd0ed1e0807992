"""Go through the aligned rows in order of time, telling origins from effects."""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.align.reorders import find_reorders
from agentrr.compare.causes.model_steps import ModelSteps
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.request_settings import one_library
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.causes.tool_steps import OtherSteps
from agentrr.compare.differences import Cause, Difference, Weight
from agentrr.diff.ignores import Place
from agentrr.diff.messages import message_text
from agentrr.diff.wording import changed_words
from agentrr.model import gaps
from agentrr.model.run import Span
from agentrr.text.jsontext import is_cut
from agentrr.text.structure import parse_payload

INPUT, OUTCOME = "input", "outcome"


def trace_steps(walk: AttributionState, rows: Sequence[StepPair]) -> Races:
    races = Races(walk, find_reorders(rows, walk.a, walk.b))
    models, others = ModelSteps(walk, races), OtherSteps(walk, races)
    ending = _endings(walk, rows)
    _trace_input(walk, rows)
    for row in rows:
        races.visit(row)
        if row.step.kind == "llm":
            models.visit(row)
        else:
            others.begin(row)
        for ended in ending[row]:
            if ended.step.kind != "llm":
                others.end(ended)
            others.note_inner(ended)
            walk.last = ended
    return races


def _endings(walk: AttributionState, rows: Sequence[StepPair]) -> dict[StepPair, list[StepPair]]:
    """A step's result comes after all that ran inside it: the rows that end at each row."""
    last = {row: row for row in rows}
    for row in rows:
        for side, step in walk.sides(row):
            for owner in side.owners(step):
                last[walk.row_of[owner]] = row
    order = {row: at for at, row in enumerate(rows)}
    ending: dict[StepPair, list[StepPair]] = defaultdict(list)
    for row in reversed(rows):
        ending[max(row, last[row], key=order.__getitem__)].append(row)
    return ending


def _trace_input(walk: AttributionState, rows: Sequence[StepPair]) -> None:
    """The run's own input, unless the first model call shows it anyway."""
    a, b = walk.a.run, walk.b.run
    if a.input is None or b.input is None or not one_library(a.spans[0], b.spans[0]):
        return
    call = next((step for step in walk.b.steps if step.history is not None), None)
    if call is not None and call.history is not None:
        texts = [message.text for message in call.history.messages()]
        if call is rows[0].b or b.input in texts:
            return
    cut = gaps.CUT_INPUT in a.gaps, gaps.CUT_INPUT in b.gaps
    if changes := walk.differ.payloads(a.input, b.input, Place((), (INPUT,)), cut):
        difference = Difference(None, INPUT, changes, "another input", Weight.MAJOR, False)
        walk.ledger.enter(difference, "input", 0)


def answering(side: IndexedRun) -> Span | None:
    """The model call whose reply is the run's outcome, word for word or field for field."""
    last = next((s for s in reversed(side.steps) if s.kind == "llm" and s not in side.owner), None)
    if last is None or not last.reply or side.run.outcome is None:
        return None
    return (
        last if parse_payload(message_text(last.reply)) == parse_payload(side.run.outcome) else None
    )


def _outcome_hash(side: IndexedRun) -> str | None:
    return next((s.output_digest for s in reversed(side.run.spans) if s.kind == "outcome"), None)


def _gave(walk: AttributionState, step: Span) -> int:
    return walk.gave[walk.row_of[step]]


def trace_outcome(walk: AttributionState, races: Races, decision_changed: bool) -> int:
    """Enter a changed outcome, unless it is just the last reply again. Returns its origins."""
    ledger, a, b = walk.ledger, walk.a.run.outcome, walk.b.run.outcome
    calls = answering(walk.a), answering(walk.b)
    if a is None or b is None:
        a, b = _outcome_hash(walk.a), _outcome_hash(walk.b)
    if a is None or b is None:
        return 0
    if calls[0] and calls[1] and (origins := _gave(walk, calls[0]) | _gave(walk, calls[1])):
        return origins
    changes = walk.differ.payloads(a, b, Place((), (OUTCOME,)), (is_cut(a), is_cut(b)))
    if not changes:
        return 0
    needed = ledger.at_least(Weight.MINOR if decision_changed else Weight.WORDING)
    carried = ledger.seen.explaining(changed_words(changes))
    if decision_changed and carried and not carried & needed:
        ledger.pass_on(carried, Weight.MAJOR)
    ledger.quoted |= ledger.seen.quoted(changed_words(changes))
    earlier = carried or (walk.last and races.explaining(walk.last, changes)) or needed
    last = walk.last.step if walk.last else None
    is_models = last is not None and last.kind == "llm" and gaps.NO_OUTPUT in last.gaps
    cause: Cause = "sampling" if is_models else "control_flow"
    note = "another outcome" if earlier else "the same recorded steps, another outcome"
    weight = Weight.MAJOR if decision_changed else Weight.WORDING
    return ledger.enter(Difference(None, OUTCOME, changes, note, weight, False), cause, earlier)
