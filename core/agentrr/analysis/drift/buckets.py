"""Reduce the chosen runs to counts by task, variant, decision, tool path and success."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agentrr.analysis.drift.decisions import keep_decisions
from agentrr.analysis.partial import keep_partial_runs
from agentrr.decision.failures import FAILURE_SQL
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import gaps
from agentrr.query.database import Database
from agentrr.query.scope import (
    Scope,
    condition,
    errors_prefixed,
    success_expression,
    task_expression,
)

_FAILED_SUFFIX = " (failed)"
ToolPath = tuple[str, ...]

_TASK_CHARACTERS = 200

# A batch is the calls that one reply asked for, or failing that, calls that overlapped in time.
# Their order within it is chance, so they are sorted.
_PATHS = f"""
    WITH calls AS MATERIALIZED (
        SELECT run_id, seq, caller, start_ns, end_ns, coalesce(tool, name)
            || CASE WHEN {FAILURE_SQL} IS NULL THEN '' ELSE '{_FAILED_SUFFIX}' END AS tool
        FROM stored.spans SEMI JOIN work.chosen USING (run_id)
        WHERE kind IN ('tool', 'retrieval') AND step IS NOT NULL
    ), unasked AS (
        SELECT *, coalesce(start_ns >= max(end_ns) OVER (PARTITION BY run_id ORDER BY seq
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true) AS opens
        FROM calls WHERE caller IS NULL
    ), batches AS (
        SELECT run_id, min(seq) AS seq, CASE WHEN count(*) = 1 THEN min(tool)
            ELSE array_to_string(list_sort(list(tool)), ' + ') END AS calls_text
        FROM (
            SELECT run_id, seq, tool, caller AS batch FROM calls WHERE caller IS NOT NULL
            UNION ALL
            SELECT run_id, seq, tool,
                -sum(opens::INT) OVER (PARTITION BY run_id ORDER BY seq)::BIGINT
            FROM unasked)
        GROUP BY run_id, batch
    )
    SELECT run_id, list(calls_text ORDER BY seq) AS path FROM batches GROUP BY run_id"""

# Without the replies, a run that shows no tool call may still have made some.
_PATH_UNKNOWN = f"""regexp_matches(gaps, '"({gaps.NO_STEPS}|{gaps.NO_OUTPUT})"')"""


@dataclass(frozen=True)
class GateRule:
    measure: str  # decision or path
    max_divergence: float
    min_runs: int | None = None


@dataclass(frozen=True)
class DriftRequest:
    scope: Scope = field(default_factory=Scope)
    by: str | None = None
    options: CompareOptions = field(default_factory=CompareOptions)  # what the decision is
    success: str | None = None
    variants: tuple[str, str] | None = None  # conditions for the baseline and the candidate
    gate: GateRule | None = None
    settings_file: Path | None = None  # if it gave any of the options
    tree_branches: int = 15


class RunBucket(NamedTuple):
    """Runs that are alike in all of these. None is "not recorded"."""

    task: int | None
    candidate: bool
    decision: str | None
    path: ToolPath | None
    passed: bool | None
    runs: int
    example: str


def total_runs(buckets: Iterable[RunBucket]) -> int:
    return sum(bucket.runs for bucket in buckets)


@dataclass(frozen=True)
class BucketedRuns:
    buckets: list[RunBucket]
    tasks: list[str]  # each one's text, abridged
    decision_fields: list[str]
    by_writes: bool
    forks_left_out: int
    partial_runs: int


def bucket_runs(database: Database, request: DriftRequest) -> BucketedRuns:
    """Count the chosen runs by bucket, and leave `work.chosen`, with a row for each run."""
    _, forks = request.scope.count(database, *request.variants or ())
    partial = _keep_chosen(database, request)
    decisions = keep_decisions(database, request.options)
    database.keep(
        "bucketed",
        f"""SELECT run_id, task, candidate, CASE WHEN has_end THEN decision END AS decision, passed,
            CASE WHEN has_end AND (path IS NOT NULL OR NOT {_PATH_UNKNOWN})
                THEN coalesce(path, []) END AS path
        FROM (SELECT *, run_id NOT IN (FROM work.rootless) AS has_end FROM work.chosen)
            LEFT JOIN work.decisions USING (run_id)
            LEFT JOIN ({_PATHS}) USING (run_id)""",
    )
    paths = {
        key: tuple(path)
        for key, path in database.rows(
            "SELECT DISTINCT hash(path), path FROM work.bucketed WHERE path IS NOT NULL"
        )
    }
    tasks = database.rows(
        "SELECT task, any_value(title) FROM work.chosen WHERE task IS NOT NULL "
        "GROUP BY task ORDER BY 2, 1"
    )
    numbers = {key: number for number, (key, _) in enumerate(tasks)}
    buckets = [
        RunBucket(
            numbers.get(task),
            candidate,
            None if decision is None else decisions.labels[decision],
            paths.get(path),
            *rest,
        )
        for task, candidate, decision, path, *rest in database.rows(
            "SELECT task, candidate, decision, CASE WHEN path IS NOT NULL THEN hash(path) END, "
            "passed, count(*), min(run_id) FROM work.bucketed GROUP BY ALL ORDER BY 7"
        )
    ]
    return BucketedRuns(
        buckets,
        [title for _, title in tasks],
        decisions.fields,
        decisions.by_writes,
        forks,
        partial,
    )


def _keep_chosen(database: Database, request: DriftRequest) -> int:
    """Returns how many partial runs were left out."""
    scope, variants = request.scope, request.variants or ()
    task, passed = (
        task_expression(database, request.by),
        success_expression(database, request.success),
    )
    for option, sql in (("--by", task), ("--success", passed)):
        with errors_prefixed(option):
            database.rows(f"SELECT count({sql}) FROM runs WHERE {condition(scope.where)}")
    chosen = f"{scope.origin_filter(*variants)} AND {condition(scope.where)}"
    candidate = "false"
    if variants:
        baseline, candidate = (f"coalesce({condition(side)}, false)" for side in variants)
        _check_variants(database, chosen, baseline, candidate)
        chosen += f" AND ({baseline} OR {candidate})"
    keep_partial_runs(database)
    [(partial,)] = database.rows(
        f"SELECT count(*) FROM runs SEMI JOIN work.partial USING (run_id) WHERE {chosen}"
    )
    database.keep(
        "chosen",
        f"""SELECT * REPLACE (md5_number_lower(task) AS task),
            left(task, {_TASK_CHARACTERS}) AS title
        FROM (
            SELECT run_id, {task} AS task, {candidate} AS candidate, {passed} AS passed, gaps,
                error, duration_ms, input_tokens, output_tokens
            FROM runs ANTI JOIN work.partial USING (run_id) WHERE {chosen})""",
    )
    if partial and not database.rows("SELECT 1 FROM work.chosen LIMIT 1"):
        raise AgentrrError("too few runs: each chosen run lacks a part; ingest the next export")
    return int(partial)


def _check_variants(database: Database, chosen: str, baseline: str, candidate: str) -> None:
    for option, side in (("--baseline", baseline), ("--candidate", candidate)):
        with errors_prefixed(option):
            if not database.rows(f"SELECT 1 FROM runs WHERE {chosen} AND {side} LIMIT 1"):
                raise AgentrrError("no run matches, which is too few to compare")
    [(both,)] = database.rows(
        f"SELECT count(*) FROM runs WHERE {chosen} AND {baseline} AND {candidate}"
    )
    if both:
        raise AgentrrError(
            f"--baseline and --candidate both match {both:,} of the runs; a run can be on one "
            "side only"
        )
