"""Put a report together, for one run or for the comparison of two."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentrr import __version__
from agentrr.compare.runs import Comparison
from agentrr.evidence.audit import Audit, Trust
from agentrr.model import gaps
from agentrr.model.run import Run
from agentrr_cli.render import verify, wording
from agentrr_cli.render.finding import Fact, describe
from agentrr_cli.render.terminal import Styled, abridge, plural
from agentrr_cli.report.document import EvidenceSection, Report
from agentrr_cli.report.paths import PathTable
from agentrr_cli.report.steps import RunViewer, facts

_MOST_FINDINGS = 10
_FOOTER = (
    f"Made by agentrr {__version__}. This page is a reading of the evidence, not the evidence: "
    f"anyone can edit it, so run the commands. {verify.LIMIT}"
)


@dataclass(frozen=True)
class AuditedRun:
    run: Run
    audits: list[Audit]  # of the bundles that it is in


def single_report(subject: AuditedRun, trust: Trust, commands: list[str], full: bool) -> Report:
    run, steps = subject.run, subject.run.steps
    failed = [step.label for step in steps if step.error is not None]
    ending = "has no recorded outcome" if run.outcome is None else "answered"
    headline = f"{run.title} {'failed' if run.error is not None else ending}"
    if result := run.error if run.error is not None else run.outcome:
        headline += f": {abridge(result, 120)}"
    calls = [sum(step.kind == kind for step in steps) for kind in ("llm", "tool")]
    places = {gap: [span.label for span in run.spans if gap in span.gaps] for gap in run.gaps}
    forked = [wording.fork_warning(run.title)] if run.origin == "forked" else []
    return Report(
        headline=headline,
        warnings=forked + _evidence_warnings([subject]),
        summary=facts(
            steps=f"{plural(calls[0], 'model call')}, {plural(calls[1], 'tool call')}",
            failed_steps=wording.abridged_list(failed) or "none",
        ),
        runs=[RunViewer(run, 0, {}, full).view(run.title, _length(run))],
        gaps=[
            gaps.describe(gap) + (f" (at {wording.abridged_list(labels, 4)})" if labels else "")
            for gap, labels in places.items()
        ],
        evidence=_evidence([subject], [run.title], trust),
        commands=commands,
        footer=_FOOTER,
    )


def comparison_report(
    comparison: Comparison,
    subjects: Sequence[AuditedRun],
    trust: Trust,
    commands: list[str],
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
        warnings=[*dict.fromkeys(finding.warnings), *_evidence_warnings(subjects)],
        summary=finding.explanation + finding.context + facts(level=level, caution=caution),
        runs=views,
        paths=list(table.rows({step.anchor for view in views for step in view.steps})),
        gaps=[wording.gap_line(comparison, gap) for gap in comparison.gaps],
        evidence=_evidence(subjects, comparison.titles, trust),
        commands=commands,
        footer=_FOOTER,
    )


def _length(run: Run) -> int:
    return (run.end_ns or 0) - (run.start_ns or 0)


def _evidence_warnings(subjects: Sequence[AuditedRun]) -> list[str]:
    found = []
    for subject in subjects:
        title = subject.run.title
        if subject.run.origin == "redacted":
            found.append(f"{title} is redacted: some of its values are pseudonyms.")
        if not all(audit.ok for audit in subject.audits):
            found.append(f"The evidence for {title} FAILED its check; see Evidence.")
    return list(dict.fromkeys(found))


def _evidence(
    subjects: Sequence[AuditedRun], titles: Sequence[str], trust: Trust
) -> list[EvidenceSection]:
    sections = []
    bundles: dict[str, tuple[Audit, list[str]]] = {}
    for subject, title in zip(subjects, titles, strict=True):
        for audit in subject.audits:
            bundles.setdefault(audit.path, (audit, []))[1].append(title)
        if not subject.audits:
            state = Styled("read from a file that is in no bundle: nothing seals it", "yellow")
            sections.append(EvidenceSection(title, [Fact("State", [state])]))
    for audit, names in bundles.values():
        listed = [Fact("State", [verify.headline(audit, trust)])]
        listed += [Fact(label, [line]) for label, line in verify.facts(audit)]
        listed += [
            Fact("Finding", [Styled(finding.code, "red"), f" {finding}"])
            for finding in audit.findings[:_MOST_FINDINGS]
        ]
        listed += facts(bundle=audit.path, root=audit.root)
        sections.append(EvidenceSection(" and ".join(dict.fromkeys(names)), listed))
    return sections
