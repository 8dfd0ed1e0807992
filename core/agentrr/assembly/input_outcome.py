"""What a run was asked, and what it finally answered."""

from collections.abc import Sequence

from agentrr.assembly.answers import answer_in
from agentrr.assembly.tree import Tree
from agentrr.model import Span, gaps, message_text, text_in


def input_of(spans: Sequence[Span], steps: Sequence[Span], tree: Tree) -> str | None:
    for wrapper in _wrappers(steps[0] if steps else None, spans, tree):
        if wrapper.input not in (None, gaps.REDACTION_MARK):
            return wrapper.input
    link = next((step.history for step in steps if step.kind == "llm"), None)
    while link is not None and link.message.role != "user":
        link = link.previous
    return link.message.text if link else None


def outcome_of(spans: Sequence[Span], steps: Sequence[Span], tree: Tree) -> str | None:
    """The best evidence first: a stated outcome, a wrapper's output, the model's last reply.

    Where the output is a whole state that holds the model's structured answer, it is that answer.
    """
    # What a sub-agent says inside a tool is that tool's result, not the run's answer.
    inside = tree.nearest({step for step in steps if step.kind == "tool"})
    stated = [span for span in spans if span.kind == "outcome" and span not in inside]
    if stated and stated[-1].caller is None:
        return stated[-1].output
    outer = [step for step in steps if step not in inside]
    wrappers = _wrappers(outer[-1] if outer else None, spans, tree)
    outputs = [span for span in wrappers if span.output not in (None, gaps.REDACTION_MARK)]
    last = next((step for step in reversed(outer) if step.kind == "llm"), None)
    if outputs and gaps.CUT_OUTPUT not in outputs[0].gaps:
        answer = message_text(last.reply) if last and last.reply else ""
        is_structured = answer.startswith("{") and answer_in(outputs[0].output or "", answer)
        return answer if is_structured else outputs[0].output
    if last is not None and last.reply:
        if final := [part.content for part in last.reply if part.final]:
            return final[-1]
        text = text_in(last.reply)
        if text and text != gaps.REDACTION_MARK and not last.calls:
            return text
    return outputs[0].output if outputs else None


def _wrappers(step: Span | None, spans: Sequence[Span], tree: Tree) -> list[Span]:
    """The spans round a step whose input and output may be the run's, outermost first."""
    chain: list[Span] = []
    above = None if step is None else tree.parent.get(step)
    while above is not None:
        chain.insert(0, above)
        above = tree.parent.get(above)
    if not chain:
        roots = [span for span in spans if span not in tree.parent and span.step is None]
        chain = [span for span in roots if span.kind == "agent" or step is None][-1:]
    if chain and chain[0].parent_id is not None:
        # The top of the trace is missing, so a mere wrapper may cover only a part of the run.
        return [span for span in chain if span.kind == "agent"]
    return [span for span in chain if span.kind in ("agent", "other")]
