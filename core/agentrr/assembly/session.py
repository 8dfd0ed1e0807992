"""Several runs as one: a conversation whose every turn, or every model call, is its own trace."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentrr.assembly.run import assemble
from agentrr.bundle import merkle
from agentrr.model import Draft, Run, Span, gaps
from agentrr.model.cost import COST, dollars

# Assembly finds these again, and a later trace may hold what an earlier one lacked.
_FOUND_AGAIN = {gaps.UNANSWERED_CALL, gaps.NO_INPUT, gaps.NO_OUTPUT}


def join_session(runs: Sequence[Run]) -> Run:
    """One run with the steps of all, labelled afresh. `runs` are in time order."""
    spans = [_copy_for_turn(span, turn) for turn, run in enumerate(runs) for span in run.spans]
    first, last = runs[0], runs[-1]
    attributes = {key: value for run in runs for key, value in run.attributes.items()}
    if COST in attributes:
        attributes[COST] = dollars(sum(dollars(run.attributes.get(COST)) or 0 for run in runs))
    if names := dict.fromkeys(name for run in runs for name in run.unread):
        digests = {name: [str(run.unread.get(name, "")) for run in runs] for name in names}
        attributes[gaps.UNREAD_FIELDS] = {name: "".join(each) for name, each in digests.items()}
    joined = assemble(
        Draft(
            trace_id=first.trace_id,
            spans=[span for span in spans if not span.derived],
            session_id=first.session_id,
            input=first.input,
            outcome=last.outcome,
            attributes=attributes,
            gaps=tuple(gap for run in runs for gap in run.gaps if gap in gaps.OF_THE_SOURCE),
            origin=next((run.origin for run in runs if run.origin != "exported"), "exported"),
            listed_in_order=True,
        )
    )
    joined.name = joined.run_id = f"session:{first.session_id}"
    joined.hash = merkle.node("session", *(run.hash for run in runs))
    return joined


def _copy_for_turn(span: Span, turn: int) -> Span:
    """An unassembled copy. Its ids get the turn's number: they are unique only within a trace."""
    return replace(
        span,
        span_id=span.span_id and f"{turn + 1}/{span.span_id}",
        parent_id=span.parent_id and f"{turn + 1}/{span.parent_id}",
        attributes=dict(span.attributes),
        step=None,
        seq=None,
        caller=None,
        gaps=tuple(gap for gap in span.gaps if gap not in _FOUND_AGAIN),
    )
