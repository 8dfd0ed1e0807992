"""One run: its facts and its tree of spans."""

import re
from collections.abc import Collection

from agentrr.assembly.tree import Tree
from agentrr.bundle.content import ContentHashes
from agentrr.model import Run, Span, gaps
from agentrr.model.times import format_time
from agentrr.text.escapes import with_characters
from agentrr.text.jsontext import text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Piece, Styled, abridge, field, plural

_DEEPEST = 12  # levels of indentation
_DIGITS = 8


def duration(start_ns: int | None, end_ns: int | None) -> str:
    if start_ns is None or end_ns is None:
        return ""
    milliseconds = (end_ns - start_ns) / 1e6
    if abs(milliseconds) >= 1000:
        return f"{milliseconds / 1000:.2f} s"
    return f"{milliseconds:.1f} ms" if abs(milliseconds) < 10 else f"{milliseconds:.0f} ms"


def model_of(span: Span) -> str:
    """The version that answered, as far as it is known."""
    model = span.response_model or span.model or "model not recorded"
    return f"{model} ({span.fingerprint})" if span.fingerprint else model


def model_and_seed(span: Span) -> str:
    seed = (span.params or {}).get("seed")
    return f"{model_of(span)}, {'no seed recorded' if seed is None else f'seed {text_of(seed)}'}"


def tokens_of(span: Span) -> str:
    if span.input_tokens is None and span.output_tokens is None:
        return ""
    counts = span.input_tokens, span.output_tokens
    read, written = ("?" if count is None else f"{count:,}" for count in counts)
    return f"{read} → {written} tokens"


def gap_list(codes: tuple[str, ...], unread: Collection[str] = ()) -> str:
    return "; ".join(gaps.describe(code, unread) for code in codes)


def call_counts(run: Run) -> str:
    kinds = [step.kind for step in run.steps]
    return f"{plural(kinds.count('llm'), 'model call')}, {plural(kinds.count('tool'), 'tool call')}"


def print_heading(run: Run, with_ends: bool = True) -> None:
    """The ends are its input and its outcome."""
    field("Run", Styled(run.title, "bold"), f"  id {run.run_id}")
    field("Trace", run.trace_id)
    if run.session_id:
        field("Session", run.session_id)
    if run.origin != "exported":
        parent = f" from run {run.parent_run[:12]}" if run.parent_run else ""
        point = f" at {run.fork_point}" if run.fork_point else ""
        field("Origin", Styled(f"{run.origin}{parent}{point}", "yellow"))
    if run.start_ns is not None:
        field("Started", f"{format_time(run.start_ns)}, took {duration(run.start_ns, run.end_ns)}")
    field("Steps", call_counts(run))
    for label, text in (("Input", run.input), ("Outcome", run.outcome)) if with_ends else ():
        shown = (
            abridge(with_characters(re.sub(r"[ \t\r\n]+", " ", text[:2000])), 260)
            if text
            else "(empty)"
        )
        field(label, Styled("not recorded", "dim") if text is None else shown)
    if run.error is not None:
        field("Error", Styled(abridge(run.error, 260), "red"))
    if run.gaps:
        field("Gaps", Styled(gap_list(run.gaps, run.unread), "yellow"))


def print_tree(run: Run) -> None:
    tree, hashes = Tree(run.spans), ContentHashes()
    for span in tree.walk():
        indent = "  " * min(tree.depth[span], _DEEPEST)
        began = duration(run.start_ns, span.start_ns)
        timing = f"{began and '+' + began:>10} {duration(span.start_ns, span.end_ns):>8}"
        room = terminal.width() - len(timing) - len(indent) - 1
        name = terminal.pad(abridge(span.label, room), room + 1)
        terminal.say(indent, Styled(name, "bold" if span.step else "dim"), Styled(timing, "dim"))
        for detail in _details(span, hashes):
            terminal.wrap(detail, lead=indent + "    ")


def _details(span: Span, hashes: ContentHashes) -> list[Piece]:
    details: list[Piece] = []
    if span.step and span.kind == "llm":
        details.append(", ".join(filter(None, [model_and_seed(span), tokens_of(span)])))
    if span.step:
        digests = span.hash.hex(), hashes.input(span), hashes.output(span)
        whole, read, written = ((digest or "-")[:_DIGITS] for digest in digests)
        derived = "  derived from the messages" if span.derived else ""
        details.append(Styled(f"hash {whole}  input {read}  output {written}{derived}", "dim"))
    if span.provenance:
        details.append(Styled(span.provenance, "cyan"))
    if span.error is not None:
        details.append(Styled(f"error: {abridge(span.error, 200)}", "red"))
    if span.gaps:
        details.append(Styled(f"gap: {gap_list(span.gaps)}", "yellow"))
    return details
