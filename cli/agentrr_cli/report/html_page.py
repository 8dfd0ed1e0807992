"""A report as one page. It has no script, and its policy forbids loading anything."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from agentrr_cli.render.finding import Fact, StyledLine
from agentrr_cli.render.terminal import visible
from agentrr_cli.report import document
from agentrr_cli.report.document import MARK_WORDS, Mark, Report, RunView, StepLink, StepView

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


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
    body += [tag("h2", "Timeline"), _columns(map(_timeline, report.runs))]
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
    return [p if isinstance(p, str) else tag("span", p.text, kind=p.style) for p in line]


def _fact(fact: Fact) -> list[str]:
    return [*_line(fact.line), *(tag("div", *_line(line), kind="detail") for line in fact.details)]


def _facts(facts: Sequence[Fact]) -> Html:
    return tag("dl", *(x for f in facts for x in (tag("dt", f.label), tag("dd", *_fact(f)))))


def _badge(mark: Mark) -> list[str]:
    """In words too, since paper may have no colour."""
    return [tag("span", MARK_WORDS[mark], kind="badge"), " "] if MARK_WORDS[mark] else []


def _cell(cells: Sequence[StepLink]) -> Html:
    links = (tag("a", c.label, href=f"#{c.anchor}") if c.anchor else c.label for c in cells)
    return tag("td", *[tag("div", link) for link in links] or [tag("span", "none", kind="dim")])


def _paths(report: Report) -> Html:
    head = tag("tr", *(tag("th", run.title) for run in report.runs), tag("th", "What differs"))
    rows = []
    for row in report.paths:
        first, *others = map(_fact, row.notes)
        notes = tag("td", *_badge(row.mark), *first, *(tag("div", *note) for note in others))
        rows.append(tag("tr", _cell(row.a), _cell(row.b), notes, kind=row.mark))
    return tag("table", tag("thead", head), tag("tbody", *rows), kind="paths")


def _timeline(run: RunView) -> Html:
    rows = []
    for step in run.steps:
        bar = []
        if step.bar is not None:
            start, width = (min(max(share, 0), 1) for share in step.bar)
            bar = [tag("div", kind="bar", style=f"margin-left:{start:.2%};width:{width:.2%}")]
        cells = _cell([StepLink(step.label, step.anchor)]), tag("td", *bar)
        rows.append(tag("tr", *cells, tag("td", step.timing, kind="timing"), kind=step.mark))
    table = tag("table", *rows, kind="timeline")
    return tag("section", tag("h3", run.title), table, *_more(run.omitted, "step"))


def _steps(run: RunView) -> Html:
    steps = [*map(_step, run.steps), *_more(run.omitted, "step")]
    return tag("section", tag("h3", run.title), _facts(run.facts), *steps)


def _step(step: StepView) -> Html:
    summary = tag("summary", step.label, " ", *_badge(step.mark))
    passages = []
    for heading, text, omitted in step.passages:
        shown = [] if text is None else [tag("pre", text)]
        passages += [tag("h4", heading), *shown, *_more(omitted, "character")]
    is_open = {"open": ""} if step.mark in ("cause", "failed") else {}
    # A link to something inside a closed <details> opens it.
    inside = tag("div", *passages, id=step.anchor)
    return tag("details", summary, inside, _facts(step.facts), kind=step.mark, **is_open)


def _more(count: int, noun: str) -> list[Html]:
    return [tag("p", note, kind="dim") for note in document.omitted_note(count, noun)]
