"""Count what each rule marks, task by task, and test that against shuffling good and bad."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from agentrr.analysis.cohorts.fields import value_from
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.analysis.cohorts.rules import TEXT_OF, Rule, propose
from agentrr.bundle.to_tables import text_array
from agentrr.model import Json
from agentrr.query.database import Database
from agentrr.stats import Distribution, hypergeometric, upper_tail

ALPHA = 0.01
_MOST_SHUFFLED = 60  # the largest task whose shuffles are counted


@dataclass(frozen=True)
class Trial:
    rule: Rule
    bad: int  # marked runs
    good: int
    leads: bool  # whether it is strong, among the runs that have the feature
    p: float

    @property
    def sharpness(self) -> float:
        """Recall times precision, but for a constant: which of a field's rules fits best."""
        return self.bad**2 / (self.bad + self.good or 1)


@dataclass(frozen=True)
class Candidate:
    trial: Trial
    bad: list[int]  # the marked bad runs
    good: list[int]
    unmarked_good: dict[int, int]  # by task, the first
    example: tuple[Json, Json]  # a good run's value and a marked bad run's, from one task


def is_strong(marked_bad: int, bad: int, marked_good: int, good: int) -> bool:
    """Whether a rule marks at least twice the share of bad runs that it marks of good ones."""
    return marked_bad * good >= 2 * marked_good * bad


# A feature counts in the tasks where both groups have it, and only if it varies within one.
_TASKS = """
    SELECT feature, task, count(*) AS all_runs, count(*) FILTER (is_bad) AS all_bad
    FROM ({rows}) GROUP BY feature, task HAVING all_bad BETWEEN 1 AND all_runs - 1
    QUALIFY bool_or(min(value) <> max(value)) OVER (PARTITION BY feature)"""

_COUNTS = """
    SELECT feature, task, value, number, count(*) FILTER (NOT is_bad) AS good,
        count(*) FILTER (is_bad) AS bad, min(run) FILTER (is_bad) AS first_bad
    FROM work.tested GROUP BY ALL"""

# Each rule as the set of values that it marks.
_MARKS = """
    SELECT rule, feature, value FROM work.rules WHERE kind = 'is'
    UNION ALL
    SELECT DISTINCT rule, feature, f.value
    FROM work.fields f JOIN (FROM work.rules WHERE number IS NOT NULL) r USING (feature)
    WHERE CASE WHEN kind = 'or less' THEN f.number <= r.number ELSE f.number >= r.number END
    UNION ALL
    SELECT DISTINCT rule, feature, f.value
    FROM work.fields f JOIN (FROM work.rules WHERE phrase IS NOT NULL) USING (feature)
    WHERE contains(words, phrase) = (kind = 'has')"""

_MARKED = """
    SELECT rule, all_runs, all_bad, good + bad, count(*), sum(bad), sum(good) FROM (
        SELECT rule, feature, task, sum(good) AS good, sum(bad) AS bad
        FROM work.counts JOIN work.marks USING (feature, value) GROUP BY ALL
    ) JOIN work.tasks USING (feature, task) GROUP BY ALL ORDER BY ALL"""

# A good run departs if no other good run has its value.
_DEPARTED = f"""
    SELECT feature, classes, all_bad, count(*), sum(bad), sum(good) FROM (
        SELECT feature, all_bad, list_sort(list(good + bad)) AS classes,
            sum(CASE WHEN good = 0 THEN bad ELSE 0 END) AS bad,
            count(*) FILTER (good = 1 AND all_runs - all_bad > 1) AS good
        FROM work.counts JOIN work.tasks USING (feature, task) ANTI JOIN work.texts USING (feature)
        WHERE all_runs <= {_MOST_SHUFFLED} GROUP BY feature, task, all_bad
    ) GROUP BY ALL ORDER BY ALL"""

# Every run that has a rule's feature, in a task that counts.
_JUDGED = f"""
    WITH chosen AS (
        FROM work.observed JOIN (SELECT rule, feature, kind FROM work.rules) USING (feature)
    ), good_values AS (
        SELECT rule, task, value, count(*) AS alike FROM chosen WHERE NOT is_bad GROUP BY ALL)
    SELECT rule, task, run, is_bad, value, number, kind = 'departs' AS departs,
        CASE WHEN NOT departs THEN is_marked IS NOT NULL
            WHEN all_runs > {_MOST_SHUFFLED} THEN false
            WHEN is_bad THEN alike IS NULL ELSE alike = 1 AND all_runs - all_bad > 1 END AS marked
    FROM chosen JOIN ({_TASKS.format(rows="FROM chosen")}) USING (feature, task)
        LEFT JOIN good_values USING (rule, task, value)
        LEFT JOIN (SELECT *, true AS is_marked FROM work.marks) USING (rule, feature, value)"""

_RUNS = """
    SELECT rule, list(run ORDER BY task, run) FILTER (marked AND is_bad),
        list(run ORDER BY task, run) FILTER (marked AND NOT is_bad)
    FROM work.judged GROUP BY rule"""

_UNMARKED = """
    SELECT rule, list(task), list(run) FROM (
        SELECT rule, task, min(run) AS run FROM work.judged
        WHERE NOT (marked OR is_bad) GROUP BY ALL)
    GROUP BY rule"""

# The commonest unmarked good value and the first marked bad one, from the first task with both.
_EXAMPLES = f"""
    WITH shown AS (
        FROM work.judged WHERE CASE WHEN is_bad THEN marked ELSE departs OR NOT marked END
    ), first_task AS (
        SELECT rule, min(task) AS task FROM (
            SELECT rule, task FROM shown GROUP BY ALL HAVING min(is_bad) < max(is_bad))
        GROUP BY rule
    ), chosen AS (
        SELECT rule, is_bad, value, number FROM shown SEMI JOIN first_task USING (rule, task)
        GROUP BY rule, is_bad, value, number
        QUALIFY row_number() OVER (PARTITION BY rule, is_bad
            ORDER BY CASE WHEN NOT is_bad THEN count(*) END DESC, min(run)) = 1)
    SELECT rule, is_bad, text, number FROM chosen {TEXT_OF}"""


class _Tally:
    def __init__(self) -> None:
        self.bad = self.good = 0
        self._terms: Counter[Distribution] = Counter()

    def add(self, by_chance: Distribution, tasks: int, bad: int, good: int) -> None:
        """Tasks that are alike in how many of their bad runs a shuffle would have marked."""
        self._terms[by_chance] += tasks
        self.bad += bad
        self.good += good

    @property
    def p(self) -> float:
        return upper_tail(self.bad, self._terms)


class Evidence:
    """The rows of `work.observed`."""

    def __init__(self, database: Database, features: Sequence[Feature]) -> None:
        self._database, self._features = database, features
        database.keep(
            "texts",
            "SELECT feature FROM work.fields GROUP BY feature HAVING count(words) = count(*)",
        )

    def trials(
        self, not_runs: Collection[int] = (), not_features: Collection[int] = ()
    ) -> list[Trial]:
        """Every rule for every feature, tested on every run, but for those that are set aside."""
        database = self._database
        for name, numbers in (("run", not_runs), ("feature", not_features)):
            database.keep_table(f"not_{name}s", pa.table({name: pa.array(numbers, pa.int32())}))
        rows = """FROM work.observed
            ANTI JOIN work.not_runs USING (run) ANTI JOIN work.not_features USING (feature)"""
        database.keep("tasks", _TASKS.format(rows=rows))
        database.keep("tested", f"{rows} SEMI JOIN work.tasks USING (feature, task)")
        database.keep("counts", _COUNTS)
        sizes = {
            feature: (bad, runs - bad)
            for feature, runs, bad in database.rows(
                "SELECT feature, sum(all_runs), sum(all_bad) FROM work.tasks GROUP BY feature"
            )
        }
        trials = []
        for rule, tally in (*self._departures(), *self._tallies()):
            all_bad, all_good = sizes[rule.feature]
            leads = is_strong(tally.bad, all_bad, tally.good, all_good)
            trials.append(Trial(rule, tally.bad, tally.good, leads, tally.p * rule.choices))
        return trials

    def candidates(self, trials: Sequence[Trial]) -> dict[Feature, Candidate]:
        """What these rules mark among all runs."""
        if not trials:
            return {}
        database = self._database
        self._keep_marks([trial.rule for trial in trials])
        database.keep("judged", _JUDGED)
        unmarked = {
            rule: dict(zip(*pairs, strict=True)) for rule, *pairs in database.rows(_UNMARKED)
        }
        examples = {
            (rule, side): value_from(*cells) for rule, side, *cells in database.rows(_EXAMPLES)
        }
        found = {}
        for number, bad, good in database.rows(f"{_RUNS} ORDER BY rule"):
            trial = replace(trials[number], bad=len(bad), good=len(good or ()))
            example = examples.get((number, False)), examples.get((number, True))
            found[self._features[trial.rule.feature]] = Candidate(
                trial, bad, good or [], unmarked.get(number, {}), example
            )
        return found

    def _departures(self) -> Iterator[tuple[Rule, _Tally]]:
        """For a value that differs from task to task, such as an applicant's score."""
        tallies: dict[int, _Tally] = defaultdict(_Tally)
        for feature, classes, all_bad, *counts in self._database.rows(_DEPARTED):
            tallies[feature].add(departing(tuple(classes), all_bad), *counts)
        return ((Rule(f, "departs"), tally) for f, tally in tallies.items() if tally.bad)

    def _tallies(self) -> Iterator[tuple[Rule, _Tally]]:
        """For Fisher's exact test, stratified by task."""
        rules = list(propose(self._database, self._features))
        self._keep_marks(rules)
        tallies = [_Tally() for _ in rules]
        for rule, runs, all_bad, marked, *counts in self._database.rows(_MARKED):
            tallies[rule].add(hypergeometric(runs, marked, all_bad), *counts)
        return zip(rules, tallies, strict=True)

    def _keep_marks(self, rules: Sequence[Rule]) -> None:
        phrases = [f" {r.operand} " if r.is_phrase else None for r in rules]
        columns = {
            "rule": pa.array(range(len(rules)), pa.int32()),
            "feature": pa.array([rule.feature for rule in rules], pa.int32()),
            "kind": text_array([rule.kind for rule in rules]),
            "value": pa.array([rule.value for rule in rules], pa.uint64()),
            "number": pa.array([rule.number for rule in rules], pa.float64()),
            "phrase": text_array(phrases),
        }
        self._database.keep_table("rules", pa.table(columns))
        self._database.keep("marks", _MARKS)


@lru_cache(maxsize=4096)
def departing(classes: tuple[int, ...], bad: int) -> Distribution:
    """How many bad runs have a value that no good run has, given how many runs share each value."""
    ways = Counter({(0, 0): 1})  # by bad runs drawn, and those that depart
    for size in classes:
        after: Counter[tuple[int, int]] = Counter()
        for (taken, departed), count in ways.items():
            for k in range(min(size, bad - taken) + 1):
                after[taken + k, departed + size * (k == size)] += count * math.comb(size, k)
        ways = after
    total = math.comb(sum(classes), bad)
    return tuple(ways[bad, departed] / total for departed in range(bad + 1))
