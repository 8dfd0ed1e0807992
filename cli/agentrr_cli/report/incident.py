"""Put a report together, for one run or for the comparison of two."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agentrr.compare.runs import Comparison
from agentrr.decision.writes import ToolEffects
from agentrr.evidence.audit import Audit, Trust, audit
from agentrr.model import Run, gaps
from agentrr.store.references import RunFinder
from agentrr_cli.options import command_line
from agentrr_cli.render import verify, wording
from agentrr_cli.render.finding import (
    Fact,
    describe,
)
from agentrr_cli.render.run import call_counts
from agentrr_cli.render.story import Entry
from agentrr_cli.render.story_text import FAILED, WROTE, totals
from agentrr_cli.render.summary import fitted, gist
from agentrr_cli.render.terminal import Styled, progress
from agentrr_cli.report.document import Report
from agentrr_cli.report.paths import PathTable
from agentrr_cli.report.steps import RunViewer, facts

_MOST_FINDINGS = 10
_HEADLINE, _END = 70, 300  # columns of the outcome in the headline, and below it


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


def single_report(
    audited: AuditedRuns, store: Path, again: list[list[str]], effects: ToolEffects, full: bool
) -> Report:
    """`again` has the words of each command that recomputes the report."""
    (run,) = audited.runs
    viewer = RunViewer(run, 0, {}, effects, full)
    ending = "has no recorded outcome" if run.outcome is None else "answered"
    headline = f"{run.title} {'failed' if run.error is not None else ending}"
    if result := run.error if run.error is not None else run.outcome:
        headline += f": {fitted(gist(result), _HEADLINE)}"
    places = {gap: [span.label for span in run.spans if gap in span.gaps] for gap in run.gaps}
    forked = [wording.fork_warning(run.title)] if run.origin == "forked" else []
    return Report(
        headline=headline,
        warnings=forked + _evidence_warnings(audited),
        summary=_about(run, viewer.entries, effects),
        runs=[viewer.view(run.title, _length(run))],
        gaps=[
            gaps.describe(gap) + (f" (at {wording.abridged_list(labels, 4)})" if labels else "")
            for gap, labels in places.items()
        ],
        evidence=_evidence(audited, [run.title]),
        commands=_commands(audited, store, again),
    )


def _about(run: Run, entries: Sequence[Entry], effects: ToolEffects) -> list[Fact]:
    asked, answered = (fitted(gist(text), _END) for text in (run.input, run.outcome))
    steps = call_counts(run) + ("" if any(entry.failed for entry in entries) else "; none failed")
    ends = facts(input=asked, outcome=answered if len(answered) > _HEADLINE or run.error else None)
    marks = f" {FAILED}{WROTE}"  # a terminal's; a report has words for them
    counted = [Fact(label.rstrip(marks), line) for label, line in totals(run, entries, effects)]
    return ends + facts(steps=steps) + counted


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
        RunViewer(run, side, marks, comparison.effects, full).view(comparison.titles[side], scale)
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
