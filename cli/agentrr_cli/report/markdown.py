"""A report for a ticket. Whatever a tracker might act on is set as code, which is inert."""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentrr_cli.render.finding import Fact, StyledLine
from agentrr_cli.render.marks import MARK_WORDS
from agentrr_cli.render.terminal import plural, visible
from agentrr_cli.report.document import (
    FOOTER,
    NO_GAPS,
    Fold,
    Report,
    RunView,
    TimelineRow,
    omitted_note,
)

# Not markup, a link, an @mention, a #reference, an :emoji:, nor the number of a list item.
_WORD = r"[^\W_]+(?:[_'-][^\W_]+)*"
_INERT = re.compile(rf"\(?(?:{_WORD}|\+?\d+(?:[.,]\d+)*(?:[a-z]+\d*)?|--{_WORD}|→|…)\)?[.,;:]?")
_LIST_NUMBER = re.compile(r"\d+[.)]")


def text(words: str) -> str:
    """The one way from text to a line of Markdown."""
    shown = visible(words).strip(" ")
    if shown.startswith(("{", '["', "[{")):
        return _code(shown)
    return " ".join(_word(word, not at) for at, word in enumerate(filter(None, shown.split(" "))))


def _word(word: str, is_first: bool) -> str:
    if _INERT.fullmatch(word) and not (is_first and _LIST_NUMBER.fullmatch(word)):
        return word
    stem = word.rstrip(",;") or word
    return _code(stem) + word[len(stem) :]


def _code(content: str) -> str:
    fence = _fence(content, 1)
    return f"{fence} {content} {fence}" if "`" in content else f"`{content}`"


def _fence(content: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", content))])


def _block(content: str) -> str:
    shown = visible(content, keep="\n\t")
    return f"{_fence(shown, 3)}text\n{shown}\n{_fence(shown, 3)}"


def document(title: str, warnings: Sequence[str], blocks: Iterable[str], footer: str) -> str:
    top = [f"# {text(title)}", *(f"> **Warning:** {text(warning)}" for warning in warnings)]
    return "\n\n".join(filter(None, [*top, *blocks, "---", text(footer)])) + "\n"


def as_markdown(report: Report, full: bool) -> str:
    blocks = [_facts(report.summary), "## Conclusion" if report.conclusion else ""]
    for title, facts in report.conclusion:
        blocks += [f"### {text(title)}", _facts(facts)]
    if report.paths:
        blocks += ["## The two paths", _paths(report)]
    blocks.append("## Timeline")
    for run in report.runs:
        table = _table(["Step", "What was done", "Began, took", "Note"], _timeline(run.timeline))
        blocks += [f"### {text(run.title)}", table]
    blocks += ["## Gaps", "\n".join(f"- {text(gap)}" for gap in report.gaps) or NO_GAPS]
    blocks.append("## Evidence")
    for title, facts in report.evidence:
        blocks += [f"### {text(title)}", _facts(facts)]
    blocks += ["## Recompute this", _block("\n".join(report.commands)), "## Step by step"]
    blocks += [block for run in report.runs for block in _steps(run, full)]
    return document(report.headline, report.warnings, blocks, FOOTER)


def _line(line: StyledLine) -> str:
    return text(_joined(line))


def _joined(line: StyledLine) -> str:
    return "".join(piece if isinstance(piece, str) else piece.text for piece in line)


def _prose_or_code(line: StyledLine) -> str:
    """A command or a list of arguments reads better as one piece of code than as many."""
    marked = _line(line)
    return marked if marked.count(" `") < 2 else _code(visible(_joined(line)).strip(" "))


def _facts(facts: Sequence[Fact]) -> str:
    lines = []
    for fact in facts:
        lead = f"- **{fact.label}:** " if fact.label else "  - "
        bullet = "  - " if fact.label else "    - "
        lines += [lead + _line(fact.line), *(bullet + _line(detail) for detail in fact.details)]
    return "\n".join(lines)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    joined = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in lines)
    return "\n".join(f"| {line} |" for line in joined)


def _paths(report: Report) -> str:
    rows = []
    for row in report.paths:
        a, b = (", ".join(text(cell.label) for cell in cells) or "none" for cells in (row.a, row.b))
        notes = "; ".join(_line(line) for note in row.notes for line in (note.line, *note.details))
        mark = MARK_WORDS[row.mark]
        rows.append([a, b, f"**{mark}** {notes}" if mark else notes])
    return _table([*(text(run.title) for run in report.runs), "What differs"], rows)


def _timeline(rows: Iterable[TimelineRow | Fold], depth: int = 0) -> Iterator[list[str]]:
    """Markdown cannot unfold, so of a closed fold there is only the title."""
    indent = "↳ " * depth
    for row in rows:
        if isinstance(row, Fold):
            yield [f"{indent}…", _line(row.title), "", ""]
            if row.is_open:
                yield from _timeline(row.rows, depth + 1)
        else:
            label = indent + text(row.link.label)
            yield [label, _prose_or_code(row.done), text(row.timing), ", ".join(row.badges)]


def _steps(run: RunView, full: bool) -> Iterator[str]:
    """A ticket has little room, so only the steps that matter unless all are asked for."""
    yield from (f"### {text(run.title)}", _facts(run.facts))
    shown = [step for step in run.steps if full or step.mark in ("cause", "origin", "failed")]
    for step in shown:
        mark = "" if step.mark == "same" else f" ({MARK_WORDS[step.mark]})"
        yield f"#### {text(step.label)}{mark}"
        for heading, content, omitted in step.passages:
            yield text(heading)
            if content is not None:
                yield _block(content)
            yield from omitted_note(omitted, "character")
        yield _facts(step.facts)
    if hidden := len(run.steps) - len(shown) + run.omitted:
        yield f"--full adds the context of {plural(hidden, 'step')}."
