"""Put a report together, for one run or for the comparison of two."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.runs import Comparison
from agentrr.diff.level import Level
from agentrr.evidence.audit import Audit, Trust, audit
from agentrr.model import Run, Span, gaps
from agentrr.store.references import RunFinder
from agentrr_cli.options import command_line
from agentrr_cli.render import verify, wording
from agentrr_cli.render.finding import (
    MOST_FIELDS,
    Fact,
    cause_and_reason,
    describe,
    difference_fact,
)
from agentrr_cli.render.run import call_counts
from agentrr_cli.render.terminal import Styled, abridge, plural, progress
from agentrr_cli.report.document import Mark, PathRow, Report, StepLink
from agentrr_cli.report.steps import MOST_STEPS, RunViewer, anchor, facts

_MOST_FINDINGS = 10


class AuditedRuns(NamedTuple):
    runs: list[Run]
    by_run: list[list[Audit]]  # of the bundles that each run is in
    audits: list[Audit]  # one for each bundle
    trust: Trust

    def failures(self) -> list[str]:
        """Where the evidence falls short of what the user demanded."""
        failed = (found for found in self.audits if not found.ok)
        lines = [f"bundle {found.path} failed its check: {found.findings[0]}" for found in failed]
        for run, audits in zip(self.runs, self.by_run, strict=True):
            if not audits and (self.trust.signers or self.trust.tsa_ca):
                lines.append(f"{run.title} is in no bundle, so nobody has signed it")
        return lines


def audit_runs(finder: RunFinder, references: Sequence[str], trust: Trust) -> AuditedRuns:
    """Find the runs, and check each bundle that they are in once."""
    located = [finder.locate(reference) for reference in references]
    audits, here = {}, Path.cwd()
    with progress() as report:
        for path in dict.fromkeys(path for _, paths in located for path in paths):
            # A report is passed on, so it should not show its author's home folder.
            shown = path.relative_to(here) if path.is_relative_to(here) else path
            audits[path] = audit(shown, trust, None, report)
    by_run = [[audits[path] for path in paths] for _, paths in located]
    return AuditedRuns([run for run, _ in located], by_run, list(audits.values()), trust)


def single_report(audited: AuditedRuns, store: Path, again: list[list[str]], full: bool) -> Report:
    """`again` has the words of each command that recomputes the report."""
    (run,) = audited.runs
    failed = wording.abridged_list([step.label for step in run.steps if step.error is not None])
    ending = "has no recorded outcome" if run.outcome is None else "answered"
    headline = f"{run.title} {'failed' if run.error is not None else ending}"
    if result := run.error if run.error is not None else run.outcome:
        headline += f": {abridge(result, 120)}"
    places = {gap: [span.label for span in run.spans if gap in span.gaps] for gap in run.gaps}
    forked = [wording.fork_warning(run.title)] if run.origin == "forked" else []
    return Report(
        headline=headline,
        warnings=forked + _evidence_warnings(audited),
        summary=facts(steps=call_counts(run), failed_steps=failed or "none"),
        runs=[RunViewer(run, 0, {}, full).view(run.title, _length(run))],
        gaps=[
            gaps.describe(gap) + (f" (at {wording.abridged_list(labels, 4)})" if labels else "")
            for gap, labels in places.items()
        ],
        evidence=_evidence(audited, [run.title]),
        commands=_commands(audited, store, again),
    )


def comparison_report(
    comparison: Comparison,
    audited: AuditedRuns,
    store: Path,
    again: list[list[str]],
    settings_note: str | None,
    full: bool,
) -> Report:
    finding = describe(comparison, settings_note, full=full, gaps=False)
    table, runs = PathTable(comparison, full), (comparison.a, comparison.b)
    marks, scale = table.marks(), max(map(_length, runs))
    views = [
        RunViewer(run, side, marks, full).view(comparison.titles[side], scale)
        for side, run in enumerate(runs)
    ]
    level, caution = comparison.options.level.value, finding.caution
    if caution is None and comparison.decisive is not None:
        caution = "From recordings alone a cause is a suspect; only re-running confirms it."
    return Report(
        headline=finding.headline,
        warnings=[*dict.fromkeys(finding.warnings), *_evidence_warnings(audited)],
        summary=finding.explanation + finding.context + facts(level=level, caution=caution),
        runs=views,
        paths=list(table.rows({step.anchor for view in views for step in view.steps})),
        gaps=[wording.gap_line(comparison, gap) for gap in comparison.gaps],
        evidence=_evidence(audited, comparison.titles),
        commands=_commands(audited, store, again),
    )


def _length(run: Run) -> int:
    return (run.end_ns or 0) - (run.start_ns or 0)


def _commands(audited: AuditedRuns, store: Path, again: list[list[str]]) -> list[str]:
    checks, trust = [], audited.trust
    for found in audited.audits:
        words = ["verify", found.path, "--root", found.root or ""]
        words += ["--allow-subset"] if found.subset else []
        for flag, path in (("--signers", trust.signers), ("--tsa-ca", trust.tsa_ca)):
            words += [flag, str(path)] if path else []
        checks.append(words)
    return [command_line(store, *words) for words in checks + again]


def _evidence_warnings(audited: AuditedRuns) -> list[str]:
    lines = []
    for run, audits in zip(audited.runs, audited.by_run, strict=True):
        if run.origin == "redacted":
            lines.append(f"{run.title} is redacted: some of its values are pseudonyms.")
        if not all(found.ok for found in audits):
            lines.append(f"The evidence for {run.title} FAILED its check; see Evidence.")
    return list(dict.fromkeys(lines))


def _evidence(audited: AuditedRuns, titles: Sequence[str]) -> list[tuple[str, list[Fact]]]:
    sections = []
    bundles: dict[str, tuple[Audit, list[str]]] = {}
    for title, audits in zip(titles, audited.by_run, strict=True):
        for found in audits:
            bundles.setdefault(found.path, (found, []))[1].append(title)
        if not audits:
            state = Styled("read from a file that is in no bundle: nothing seals it", "yellow")
            sections.append((title, [Fact("State", [state])]))
    for found, names in bundles.values():
        listed = [Fact("State", [verify.headline(found, audited.trust)])]
        listed += [Fact(label, [line]) for label, line in verify.facts(found)]
        for finding in found.findings[:_MOST_FINDINGS]:
            listed.append(Fact("Finding", [Styled(finding.code, "red"), f" {finding}"]))
        listed += facts(bundle=found.path, root=found.root)
        sections.append((" and ".join(dict.fromkeys(names)), listed))
    return sections


_MOST_EQUAL = 12
_DOWNSTREAM = "downstream of the change; no difference of its own"


class PathTable:
    def __init__(self, comparison: Comparison, full: bool) -> None:
        self._comparison, self._full = comparison, full
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        self._reached = set(comparison.reached if is_strict else ())
        self._no_difference = "no difference" if is_strict else "no difference at this level"
        self._by_row = {entry: found for entry, found in comparison.by_entry.items() if found}

    def marks(self) -> dict[Span, Mark]:
        rows = (row for row in self._comparison.pairs if row in self._by_row)
        return {step: self._mark(row) for row in rows for step in row.attempts_a + row.attempts_b}

    def rows(self, anchors: Collection[str]) -> Iterator[PathRow]:
        """`anchors` are those of the steps that the report shows."""
        entries = list(self._comparison.by_entry)
        differing = [entry for entry in entries if entry in self._by_row]
        shown = {*differing[:MOST_STEPS], *(e for e in differing if self._mark(e) == "cause")}
        for is_shown, group in groupby(entries, lambda entry: self._full or entry in shown):
            stretch = list(group)
            hidden = sum(entry in self._by_row for entry in stretch)
            if is_shown or (len(stretch) <= _MOST_EQUAL and not hidden):
                yield from (self._row(entry, anchors) for entry in stretch)
            else:
                cells = [StepLink(plural(len(stretch), "step"), None)]
                note = Fact("", [f"{hidden:,} of them differ; --full shows them"])
                yield PathRow(cells, cells, "same", [note if hidden else self._alike()])

    def _row(self, entry: StepPair | str, anchors: Collection[str]) -> PathRow:
        def cells(side: int, steps: Sequence[Span]) -> list[StepLink]:
            places = ((abridge(step.label, 120), anchor(side, step)) for step in steps)
            return [StepLink(label, place if place in anchors else None) for label, place in places]

        most_fields = None if self._full else MOST_FIELDS
        notes = [
            difference_fact(self._comparison, difference, cause_and_reason(difference), most_fields)
            for difference in self._by_row.get(entry, ())
        ]
        if isinstance(entry, str):
            links = [StepLink(entry, None)]
            return PathRow(links, links, self._mark(entry), notes)
        a, b = cells(0, entry.attempts_a), cells(1, entry.attempts_b)
        has_gap = any(step.gaps for step in entry.attempts_a + entry.attempts_b)
        if not notes and entry in self._reached:
            notes = [Fact("", [Styled(_DOWNSTREAM, "dim")])]
        return PathRow(a, b, self._mark(entry), notes or [self._alike(has_gap)])

    def _alike(self, has_gap: bool = True) -> Fact:
        doubt = ", as far as recorded" if has_gap and self._comparison.gaps else ""
        return Fact("", [Styled(self._no_difference + doubt, "dim")])

    def _mark(self, entry: StepPair | str) -> Mark:
        differences = self._by_row.get(entry, [])
        if self._comparison.decisive in differences:
            return "cause"
        if any(difference.cause for difference in differences):
            return "origin"
        return "effect" if differences else "same"
