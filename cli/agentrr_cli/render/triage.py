"""Triage's groups, for a terminal and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentrr.analysis.triage.groups import PatternGroup, PatternHit, Triage
from agentrr.analysis.triage.outcomes import FailureRates
from agentrr.analysis.triage.patterns import TriageRequest
from agentrr.analysis.triage.unusual import ChangeFacts, RangeFacts
from agentrr.model import Json, short_id
from agentrr.settings import DEFAULT_FILE
from agentrr_cli import options
from agentrr_cli.render import terminal
from agentrr_cli.render.figures import moment, p_value, percent, period
from agentrr_cli.render.rows import print_table
from agentrr_cli.render.terminal import Styled, abridge, plural

_INDENT = " " * 4
_LONGEST_NAME = 24
_NAMED, _CHANGES = 3, 2
_LONGEST = 200


def headline(found: Triage) -> str:
    if not found.failures:
        return f"No failure pattern in {plural(found.runs, 'run')}"
    share = percent(found.failed_runs / found.runs)
    return f"{found.failed_runs:,} of {plural(found.runs, 'run')} ({share}) show a failure"


def title(group: PatternGroup) -> str:
    """What happened, in a sentence."""
    subject, detail = group.subject, group.detail
    match group.pattern:
        case "empty_result" | "malformed_result":
            return f"{subject} {detail}, and the agent answered anyway"
        case "tool_error" | "model_error" | "run_error":
            # With one case there is nothing to generalise from.
            message = group.message if group.occurrences == 1 else detail
            what = subject or ("the run" if group.pattern == "run_error" else "a model call")
            return f"{what} failed: {message or 'no message'}"
        case "invalid_output" | "cut_off_output" | "guardrail":
            text = f"rejected: {group.message}" if group.message and group.occurrences == 1 else ""
            return f"{subject or 'the model'} {text or detail}"
        case "temperature" | "no_seed" | "unpinned_model":
            return f"{subject}: {detail}" if subject else detail
    return " ".join(filter(None, (subject, detail))) or group.pattern


def counts(group: PatternGroup) -> str:
    parts = [f"{plural(group.runs, 'run')} ({percent(group.share)})"]
    if group.occurrences > group.runs and group.pattern != "model_changed":
        parts.append(plural(group.occurrences, "time"))
    if group.recovered is not None:
        some = {0: "none", group.runs: "all"}.get(group.recovered, f"{group.recovered:,}")
        one = "worked later" if group.recovered else "did not work later"
        parts.append(f"the tool {one}" if group.runs == 1 else f"the tool worked later in {some}")
    return ", ".join(parts)


def details(group: PatternGroup) -> list[tuple[str, str]]:
    lines = [
        ("Failing", group.failing and _failing(group.failing)),
        ("Such as", group.message if (group.message or "") not in title(group) else None),
        *(line for change in group.changes[:_CHANGES] for line in _change_lines(change)),
        ("Also", _more_changes(group.changes[_CHANGES:])),
        *(("Amounts", _range_text(facts)) for facts in group.ranges[:_NAMED]),
        ("Seen", period(group.first_ns, group.last_ns)),
        ("Examples", ", ".join(map(_example, group.examples))),
    ]
    return [(label, text) for label, text in lines if text]


def _failing(rates: FailureRates) -> str:
    own, others = rates.group, rates.others
    text = f"{own.count:,} of {plural(own.total, 'run')} ({percent(own.rate)})"
    if others is None or rates.test is None:
        return f"{text}; there are no other runs to compare with"
    verdict = p_value(rates.test) if rates.is_beyond_chance else "which may be chance"
    return f"{text}, against {percent(others.rate)} of the others; {verdict}"


def _change_lines(change: ChangeFacts) -> Iterator[tuple[str, str]]:
    call = "several queries" if change.arguments is None else abridge(change.arguments, _LONGEST)
    until = f", until {moment(change.until_ns)} UTC" if change.until_ns else ""
    yield "Changed", f"at {moment(change.since_ns)} UTC{until}, for {call or 'no arguments'}"
    for field in change.fields[:_CHANGES]:
        path = "" if field.path == "output" else f"{field.path}: "
        yield "Before", path + abridge(field.old or "(nothing)", _LONGEST)
        yield "After", path + abridge(field.new or "(nothing)", _LONGEST)


def _more_changes(changes: list[ChangeFacts]) -> str | None:
    return f"{plural(len(changes), 'more change')}; --json has all" if changes else None


def _range_text(facts: RangeFacts) -> str:
    def between(low: float, high: float) -> str:
        ends = dict.fromkeys(f"{end:,.12g}" for end in (low, high))
        return " to ".join(ends) + (f" {facts.unit}" if facts.unit else "")

    usual = f"{plural(facts.usual_calls, 'other call')} had {between(facts.low, facts.high)}"
    return f"{between(facts.least, facts.most)}, where {usual}"


def reproducibility_lines(found: Triage) -> dict[str, str]:
    """For each pattern that keeps runs from being reproducible, its groups in a few words."""
    texts: dict[str, list[str]] = defaultdict(list)
    subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group in found.reproducibility:
        subjects[group.pattern, group.detail] += [group.subject] if group.subject else []
    for (pattern, detail), names in subjects.items():
        texts[pattern].append(f"{detail} ({_few(names)})" if names else detail)
    return {pattern: _few(details, "; ") for pattern, details in texts.items()}


def _few(texts: list[str], separator: str = ", ") -> str:
    more = [f"{len(texts) - _NAMED:,} more"] if len(texts) > _NAMED else []
    return separator.join(texts[:_NAMED] + more)


def _example(hit: PatternHit) -> str:
    named = hit.name and len(hit.name) <= _LONGEST_NAME
    return short_id(hit.id) + (f" ({hit.name})" if named else "")


class TriageView(NamedTuple):
    found: Triage
    request: TriageRequest
    store: Path

    def command(self, selector: str) -> str:
        words = ["--list", selector]
        if self.request.scope.where:
            words += ["--where", self.request.scope.where]
        if self.request.scope.include_forks:
            words.append("--include-forks")
        if self.request.custom_file not in (None, DEFAULT_FILE):
            words += ["--config", str(self.request.custom_file)]
        return options.command_line(self.store, "triage", *words)

    def document(self) -> dict[str, Json]:
        document: dict[str, Json] = msgspec.structs.asdict(self.found)
        for key in ("failures", "reproducibility"):
            document[key] = [
                msgspec.structs.asdict(group)
                | {"title": title(group), "command": self.command(group.id)}
                for group in document[key]
            ]
        file = self.request.custom_file
        return document | {"settings": file and str(file)}

    def notes(self) -> list[str]:
        found, parts = self.found, []
        if not found.failures and (found.patterns["lost_content"] or found.patterns["lost_spans"]):
            parts.append("Some spans or content were lost, and a failure there cannot be seen.")
        if rate := found.unsuccessful:
            runs = f"{rate.count:,} of {plural(rate.total, 'run')} ({percent(rate.rate)})"
            unjudged = f", and {left:,} have no value" if (left := found.runs - rate.total) else ""
            parts.append(f"By --success, {runs} failed{unjudged}.")
            if found.failures:
                parts[-1] += " Groups are ranked by how much more often their runs do."
        if found.partial_runs:
            parts.append(f"The edge of an export cut {plural(found.partial_runs, 'run')}.")
        if found.forks_left_out:
            forks = plural(found.forks_left_out, "forked run")
            parts.append(f"{forks} left out; --include-forks counts them.")
        if self.request.custom_file:
            parts.append(f"With the patterns in {self.request.custom_file}.")
        return parts

    def print(self, limit: int) -> None:
        found = self.found
        when = period(found.first_ns, found.last_ns)
        terminal.wrap(Styled(headline(found), "bold"), f", {when}." if when else ".")
        for note in self.notes():
            terminal.wrap(note)
        for rank, group in enumerate(found.failures[:limit], 1):
            self._print_group(rank, group)
        if rest := found.failures[limit:]:
            most = plural(max(group.runs for group in rest), "run")
            terminal.say()
            terminal.wrap(f"{plural(len(rest), 'more group')} of at most {most}; see --limit.")
        if found.reproducibility:
            self._print_reproducibility()
        if found.failures:
            hit = found.failures[0].examples[0]
            step = ["--step", hit.step] if hit.step else []
            terminal.suggest(options.command_line(self.store, "show", short_id(hit.id), *step))

    def _print_group(self, rank: int, group: PatternGroup) -> None:
        terminal.say()
        terminal.wrap(Styled(title(group), "bold"), lead=f"{rank}. ".ljust(len(_INDENT)))
        terminal.wrap(Styled(group.pattern, "red"), "  ", counts(group), lead=_INDENT)
        for label, text in details(group):
            terminal.wrap(text, lead=Styled(f"{_INDENT}{label:10}", "dim"))
        terminal.say(Styled(f"{_INDENT}{'List':10}", "dim"), Styled(self.command(group.id), "cyan"))

    def _print_reproducibility(self) -> None:
        found = self.found
        terminal.say()
        terminal.say(Styled("What keeps runs from being reproducible", "bold"), " (not failures)")
        size = len(f"{found.runs:,}")
        for pattern, text in reproducibility_lines(found).items():
            runs = found.patterns[pattern]
            lead = f"{_INDENT}{pattern:15}{runs:{size},} {percent(runs / found.runs):>6}  "
            terminal.wrap(text, lead=lead)
        terminal.say(_INDENT, Styled(self.command(found.reproducibility[0].pattern), "cyan"))


def print_hits(hits: list[PatternHit], as_json: bool) -> None:
    if as_json:
        terminal.emit_json({"runs": hits})
    elif hits:
        rows = []
        for hit in hits:
            started = "-" if hit.start_ns is None else moment(hit.start_ns)
            rows.append([short_id(hit.id), hit.name or "-", started, hit.step or "-"])
        print_table(["id", "name", "started (UTC)", "step"], rows, fit=False)
    else:
        terminal.note("No run shows that.")
