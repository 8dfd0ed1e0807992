"""The report on a whole store: what `triage` and `drift` say, with charts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentrr import __version__
from agentrr.analysis.drift.decisions import decision_path
from agentrr.analysis.drift.summary import Drift, drift
from agentrr.analysis.drift.tree import Node
from agentrr.analysis.drift.trials import Question
from agentrr.analysis.scope import Scope
from agentrr.analysis.triage.groups import Interval, failures_over_time, triage
from agentrr.analysis.triage.patterns import own_patterns
from agentrr.model.run import short_id
from agentrr.query.database import open_database
from agentrr.settings import load_settings
from agentrr.store.catalog import Catalog
from agentrr_cli import options
from agentrr_cli.render import drift as drift_words
from agentrr_cli.render import triage as triage_words
from agentrr_cli.render.figures import outcomes_text, percent, period
from agentrr_cli.render.path_tree import node_facts, steps_text
from agentrr_cli.render.terminal import abridge, plural
from agentrr_cli.report.charts import Bar, bar_chart, time_chart, tree_chart
from agentrr_cli.report.html_page import Html

_GROUPS, _TASKS, _BUNDLES = 15, 5, 20
_COLUMNS = 60
_TITLE = 80
_ALL = 10**9


class Item(NamedTuple):
    """An entry of a list. Every text in it may come from a trace."""

    title: str
    text: str = ""
    command: str = ""
    depth: int = 0


@dataclass(frozen=True)
class Chapter:
    title: str
    items: list[Item]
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
    own = own_patterns(settings)
    path, decided_in = decision_path(decision, settings)
    question = Question(scope, by, path, success)
    with open_database(catalog) as database:
        found = triage(database, scope, own)
        intervals = failures_over_time(database, found, _COLUMNS)
        drifted = drift(database, question, _TASKS)
    view = triage_words.TriageView(found, scope, store, settings.path if settings and own else None)
    shared = _flags(where=where, config=config)
    asked = _flags(by=by, decision=decision, success=success)
    commands = [["triage", *shared], ["drift", *shared, *asked], ["verify"]]
    chapters = [
        _failures(view, intervals, _ALL if full else _GROUPS),
        _reproducibility(view),
        _agreement(drifted, question, decided_in),
        *_tasks(drifted, _ALL if full else _TASKS),
        *([_paths(drifted.tree, drifted)] if drifted.tree else []),
        _evidence(catalog, store, commands, _ALL if full else _BUNDLES),
    ]
    warnings = [f"Bundle {p.name} is damaged, and its runs are left out." for p in catalog.damaged]
    return Overview(triage_words.headline(found), warnings, chapters)


def _flags(**given: object) -> list[str]:
    return [word for name, value in given.items() if value for word in (f"--{name}", str(value))]


def _more(count: int, most: int, noun: str) -> list[Item]:
    return [Item(f"{plural(count - most, f'more {noun}')}; --full shows all.")] * (count > most)


def _failures(view: triage_words.TriageView, intervals: list[Interval], most: int) -> Chapter:
    groups = view.found.failures
    items, bars = [], []
    for group in groups[:most]:
        title, figure = triage_words.title(group), f"{group.runs:,} ({percent(group.share)})"
        facts = [f"{group.pattern}: {triage_words.counts(group)}"]
        facts += [f"{label} {text}" for label, text in triage_words.details(group).items()]
        items.append(Item(title, ". ".join(facts), view.command(group.id)))
        bars.append(Bar(title, group.share, figure))
    charts = [time_chart(intervals)] if intervals else []
    if bars:
        charts.append(bar_chart("Runs in each group", bars[:_GROUPS], "red", bars[0].share))
    when = period(view.found.first_ns, view.found.last_ns)
    notes = [f"The runs started {when}."] * bool(when) + view.notes()
    notes += [f"Only the runs where {view.scope.where}."] * bool(view.scope.where)
    return Chapter("Failures", items + _more(len(groups), most, "group"), notes, charts)


def _reproducibility(view: triage_words.TriageView) -> Chapter:
    found, items = view.found, []
    for pattern, text in triage_words.obstacles(found).items():
        runs = found.patterns[pattern]
        items.append(Item(f"{pattern}: {plural(runs, 'run')} ({percent(runs / found.runs)})", text))
    note = "These are not failures." if items else "Nothing was found."
    return Chapter("What keeps runs from being reproducible", items, [note])


def _agreement(found: Drift, question: Question, settings: Path | None) -> Chapter:
    items, bars = [], []
    for title, agreed in (("Decision", found.decision), ("Tool path", found.path)):
        items.append(Item(title, drift_words.agreement_text(agreed, title.lower())))
        if agreed:
            rate = agreed.runs
            label = f"{title} agrees, with its 95% interval"
            bars.append(Bar(label, rate.rate, percent(rate.rate), (rate.low, rate.high)))
    if found.decision_fields:
        items.insert(1, Item("Decisions", outcomes_text(found.decisions, found.runs)))
    if found.success:
        items.append(Item("Success", ". ".join(drift_words.success_lines(found.success))))
        bars += [Bar(f"pass^{p.k}", p.value, f"{p.value:.3f}") for p in found.success.pass_k]
    notes = [drift_words.headline(found, question), *drift_words.notes(found, question, settings)]
    charts = [bar_chart("Agreement within a task", bars, "blue")] if bars else []
    return Chapter("Drift", items, [" ".join(notes)], charts)


def _tasks(found: Drift, most: int) -> Iterator[Chapter]:
    for heading, tasks in drift_words.task_lists(found).items():
        items = [
            Item(
                abridge(t.task, _TITLE),
                f"{drift_words.task_text(t)}; see {', '.join(map(short_id, t.examples))}",
            )
            for t in tasks[:most]
        ]
        title = f"{heading} ({plural(len(tasks), 'task')})"
        yield Chapter(title, items + _more(len(tasks), most, "task"))


def _paths(root: Node, found: Drift) -> Chapter:
    def branches(node: Node, depth: int) -> Iterator[Item]:
        facts = [plural(node.runs, "run"), *node_facts(node, found)]
        facts += [f"runs of {plural(node.split_tasks, 'task')} part here"] * bool(node.split_tasks)
        yield Item(steps_text(node, node is root), "; ".join(facts), depth=depth)
        for child in node.children:
            yield from branches(child, depth + 1)
        if node.children and node.other_branches:
            others = plural(node.other_branches, "other branch", "other branches")
            yield Item(others, plural(node.other_runs, "run"), depth=depth + 1)

    note = "Tools joined by a plus ran side by side."
    return Chapter("Paths taken", list(branches(root, 0)), [note], [tree_chart(root)])


def _evidence(catalog: Catalog, store: Path, commands: list[list[str]], most: int) -> Chapter:
    replaced = set(catalog.replaced)
    bundles = [
        Item(name, f"{plural(known.counts.runs, 'run')}, root {known.root}")
        for name, known in catalog.bundles.items()
        if name not in replaced
    ]
    items = bundles[:most] + _more(len(bundles), most, "bundle")
    titles = "Recompute the failures", "Recompute the drift", "Check the bundles"
    items += [
        Item(title, command=options.command_line(store, *words))
        for title, words in zip(titles, commands, strict=True)
    ]
    return Chapter(
        "Evidence", items, ["These bundles were read, but not verified for this report."]
    )
