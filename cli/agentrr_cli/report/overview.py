"""The report on a whole store: what `triage` and `drift` say, with charts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentrr import __version__
from agentrr.analysis.drift.buckets import DriftRequest
from agentrr.analysis.drift.decisions import decision_options
from agentrr.analysis.drift.summary import Drift
from agentrr.analysis.drift.tree import PathNode
from agentrr.analysis.overview import summarize_store
from agentrr.analysis.triage.groups import TimeSlot
from agentrr.analysis.triage.patterns import triage_request
from agentrr.model import short_id
from agentrr.query.scope import Scope
from agentrr.settings import load_settings
from agentrr.store.catalog import Catalog
from agentrr_cli import options
from agentrr_cli.render import drift as drift_words
from agentrr_cli.render import triage as triage_words
from agentrr_cli.render.figures import decisions_text, percent, period
from agentrr_cli.render.path_tree import node_facts, steps_text
from agentrr_cli.render.terminal import abridge, plural
from agentrr_cli.report.charts import Bar, bar_chart, time_chart, tree_chart
from agentrr_cli.report.html_page import Html, page, tag
from agentrr_cli.report.markdown import document, text

_GROUPS, _TASKS, _BUNDLES = 15, 5, 20
_TITLE = 80
_ALL = 10**9


class ListItem(NamedTuple):
    """An entry of a list. Every text in it may come from a trace."""

    title: str
    text: str = ""
    command: str = ""
    depth: int = 0


@dataclass(frozen=True)
class Chapter:
    title: str
    items: list[ListItem]
    notes: list[str] = field(default_factory=list)
    charts: list[Html] = field(default_factory=list)


@dataclass(frozen=True)
class Overview:
    headline: str
    warnings: list[str]
    chapters: list[Chapter]
    footer: str = f"Made by agentrr {__version__}."


def store_overview(
    catalog: Catalog,
    store: Path,
    config: Path | None,
    *,
    where: str | None = None,
    by: str | None = None,
    decision: str | None = None,
    success: str | None = None,
    full: bool = False,
) -> Overview:
    """The options are those of `triage` and `drift`. `full` lists every group, task and bundle."""
    settings, scope = load_settings(config), Scope(where)
    triage = triage_request(scope, settings, success=success)
    comparing, file = decision_options(decision, settings)
    request = DriftRequest(scope, by, comparing, success, settings_file=file)
    summary = summarize_store(catalog, triage, request)
    view, drift = triage_words.TriageView(summary.triage, triage, store), summary.drift
    shared = _flags(where=where, config=config)
    asked = _flags(by=by, decision=decision, success=success)
    commands = [
        ["triage", *shared, *_flags(success=success)],
        ["drift", *shared, *asked],
        ["verify"],
    ]
    chapters = [
        _failures(view, summary.over_time, _ALL if full else _GROUPS),
        _reproducibility(view),
        _agreement(drift, request),
        *_tasks(drift, _ALL if full else _TASKS),
        *([_paths(drift.tree, drift)] if drift.tree else []),
        _evidence(catalog, store, commands, _ALL if full else _BUNDLES),
    ]
    warnings = [f"Bundle {p.name} is damaged, and its runs are left out." for p in catalog.damaged]
    return Overview(triage_words.headline(summary.triage), warnings, chapters)


def _flags(**values: object) -> list[str]:
    return [word for name, value in values.items() if value for word in (f"--{name}", str(value))]


def _more(count: int, most: int, noun: str) -> list[ListItem]:
    if count <= most:
        return []
    return [ListItem(f"{plural(count - most, f'more {noun}')}; --full shows all.")]


def _failures(view: triage_words.TriageView, slots: list[TimeSlot], most: int) -> Chapter:
    groups = view.found.failures
    items, bars = [], []
    for group in groups[:most]:
        title, figure = triage_words.title(group), f"{group.runs:,} ({percent(group.share)})"
        facts = [f"{group.pattern}: {triage_words.counts(group)}"]
        facts += [f"{label} {text}" for label, text in triage_words.details(group)]
        items.append(ListItem(title, ". ".join(facts), view.command(group.id)))
        bars.append(Bar(title, group.share, figure))
    charts = [time_chart(slots)] if slots else []
    if bars:
        widest = max(bar.share for bar in bars[:_GROUPS])
        charts.append(bar_chart("Runs in each group", bars[:_GROUPS], "red", widest))
    when = period(view.found.first_ns, view.found.last_ns)
    notes = [f"The runs started {when}."] if when else []
    notes += view.notes()
    if where := view.request.scope.where:
        notes.append(f"Only the runs where {where}.")
    return Chapter("Failures", items + _more(len(groups), most, "group"), notes, charts)


def _reproducibility(view: triage_words.TriageView) -> Chapter:
    found, items = view.found, []
    for pattern, line in triage_words.reproducibility_lines(found).items():
        runs = found.patterns[pattern]
        title = f"{pattern}: {plural(runs, 'run')} ({percent(runs / found.runs)})"
        items.append(ListItem(title, line))
    note = "These are not failures." if items else "Nothing was found."
    return Chapter("What keeps runs from being reproducible", items, [note])


def _agreement(found: Drift, request: DriftRequest) -> Chapter:
    items, bars = [], []
    for title, agreed in (("Decision", found.decision), ("Tool path", found.path)):
        items.append(ListItem(title, drift_words.agreement_text(agreed, title.lower())))
        if agreed:
            rate = agreed.runs
            label = f"{title} agrees, with its 95% interval"
            bars.append(Bar(label, rate.rate, percent(rate.rate), (rate.low, rate.high)))
    if found.decision_fields:
        items.insert(1, ListItem("Decisions", decisions_text(found.decisions, found.runs)))
    if found.success:
        items.append(ListItem("Success", ". ".join(drift_words.success_lines(found.success))))
        bars += [Bar(f"pass^{p.k}", p.value, f"{p.value:.3f}") for p in found.success.pass_k]
    notes = [drift_words.headline(found, request), *drift_words.notes(found, request)]
    charts = [bar_chart("Agreement within a task", bars, "blue")] if bars else []
    return Chapter("Drift", items, [" ".join(notes)], charts)


def _tasks(found: Drift, most: int) -> Iterator[Chapter]:
    for heading, tasks in drift_words.task_lists(found).items():
        items = [
            ListItem(
                abridge(t.task, _TITLE),
                f"{drift_words.task_text(t)}; see {', '.join(map(short_id, t.examples))}",
            )
            for t in tasks[:most]
        ]
        title = f"{heading} ({plural(len(tasks), 'task')})"
        yield Chapter(title, items + _more(len(tasks), most, "task"))


def _paths(root: PathNode, found: Drift) -> Chapter:
    def branches(node: PathNode, depth: int) -> Iterator[ListItem]:
        facts = [plural(node.runs, "run"), *node_facts(node, found)]
        if node.split_tasks:
            facts.append(f"runs of {plural(node.split_tasks, 'task')} part here")
        yield ListItem(steps_text(node, node is root), "; ".join(facts), depth=depth)
        for child in node.children:
            yield from branches(child, depth + 1)
        if node.children and node.other_branches:
            others = plural(node.other_branches, "other branch", "other branches")
            yield ListItem(others, plural(node.other_runs, "run"), depth=depth + 1)

    note = "Tools joined by a plus ran side by side."
    return Chapter("Paths taken", list(branches(root, 0)), [note], [tree_chart(root)])


def _evidence(catalog: Catalog, store: Path, commands: list[list[str]], most: int) -> Chapter:
    bundles = [
        ListItem(name, f"{plural(known.counts.runs, 'run')}, root {known.root}")
        for name, known in catalog.stored.items()
        if name not in catalog.replaced
    ]
    items = bundles[:most] + _more(len(bundles), most, "bundle")
    titles = "Recompute the failures", "Recompute the drift", "Check the bundles"
    items += [
        ListItem(title, command=options.command_line(store, *words))
        for title, words in zip(titles, commands, strict=True)
    ]
    return Chapter(
        "Evidence", items, ["These bundles were read, but not verified for this report."]
    )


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
