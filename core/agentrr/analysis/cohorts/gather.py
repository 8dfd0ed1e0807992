"""Choose the good and the bad runs of a store, and read their features shard by shard."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from agentrr.analysis.cohorts.features import RunFeatures, features_of
from agentrr.analysis.cohorts.sample import Member, sample
from agentrr.analysis.cohorts.separate import CohortRun, GroupSizes, Separation, separate
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.query.database import Database, open_database
from agentrr.query.scope import Scope, condition, task_expression
from agentrr.query.views import literal
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import CatalogEntry, load
from agentrr.store.references import matches
from agentrr.workers import Progress, executor_for, run_all

_BYTES_A_RUN = 40_000  # a guess, only to judge whether more processes would pay


def compare_cohorts(
    catalog: Catalog,
    good: Sequence[str],
    bad: Sequence[str],
    by: str | None,
    options: CompareOptions,
    progress: Progress,
    all_runs: bool = False,
) -> Separation:
    """What separates the `bad` runs from the `good` ones, within each value of `by`.

    Large groups are sampled, unless `all_runs`.
    """
    with open_database(catalog) as database:
        matched, unmatched = _members(catalog, database, good, bad, by)
    chosen = matched if all_runs else sample(matched)
    features = _features(catalog, chosen, options, progress)
    return separate(
        [CohortRun(features[member.run_id], member.task, member.is_bad) for member in chosen],
        unmatched,
        sampled_from=_sizes(matched) if len(chosen) < len(matched) else None,
    )


def _sizes(members: Sequence[Member]) -> GroupSizes:
    bad = sum(member.is_bad for member in members)
    return GroupSizes(len(members) - bad, bad)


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
    members = [Member(run_id, task, bool(is_bad)) for run_id, task, _, is_bad in rows]
    others = [member for member in members if member.task not in shared]
    return [member for member in members if member.task in shared], _sizes(others)


def _features(
    catalog: Catalog, members: Sequence[Member], options: CompareOptions, progress: Progress
) -> dict[str, RunFeatures]:
    wanted = [member.run_id for member in members]
    shards: dict[object, list[CatalogEntry]] = defaultdict(list)
    for entry in stored_entries(catalog, wanted):
        shards[entry.bundle, entry.shard].append(entry)
    tasks: list[Callable[[], list[RunFeatures]]] = [
        partial(_load_features, entries, options) for entries in shards.values()
    ]
    with executor_for(len(wanted) * _BYTES_A_RUN, None) as executor:
        loaded = run_all(executor, tasks, "Comparing", progress)
        return {one.run_id: one for shard in loaded for one in shard}


def _load_features(entries: list[CatalogEntry], options: CompareOptions) -> list[RunFeatures]:
    return [features_of(run, options, with_texts=True) for run in load(entries)]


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
