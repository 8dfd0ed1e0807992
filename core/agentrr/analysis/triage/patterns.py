"""The patterns: built in, and a team's own from agentrr.toml. Their names are a contract."""

from dataclasses import dataclass

from agentrr.analysis.triage import errors, replies, reproducibility
from agentrr.analysis.triage.calls import keep_calls
from agentrr.analysis.triage.repeats import repeats
from agentrr.analysis.triage.results import bad_results
from agentrr.analysis.triage.state import state_faults
from agentrr.errors import AgentrrError
from agentrr.query.database import Database
from agentrr.query.runs import condition
from agentrr.settings import Settings

ANY = "any"

# Where two groups hit equally many runs, the earlier pattern comes first.
FAILURES = (
    *("run_error", "empty_result", "malformed_result", "tool_error", "model_error", "loop"),
    *("repeated_call", "invalid_output", "cut_off_output", "guardrail", "overlapping_writes"),
    "model_changed",
)
REPRODUCIBILITY = ("temperature", "no_seed", "unpinned_model", "lost_spans", "lost_content")


def built_in_hits(database: Database) -> list[str]:
    """SELECTs of hits. Each has run_id, pattern and detail, and any other column of a hit."""
    keep_calls(database)
    return [
        *bad_results(database),
        *(errors.TOOL_ERRORS, errors.MODEL_ERRORS, errors.RUN_ERRORS),
        *repeats(database),
        *(replies.REPLIES, replies.VERSIONS),
        *state_faults(database),
        *(reproducibility.SETTINGS, reproducibility.GAPS),
    ]


@dataclass(frozen=True)
class OwnPattern:
    """`sql` gives `run_id`, and may give `step` and a `detail` to group by."""

    name: str
    sql: str
    description: str
    source: str  # where it was written, for errors


def own_patterns(settings: Settings | None) -> list[OwnPattern]:
    if settings is None or "triage" not in settings.tables:
        return []
    from agentrr.analysis.triage.section import TriageSection

    taken = {ANY, *FAILURES, *REPRODUCIBILITY}
    patterns = []
    for given in settings.section("triage", TriageSection).patterns:
        source = f"{settings.path}: pattern {given.name}"
        if given.name in taken:
            raise AgentrrError(f"{source}: that name is taken; choose another")
        taken.add(given.name)
        sql = given.sql or f"SELECT run_id FROM runs WHERE {condition(given.where)}"
        patterns.append(OwnPattern(given.name, sql, given.description, source))
    return patterns
