"""The patterns: built in, and custom ones from agentrr.toml. Their names are a contract."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agentrr.analysis.calls import ID_DIGITS
from agentrr.analysis.triage import errors, replies, reproducibility
from agentrr.analysis.triage.calls import keep_steps
from agentrr.analysis.triage.repeats import repeat_hits
from agentrr.analysis.triage.results import result_hits
from agentrr.analysis.triage.state import state_hits
from agentrr.compare.settings import CompareChoices, merge_choices
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.query.database import Database
from agentrr.query.scope import Scope, condition
from agentrr.settings import Settings, Table

ANY = "any"
_GROUP_ID = re.compile(rf"(.+):[0-9a-f]{{{ID_DIGITS}}}")

# Where two groups hit equally many runs, the earlier pattern comes first.
FAILURES = (
    *("run_error", "empty_result", "malformed_result", "tool_error", "model_error", "loop"),
    *("repeated_call", "invalid_output", "cut_off_output", "guardrail", "overlapping_writes"),
    *("model_changed", "changed_answer", "unusual_amount"),
)
REPRODUCIBILITY = ("temperature", "no_seed", "unpinned_model", "lost_spans", "lost_content")


def built_in_hits(database: Database, options: CompareOptions, effects: ToolEffects) -> list[str]:
    """SELECTs of hits. Each has run_id, pattern and detail, and any other column of a hit."""
    keep_steps(database)
    return [
        *result_hits(database),
        *(errors.TOOL_ERRORS, errors.MODEL_ERRORS, errors.RUN_ERRORS),
        *repeat_hits(database, options.ignores, effects),
        *(replies.REPLIES, replies.VERSIONS),
        *state_hits(database),
        *(reproducibility.SETTINGS, reproducibility.GAPS),
    ]


@dataclass(frozen=True)
class CustomPattern:
    """`sql` gives `run_id`, and may give `step` and a `detail` to group by."""

    name: str
    sql: str
    description: str
    source: str  # where it was written, for errors


@dataclass(frozen=True)
class TriageRequest:
    scope: Scope
    custom: list[CustomPattern]
    custom_file: Path | None  # the settings that `custom` came from
    fail_on: list[str]  # selectors: each a pattern, a group's id or `any`
    listed: str | None  # the selector whose runs are wanted
    options: CompareOptions  # what [compare] says is noise
    success: str | None  # when a run passed, as SQL or an attribute's name


def triage_request(
    scope: Scope,
    settings: Settings | None,
    fail_on: Sequence[str] = (),
    listed: str | None = None,
    success: str | None = None,
) -> TriageRequest:
    """Read the custom patterns and check the selectors, since a misspelt one must not pass."""
    custom = _custom_patterns(settings)
    known = [ANY, *FAILURES, *REPRODUCIBILITY, *(pattern.name for pattern in custom)]
    return TriageRequest(
        scope,
        custom,
        settings.path if settings and custom else None,
        [_checked_selector(text, known) for text in fail_on],
        None if listed is None else _checked_selector(listed, known),
        merge_choices(CompareChoices(), settings).options,
        success,
    )


def _checked_selector(text: str, known: Sequence[str]) -> str:
    for selector in (text, text.replace("-", "_")):
        if (match[1] if (match := _GROUP_ID.fullmatch(selector)) else selector) in known:
            return selector
    raise AgentrrError(f"{text} is not a pattern or a group's id; choose from {', '.join(known)}")


@dataclass(frozen=True)
class _Entry(Table):
    name: str
    description: str = ""
    sql: str | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", self.name):
            raise ValueError("name takes a letter, and then letters, digits, _ and -")
        if bool(self.sql) == bool(self.where):
            raise ValueError("give either sql (a SELECT with run_id) or where (over runs)")


@dataclass(frozen=True)
class _Section(Table):
    patterns: tuple[_Entry, ...] = ()


def _custom_patterns(settings: Settings | None) -> list[CustomPattern]:
    if settings is None or "triage" not in settings.tables:
        return []
    taken = {ANY, *FAILURES, *REPRODUCIBILITY}
    patterns = []
    for entry in settings.section("triage", _Section).patterns:
        source = f"{settings.path}: pattern {entry.name}"
        if entry.name in taken:
            raise AgentrrError(f"{source}: that name is taken; choose another")
        taken.add(entry.name)
        sql = entry.sql or f"SELECT run_id FROM runs WHERE {condition(entry.where)}"
        patterns.append(CustomPattern(entry.name, sql, entry.description, source))
    return patterns
