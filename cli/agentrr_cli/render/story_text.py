"""A run's story for a terminal: a line or two a step, and what all steps share said once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentrr.decision.writes import ToolEffects
from agentrr.model import Message, Run, Span
from agentrr.model.cost import COST, dollars
from agentrr.model.times import SECOND
from agentrr_cli.render import terminal
from agentrr_cli.render.run import gap_list, model_and_seed
from agentrr_cli.render.story import Entry, Repeat
from agentrr_cli.render.summary import Summary, fitted, said, summary_of
from agentrr_cli.render.terminal import Piece, Style, Styled, abridge, cells, field, plural
from agentrr_cli.render.wording import abridged_list, counted_list

FAILED, WROTE = "✗", "✎"
LONG_RUN = 150  # steps; beyond this, each gets one line

_DEEPEST = 6
_MOST_HEARD = 6  # messages before one step
_LINES = {"system": 1, "user": 4, "said": 3, "arguments": 2, "write": 8, "result": 2, "error": 3}
_LONG_ARGUMENTS = 80  # characters; shorter ones are as quick to read as "same as"


def print_totals(run: Run, entries: Sequence[Entry], effects: ToolEffects) -> None:
    for label, line in totals(run, entries, effects):
        field(label, *line)


def totals(
    run: Run, entries: Sequence[Entry], effects: ToolEffects
) -> Iterator[tuple[str, list[Piece]]]:
    calls = [step for step in run.steps if step.kind == "llm"]
    model, has_others = _usual_model(run)
    if model:
        yield "Model", [model.removeprefix("model "), "; others as noted" if has_others else ""]
    if usage := _usage(run, calls):
        yield "Tokens", [usage]
    if failures := [abridge(entry.span.label, 60) for entry in entries if entry.failed]:
        yield f"Failed {FAILED}", [Styled(abridged_list(failures, 5), "red")]
    if writes := [entry.span for entry in entries if entry.wrote]:
        tools = dict.fromkeys(step.title for step in run.steps if step.kind == "tool")
        guessed = [tool for tool in tools if effects.is_guess(tool) and not effects.reads(tool)]
        unknown = [abridge(tool, 40) for tool in guessed if not effects.writes(tool)]
        doubt = f"; perhaps also {abridged_list(unknown, 4)}" if unknown else ""
        basis = Styled(f" (guessed from the names{doubt})" if guessed else "", "dim")
        yield f"Writes {WROTE}", [counted_list([span.title for span in writes], 6), basis]


def _usual_model(run: Run) -> tuple[str, bool]:
    """The commonest model and seed, and whether there are others."""
    models = Counter(model_and_seed(step) for step in run.steps if step.kind == "llm")
    return max(models, key=models.__getitem__, default=""), len(models) > 1


def _usage(run: Run, calls: Sequence[Span]) -> str:
    counted = [c for c in calls if c.input_tokens is not None or c.output_tokens is not None]
    sides = ("in", [c.input_tokens for c in counted]), ("out", [c.output_tokens for c in counted])
    totals = [f"{sum(filter(None, ns)):,} {side}" for side, ns in sides if set(ns) - {None}]
    text = ", ".join(totals)
    if 0 < len(counted) < len(calls):
        text += f" (of {len(counted):,} of the {len(calls):,} calls)"
    cost = dollars(run.attributes.get(COST))
    return text if cost is None else f"{text or 'not recorded'}; cost ${cost:,.4f}"


def repeat_text(repeat: Repeat) -> str:
    what = "the step above" if repeat.length == 1 else f"the {repeat.length} steps above"
    last = abridge(repeat.entries[-1].span.label, 60)
    return f"↻ {what}, {repeat.times:,} more times with the same result, up to {last}"


class StoryPrinter:
    def __init__(self, run: Run, is_brief: bool) -> None:
        self._run, self._is_brief = run, is_brief
        steps = run.steps
        self._usual_model, _ = _usual_model(run)
        # The heading has the gaps. One that every step of a kind has is not said again.
        kinds = Counter(step.kind for step in steps)
        gaps = Counter((step.kind, gap) for step in steps for gap in step.gaps)
        self._shared_gaps = {key for key, count in gaps.items() if count == kinds[key[0]] > 1}
        self._gutter = 6 if len({span.start_ns for span in run.spans} - {None}) > 1 else 0

    def print(self, rows: Sequence[Entry | Repeat]) -> None:
        for row in terminal.until_pipe_closes(rows):
            if isinstance(row, Repeat):
                first = min(row.entries[: row.length], key=lambda entry: entry.depth)
                style: Style = "red" if any(entry.failed for entry in row.entries) else "yellow"
                terminal.wrap(Styled(repeat_text(row), style), lead=self._margin(first) + "  ")
            else:
                self._print_entry(row)

    def _margin(self, entry: Entry) -> str:
        return " " * self._gutter + "│ " * min(entry.depth, _DEEPEST)

    def _print_entry(self, entry: Entry) -> None:
        span, margin = entry.span, self._margin(entry)
        if entry.new_agent:
            name = abridge(entry.new_agent, terminal.width() - len(margin) - 9)
            terminal.say(Styled(margin, "dim"), Styled(f"▸ agent {name}", "cyan"))
        self._print_heard(entry.heard, margin)
        notes = self._notes(span)
        if self._is_brief and entry.only_calls and not notes:
            return
        summary = summary_of(span)
        if entry.same_call_as and len(summary.request) > _LONG_ARGUMENTS and not self._is_brief:
            action = f"(arguments as in {entry.same_call_as.label})"
            summary = summary._replace(action=action, details="")
        self._print_step(entry, summary, margin)
        if summary.failure is not None:
            lines = 1 if self._is_brief else _LINES["error"]
            message = re.sub(r"(?i)^error: ", "", summary.failure)
            self._paragraph(margin, Styled("    error: ", "red"), message, lines, "red")
        for note, style in notes:
            self._paragraph(margin, "    ", note, 3, style)

    def _print_heard(self, messages: Sequence[Message], margin: str) -> None:
        if earlier := messages[:-_MOST_HEARD]:
            count = plural(len(earlier), "earlier message")
            terminal.say(Styled(f"{margin}  … {count}", "dim"))
        for message in messages[-_MOST_HEARD:]:
            is_user = message.role == "user"
            lines = min(_LINES.get(message.role, 1), 2 if self._is_brief else 9)
            lead = Styled(f"  {abridge(message.role, 12)}  ", "green" if is_user else "dim")
            self._paragraph(margin, lead, said(message.parts), lines, "plain" if is_user else "dim")

    def _print_step(self, entry: Entry, summary: Summary, margin: str) -> None:
        span = entry.span
        mark = Styled(f"{FAILED} ", "red") if entry.failed else Styled("  ", "plain")
        mark = Styled(f"{WROTE} ", "yellow") if entry.wrote else mark
        label = abridge(span.label, terminal.width() - len(margin) - 3)
        figures = figures_of(span, self._is_brief)
        if cells(margin + label + figures) + 5 > terminal.width():
            figures = ""
        room = terminal.width() - cells(margin + label + figures) - (5 if figures else 4)
        result = "" if entry.failed else summary.result
        whole = f"{summary.request} → {result}".strip() if result else summary.request
        rest: list[str] = []
        if self._is_brief or cells(terminal.visible(whole)) <= room:
            first = summary._replace(result=result, failure=None).line(room) if room > 0 else ""
            result = ""
        else:
            kind = "said" if span.kind == "llm" else "write" if entry.is_write else "arguments"
            below = terminal.width() - len(margin) - 4
            first, *rest = _wrapped(summary.request, room, below, _LINES[kind])
        terminal.say(
            Styled(
                self._began(span).rjust(self._gutter - 1) + margin[max(self._gutter - 1, 0) :],
                "dim",
            ),
            mark,
            Styled(label, "bold" if span.step and not entry.only_calls else "dim"),
            Styled("  " + terminal.pad(first, room), "dim" if entry.only_calls else "plain"),
            Styled(f" {figures}", "dim"),
        )
        for line in rest:
            terminal.say(Styled(margin, "dim"), "    ", line)
        if result:
            self._paragraph(margin, "    → ", result, _LINES["result"], "plain")

    def _paragraph(self, margin: str, lead: Piece, text: str, lines: int, style: Style) -> None:
        used = cells(lead if isinstance(lead, str) else lead.text)
        room = terminal.width() - len(margin)
        for line in _wrapped(text, room - used, room - 4, lines):
            terminal.say(Styled(margin, "dim"), lead, Styled(line, style))
            lead = "    "

    def _notes(self, span: Span) -> list[Styled]:
        gaps = tuple(gap for gap in span.gaps if (span.kind, gap) not in self._shared_gaps)
        model = model_and_seed(span) if span.step and span.kind == "llm" else self._usual_model
        is_abandoned = span.attributes.get("abandoned") is True
        notes = [
            Styled("" if model == self._usual_model else model, "cyan"),
            Styled(span.provenance or "", "cyan"),
            Styled("abandoned: the user went back" if is_abandoned else "", "yellow"),
            Styled(f"gap: {gap_list(gaps)}" if gaps else "", "yellow"),
        ]
        return [note for note in notes if note.text]

    def _began(self, span: Span) -> str:
        if not self._gutter or span.start_ns is None or self._run.start_ns is None:
            return ""
        return short_time(span.start_ns - self._run.start_ns)


def figures_of(span: Span, is_brief: bool) -> str:
    """How long it took, unless that is too little to matter, and its tokens."""
    took = 0 if span.start_ns is None or span.end_ns is None else span.end_ns - span.start_ns
    is_shown = took >= (SECOND if is_brief else SECOND // 1000)
    counts = span.input_tokens, span.output_tokens
    tokens = "" if counts == (None, None) else "→".join(map(_short_count, counts))
    figures = " ".join(filter(None, [short_time(took) if is_shown else "", tokens]))
    return figures and f"[{figures}]"


def short_time(nanoseconds: int) -> str:
    """At most five characters, up to years."""
    seconds = nanoseconds // SECOND
    if nanoseconds < SECOND:
        return f"{nanoseconds // 10**6}ms"
    if seconds < 60:
        return f"{nanoseconds // 10**8 / 10}s"
    for unit, size, part in (("m", 60, 1), ("h", 3600, 60)):
        if seconds < size * 60:
            return f"{seconds // size}{unit}{seconds % size // part:02d}"
    return f"{seconds // 86_400}d"


def _short_count(count: int | None) -> str:
    return "?" if count is None else str(count) if count < 10_000 else f"{round(count / 1000)}k"


def _wrapped(text: str, first: int, later: int, most: int) -> list[str]:
    """At most `most` lines, broken between words. The first has its own width."""
    lines: list[str] = []
    text, width = terminal.visible(text), first
    while len(lines) < most - 1 and cells(text) > width:
        head = abridge(text, max(width + 2, 1))[:-1]
        if " " in head:
            head = head.rpartition(" ")[0]
        elif lines or width > later // 2:
            head = abridge(text, max(width + 1, 1))[:-1]
        else:
            head = ""
        lines.append(head)
        text, width = text[len(head) :].lstrip(" "), later
    return [*lines, fitted(text, width)]
