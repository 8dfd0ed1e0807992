"""A report as one page. It has no script, and its policy forbids loading anything."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby

from agentrr_cli.render.finding import Fact, StyledLine
from agentrr_cli.render.marks import MARK_WORDS
from agentrr_cli.render.terminal import plural, visible
from agentrr_cli.report import document
from agentrr_cli.report.document import (
    Bar,
    Fold,
    PathRow,
    Report,
    RunView,
    StepLink,
    StepView,
    TimelineRow,
)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_FIRST_FAILURES = 8


class Html(str):
    """Markup that `tag` made. Any other string is text."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """The one way from text to markup. Write `class` as `kind`."""
    named = "".join(
        f' {"class" if key == "kind" else key}="{escape(visible(value))}"'
        for key, value in attributes.items()
    )
    inner = (c if isinstance(c, Html) else escape(visible(c, keep="\n\t")) for c in children)
    # A parser drops one line end after <pre>, and it should not be the text's own.
    start = "\n" if name == "pre" else ""
    return Html(f"<{name}{named}>{start}{''.join(inner)}</{name}>")


def page(kind: str, title: str, warnings: Sequence[str], body: Iterable[Html], footer: str) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    head = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", title),
        tag("style", Html(style)),
    ]
    top = [tag("p", kind, kind="kicker"), tag("h1", title)]
    top += [tag("p", warning, kind="warning") for warning in warnings]
    return "\n".join([*head, "<body>", *top, *body, tag("footer", footer), "</body>\n</html>\n"])


def as_html(report: Report) -> str:
    body = [_facts(report.summary)]
    if report.conclusion:
        parts = (tag("section", tag("h3", t), _facts(facts)) for t, facts in report.conclusion)
        body += [tag("h2", "Conclusion"), *parts]
    if report.paths:
        body += [tag("h2", "The two paths"), _paths(report)]
    if failing := [run for run in report.runs if run.failures]:
        body += [tag("h2", "Failures"), _columns(_failures(run, report) for run in failing)]
    body += [tag("h2", "Timeline"), _columns(_timeline(run, report) for run in report.runs)]
    listed = tag("ul", *(tag("li", gap) for gap in report.gaps))
    body += [tag("h2", "Gaps"), listed if report.gaps else tag("p", document.NO_GAPS)]
    sections = (tag("section", tag("h3", title), _facts(facts)) for title, facts in report.evidence)
    body += [tag("h2", "Evidence"), _columns(sections)]
    body += [tag("h2", "Recompute this"), *(tag("pre", command) for command in report.commands)]
    body += [tag("h2", "Step by step"), _columns(map(_steps, report.runs))]
    return page("Incident report", report.headline, report.warnings, body, document.FOOTER)


def _columns(sections: Iterable[Html]) -> Html:
    return tag("div", *sections, kind="columns")


def _line(line: StyledLine) -> list[str]:
    pieces = (p for p in line if isinstance(p, str) or p.text)
    return [p if isinstance(p, str) else tag("span", p.text, kind=p.style) for p in pieces]


def _fact(fact: Fact) -> list[str]:
    return [*_line(fact.line), *(tag("div", *_line(line), kind="detail") for line in fact.details)]


def _facts(facts: Sequence[Fact]) -> Html:
    return tag("dl", *(x for f in facts for x in (tag("dt", f.label), tag("dd", *_fact(f)))))


def _badges(words: Iterable[str]) -> list[str]:
    """In words too, since paper may have no colour."""
    badges = (tag("span", word, kind=f"badge is-{word.split()[-1]}") for word in words if word)
    return [piece for badge in badges for piece in (badge, " ")]


def _link(link: StepLink) -> str:
    return tag("a", link.label, href=f"#{link.anchor}") if link.anchor else link.label


def _cell(links: Sequence[StepLink]) -> Html:
    lines = [tag("div", _link(link), " ", tag("span", link.done, kind="dim")) for link in links]
    return tag("td", *lines or [tag("span", "none", kind="dim")], kind="step")


def _paths(report: Report) -> Html:
    head = tag("tr", *(tag("th", run.title) for run in report.runs), tag("th", "What differs"))
    parts = [tag("table", tag("thead", head))]
    for matters, group in groupby(report.paths, lambda row: row.matters):
        rows = list(group)
        table = tag("table", *map(_path_row, rows))
        if not matters and len(rows) > 1:
            differing = sum(row.mark != "same" for row in rows)
            title = tag("span", f"{len(rows):,} steps, {differing:,} with a difference", kind="dim")
            table = tag("details", tag("summary", title), table, kind="fold")
        parts.append(table)
    return tag("div", *parts, kind="paths")


def _path_row(row: PathRow) -> Html:
    first, *others = map(_fact, row.notes)
    notes = [*_badges([MARK_WORDS[row.mark]]), *first, *(tag("div", *note) for note in others)]
    return tag("tr", _cell(row.a), _cell(row.b), tag("td", *notes), kind=row.mark)


def _title(run: RunView, report: Report) -> list[Html]:
    return [tag("h3", run.title)] if len(report.runs) > 1 else []


def _failures(run: RunView, report: Report) -> Html:
    rows = []
    for first, *others in run.failures:
        links = (piece for row in others for piece in (" ", _link(row.link)))
        also = [tag("div", "The same error at", *links, kind="also")] if others else []
        rows.append(tag("div", _row(first._replace(kind="same", badges=[])), *also))
    if len(rest := rows[_FIRST_FAILURES:]) > 1:
        more = tag("summary", tag("span", plural(len(rest), "other failure"), kind="dim"))
        rows[_FIRST_FAILURES:] = [tag("details", more, *rest, kind="fold")]
    omitted = _more(run.failures_omitted, "failure")
    return tag("section", *_title(run, report), *rows, *omitted, kind="timeline")


def _timeline(run: RunView, report: Report) -> Html:
    return tag("section", *_title(run, report), *map(_row, run.timeline), kind="timeline")


def _row(row: TimelineRow | Fold) -> Html:
    if isinstance(row, Fold):
        summary = tag("summary", tag("span", *_line(row.title)), _bar(row.bar))
        inside = tag("div", *map(_row, row.rows), *_more(row.omitted, "step"))
        kind, is_open = (
            "fold agent" if row.is_agent else "fold",
            {"open": ""} if row.is_open else {},
        )
        return tag("details", summary, inside, kind=kind, **is_open)
    cells = [
        tag("div", _link(row.link), kind="label"),
        tag("div", *_badges(row.badges), *_line(row.done), kind="done"),
        tag("div", row.timing, kind="timing"),
    ]
    return tag("div", *cells, _bar(row.bar), kind=f"row {row.kind}")


def _bar(bar: Bar | None) -> Html:
    if bar is None:
        return Html("")
    start, width = (min(max(share, 0), 1) for share in bar)
    style = f"margin-left:{start:.2%};width:{min(width, 1 - start):.2%}"
    return tag("span", tag("span", kind="bar", style=style), kind="track")


def _steps(run: RunView) -> Html:
    steps = [*map(_step, run.steps), *_more(run.omitted, "step")]
    return tag("section", tag("h3", run.title), _facts(run.facts), *steps, kind="steps")


def _step(step: StepView) -> Html:
    label = tag("span", step.label, kind="bold")
    summary = tag("summary", label, " ", *_badges(step.badges), *_line(step.done))
    passages = []
    for heading, text, omitted in step.passages:
        shown = [] if text is None else [tag("pre", text)]
        passages += [tag("h4", heading), *shown, *_more(omitted, "character")]
    is_open = {"open": ""} if step.mark == "cause" else {}
    # A link to something inside a closed <details> opens it.
    inside = tag("div", *passages, id=step.anchor)
    return tag("details", summary, inside, _facts(step.facts), kind=step.mark, **is_open)


def _more(count: int, noun: str) -> list[Html]:
    return [tag("p", note, kind="dim") for note in document.omitted_note(count, noun)]
