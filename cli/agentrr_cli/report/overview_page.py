"""The report on a store as one HTML page, or without its charts as Markdown."""

from agentrr_cli.report.html_page import Html, page, tag
from agentrr_cli.report.markdown import document, text
from agentrr_cli.report.overview import ListItem, Overview


def overview_html(overview: Overview) -> str:
    body = []
    for chapter in overview.chapters:
        body += [tag("h2", chapter.title), *(tag("p", note) for note in chapter.notes)]
        body += [*chapter.charts, *map(_item, chapter.items)]
    return page("Store report", overview.headline, overview.warnings, body, overview.footer)


def _item(item: ListItem) -> Html:
    words = [tag("span", item.title, kind="bold"), " \u2002", tag("span", item.text, kind="dim")]
    command = [tag("pre", item.command)] if item.command else []
    return tag("div", *words, *command, style=f"margin:.35rem 0 .35rem {1.5 * item.depth:g}rem")


def overview_markdown(overview: Overview) -> str:
    blocks = []
    for chapter in overview.chapters:
        blocks += [f"## {text(chapter.title)}", *map(text, chapter.notes)]
        blocks.append("\n".join(map(_bullet, chapter.items)))
    return document(overview.headline, overview.warnings, blocks, overview.footer)


def _bullet(item: ListItem) -> str:
    line = "  " * item.depth + "- " + " \u2014 ".join(map(text, filter(None, item[:2])))
    # A command is one printable line, so indenting it is enough to make it code.
    return f"{line}\n\n      {item.command}\n" if item.command else line
