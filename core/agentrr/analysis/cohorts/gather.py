"""Choose the good and the bad runs of a store, and compare them."""

from collections.abc import Sequence

import pyarrow as pa

from agentrr.analysis.cohorts.separate import GroupSizes, Member, Separation, separate
from agentrr.analysis.cohorts.values import keep_observed
from agentrr.bundle.to_tables import table_of
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.query.database import Database, open_database
from agentrr.query.scope import Scope, condition, task_expression
from agentrr.query.views import literal
from agentrr.store.catalog import Catalog
from agentrr.store.references import matches
from agentrr.workers import Progress

_MEMBERS = pa.schema({"run": "int32", "run_id": "string", "task": "int32", "is_bad": "bool"})


def compare_cohorts(
    catalog: Catalog,
    good: Sequence[str],
    bad: Sequence[str],
    by: str | None,
    options: CompareOptions,
    progress: Progress,
) -> Separation:
    """What separates the `bad` runs from the `good` ones, within each value of `by`."""
    with open_database(catalog) as database:
        members, unmatched = _members(catalog, database, good, bad, by)
        rows = [(number, *member) for number, member in enumerate(members)]
        database.keep_table("members", table_of(rows, _MEMBERS))
        run_ids = [member.run_id for member in members]
        observed = keep_observed(database, catalog, run_ids, options, progress)
        return separate(database, observed, members, unmatched)


def _members(
    catalog: Catalog, database: Database, good: Sequence[str], bad: Sequence[str], by: str | None
) -> tuple[list[Member], GroupSizes]:
    """In order of time, the runs whose task has both groups; and how many others there are."""
    task = task_expression(database, by) if by else "0"
    chosen = database.select(
        f"""SELECT * EXCLUDE (start_ns) FROM (
            SELECT run_id, ({task}\n)::VARCHAR AS task,
                {_any_of(catalog, good)} AS good, {_any_of(catalog, bad)} AS bad, start_ns
            FROM runs) WHERE good OR bad ORDER BY start_ns, run_id"""
    )
    rows = list(chosen.rows)
    for at, flag in ((2, "--good"), (3, "--bad")):
        if not any(row[at] for row in rows):
            raise AgentrrError(f"{flag} matches no run; try it with `agentrr ls --where`")
    if both := [row[0] for row in rows if row[2] and row[3]]:
        raise AgentrrError(
            f"{len(both):,} run(s) are both --good and --bad, such as {both[0][:12]}"
        )
    shared = {row[1] for row in rows if row[2]} & {row[1] for row in rows if row[3]} - {None}
    if not shared:
        raise AgentrrError(f"no value of --by {by} has both a good run and a bad run")
    tasks = dict.fromkeys(row[1] for row in rows if row[1] in shared)
    numbers = {task: number for number, task in enumerate(tasks)}
    members = [Member(id_, numbers[task], bad) for id_, task, _, bad in rows if task in shared]
    others = [row[3] for row in rows if row[1] not in shared]
    return members, GroupSizes(others.count(False), others.count(True))


def _any_of(catalog: Catalog, choices: Sequence[str]) -> str:
    """SQL for the runs of any choice: run references with commas between, or a condition."""
    conditions = []
    for choice in choices:
        references = [choice] if matches(catalog, choice) else choice.split(",")
        found = [matches(catalog, reference.strip()) for reference in references]
        if not all(found):
            has_operator = any(mark in choice for mark in " =<>(")
            if not has_operator and choice.lower() not in ("true", "false"):
                missing = references[found.index([])]
                raise AgentrrError(f"no stored run is named {missing}; `agentrr ls` lists the runs")
            # A fork is no evidence of what production did, unless it is asked for.
            conditions.append(f"{condition(choice)} AND {Scope(choice).origin_filter()}")
            continue
        for reference, entries in zip(references, found, strict=True):
            if len(entries) > 1 and not reference.strip().startswith("session:"):
                raise AgentrrError(
                    f"{reference} could be any of {len(entries)} runs; name one by its id"
                )
        ids = ", ".join(literal(entry.run_id) for entries in found for entry in entries)
        conditions.append(f"run_id IN ({ids})")
    return f"coalesce(({') OR ('.join(conditions)}), false)"
