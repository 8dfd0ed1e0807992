"""Find every pattern's hits, and group and rank them."""

from typing import NamedTuple

import msgspec

from agentrr.analysis.calls import GROUP_ID_SQL, keep_known_runs
from agentrr.analysis.decision_runs import stored_effects
from agentrr.analysis.partial import keep_partial_runs
from agentrr.analysis.triage.outcomes import FailureRates, failure_rates, rank
from agentrr.analysis.triage.patterns import (
    ANY,
    FAILURES,
    REPRODUCIBILITY,
    CustomPattern,
    TriageRequest,
    built_in_hits,
)
from agentrr.analysis.triage.unusual import ChangeFacts, RangeFacts, find_unusual
from agentrr.errors import AgentrrError
from agentrr.model.times import SECOND
from agentrr.query.database import Database, open_database
from agentrr.query.scope import condition, errors_prefixed, success_expression
from agentrr.query.views import literal
from agentrr.stats import Rate
from agentrr.store.catalog import Catalog

_EXAMPLES = 3
_NO_HITS = """
    SELECT NULL::VARCHAR AS run_id, NULL::BIGINT AS seq, NULL::VARCHAR AS step,
        NULL::VARCHAR AS pattern, NULL::VARCHAR AS subject, NULL::VARCHAR AS detail,
        NULL::VARCHAR AS example, NULL::BOOLEAN AS recovered, NULL::BIGINT AS calls
    WHERE false"""
_IS_FAILURE = f"pattern NOT IN {REPRODUCIBILITY}"


class PatternHit(msgspec.Struct):
    """A run that shows a pattern, and the first step at which it does."""

    id: str
    name: str | None
    trace_id: str
    session_id: str | None
    start_ns: int | None
    step: str | None


class PatternGroup(msgspec.Struct):
    id: str  # the same in any store
    pattern: str
    subject: str | None  # the tool, model, guardrail or state key
    detail: str
    message: str | None  # one of the errors, with its variable parts
    runs: int
    share: float
    occurrences: int
    recovered: int | None  # runs in which the tool worked later
    first_ns: int | None
    last_ns: int | None
    examples: list[PatternHit]  # the newest
    changes: list[ChangeFacts] = []  # for `changed_answer`
    ranges: list[RangeFacts] = []  # for `unusual_amount`
    failing: FailureRates | None = None  # with a test of success


class TimeSlot(msgspec.Struct):
    start_ns: int
    end_ns: int
    runs: int
    failed: int


class Triage(msgspec.Struct):
    runs: int
    failed_runs: int
    forks_left_out: int
    first_ns: int | None
    last_ns: int | None
    patterns: dict[str, int]  # the runs that show each pattern
    failures: list[PatternGroup]
    reproducibility: list[PatternGroup]
    unsuccessful: Rate | None  # of the runs that the test of success could judge
    partial_runs: int  # the store lacks their other part

    def matching(self, selector: str) -> list[PatternGroup]:
        """The groups of a pattern, the one with this id, or for `any` every failure."""
        if selector == ANY:
            return self.failures
        return [g for g in self.failures + self.reproducibility if selector in (g.id, g.pattern)]


class TriageResult(NamedTuple):
    triage: Triage
    listed: list[PatternHit] | None  # the runs of the request's `listed`
    failed_on: dict[str, list[PatternGroup]]  # each of its `fail_on` that a run shows


def triage_store(catalog: Catalog, request: TriageRequest) -> TriageResult:
    with open_database(catalog) as database:
        found = find_groups(database, request)
        listed = None if request.listed is None else _hits_of(database, request.listed)
    failed_on = {name: groups for name in request.fail_on if (groups := found.matching(name))}
    return TriageResult(found, listed, failed_on)


def find_groups(database: Database, request: TriageRequest) -> Triage:
    """Rank the groups, and leave `work.chosen` and `work.hits` for further queries."""
    runs, forks = request.scope.count(database)
    _keep_chosen(database, request)
    selects = [_custom_hits(database, p, number) for number, p in enumerate(request.custom)]
    effects = stored_effects(database, request.options)
    selects += built_in_hits(database, request.options, effects)
    unusual = find_unusual(database, request.options, effects)
    keep_partial_runs(database)
    [(partial,)] = database.rows(
        "SELECT count(*) FROM work.chosen SEMI JOIN work.partial USING (run_id)"
    )
    _keep_hits(database, [*selects, unusual.hits], is_gate=bool(request.fail_on))
    order = [*(pattern.name for pattern in request.custom), *FAILURES, *REPRODUCIBILITY]
    groups = sorted(
        _groups(database, runs),
        key=lambda group: (-group.runs, order.index(group.pattern), group.subject or "", group.id),
    )
    unsuccessful, rates = failure_rates(database, request.success)
    for group in groups:
        group.changes = unusual.changes.get(group.id, [])
        group.ranges = unusual.ranges.get(group.id, [])
        group.failing = rates.get(group.id)
    if unsuccessful:
        groups.sort(key=lambda group: rank(group.failing))
    [(failed, first, last)] = database.rows(
        f"SELECT (SELECT count(DISTINCT run_id) FROM work.hits WHERE {_IS_FAILURE}), "
        "min(start_ns), max(start_ns) FROM work.chosen"
    )
    counts = database.rows("SELECT pattern, count(DISTINCT run_id) FROM work.hits GROUP BY pattern")
    patterns = dict.fromkeys(order, 0) | dict(counts)
    failures = [group for group in groups if group.pattern not in REPRODUCIBILITY]
    others = [group for group in groups if group.pattern in REPRODUCIBILITY]
    return Triage(
        runs, failed, forks, first, last, patterns, failures, others, unsuccessful, partial
    )


def _hits_of(database: Database, selector: str) -> list[PatternHit]:
    """Every run of a pattern or group, oldest first. Call it after `find_groups`."""
    test = _IS_FAILURE if selector == ANY else f"{literal(selector)} IN (pattern, {GROUP_ID_SQL})"
    rows = database.rows(f"""
        SELECT run_id, name, trace_id, session_id, start_ns, step
        FROM (SELECT run_id, arg_min(step, coalesce(seq, 0)) AS step FROM work.hits WHERE {test}
            GROUP BY run_id)
        JOIN work.chosen USING (run_id) ORDER BY start_ns, name, run_id""")
    return [PatternHit(*row) for row in rows]


def failures_over_time(database: Database, found: Triage, most: int) -> list[TimeSlot]:
    """At most `most` equal intervals of whole seconds. Call it after `find_groups`."""
    if (first := found.first_ns) is None or found.last_ns is None:
        return []
    width = ((found.last_ns - first) // (most * SECOND) + 1) * SECOND
    rows = database.rows(f"""
        SELECT ((start_ns::HUGEINT - ({first})) // {width})::BIGINT, count(*),
            count(*) FILTER (run_id IN (SELECT run_id FROM work.hits WHERE {_IS_FAILURE}))
        FROM work.chosen WHERE start_ns IS NOT NULL GROUP BY 1""")
    counts = {number: (runs, failed) for number, runs, failed in rows}
    return [
        TimeSlot(first + at * width, first + (at + 1) * width, *counts.get(at, (0, 0)))
        for at in range(max(counts) + 1)
    ]


def _keep_chosen(database: Database, request: TriageRequest) -> None:
    scope, passed = request.scope, success_expression(database, request.success)
    keep_known_runs(database, scope)
    with errors_prefixed("--success"):  # `--where` has been tried already
        database.keep(
            "chosen",
            f"""SELECT run_id, name, trace_id, session_id, start_ns, error, gaps,
                outcome IS NOT NULL AND error IS NULL AS answered, {passed} AS passed
            FROM runs WHERE {scope.origin_filter()} AND {condition(scope.where)}""",
        )


def _keep_hits(database: Database, selects: list[str], is_gate: bool) -> None:
    """A failure in a partial run did happen. Any other pattern may only be about what it lacks."""
    counts = f"pattern IN {FAILURES} OR run_id NOT IN (FROM work.partial)" if is_gate else "true"
    every = " UNION ALL BY NAME ".join(f"({select})" for select in (_NO_HITS, *selects))
    # One row a run and group.
    database.keep(
        "hits",
        f"""SELECT run_id, pattern, subject, detail, min(seq) AS seq,
            arg_min(step, coalesce(seq, 0)) AS step, min(example) AS example,
            bool_and(recovered) AS recovered, sum(coalesce(calls, 1)) AS occurrences
        FROM ({every}) SEMI JOIN work.chosen USING (run_id) WHERE {counts} GROUP BY ALL""",
    )


def _custom_hits(database: Database, pattern: CustomPattern, number: int) -> str:
    with errors_prefixed(pattern.source):
        database.keep(f"custom{number}", pattern.sql)
        columns = database.select(f"FROM work.custom{number} LIMIT 0").columns
        if "run_id" not in columns:
            raise AgentrrError("its SELECT must have a run_id column")
    step, detail = (f"{c}::VARCHAR" if c in columns else "NULL" for c in ("step", "detail"))
    return f"""
        SELECT run_id::VARCHAR AS run_id, {step} AS step, {literal(pattern.name)} AS pattern,
            concat_ws(': ', nullif({literal(pattern.description)}, ''), {detail}) AS detail
        FROM work.custom{number}"""


def _groups(database: Database, runs: int) -> list[PatternGroup]:
    rows = database.rows(f"""
        SELECT {GROUP_ID_SQL}, pattern, subject, detail, min(example), count(*), count(*) / {runs},
            sum(occurrences)::BIGINT, sum(recovered::INT)::BIGINT, min(start_ns), max(start_ns),
            max({{'at': coalesce(start_ns, 0), 'id': run_id, 'step': step}}, {_EXAMPLES})
        FROM work.hits JOIN work.chosen USING (run_id) GROUP BY pattern, subject, detail""")
    ids = sorted({example["id"] for row in rows for example in row[-1]})
    about = {
        row[0]: row
        for row in database.rows(
            "SELECT run_id, name, trace_id, session_id, start_ns FROM work.chosen "
            "WHERE run_id IN (SELECT unnest(?::VARCHAR[]))",
            [ids],
        )
    }
    return [
        msgspec.convert(
            dict(zip(PatternGroup.__struct_fields__, row, strict=False))
            | {"examples": [PatternHit(*(*about[e["id"]], e["step"])) for e in row[-1]]},
            PatternGroup,
        )
        for row in rows
    ]
