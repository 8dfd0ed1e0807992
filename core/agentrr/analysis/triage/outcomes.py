"""`--success`: how much more often the runs of each group fail than the others."""

import msgspec

from agentrr.analysis.calls import GROUP_ID_SQL
from agentrr.errors import AgentrrError
from agentrr.query.database import Database
from agentrr.stats import LEVEL, Rate, Significance, independence, rate_of


class FailureRates(msgspec.Struct, frozen=True):
    group: Rate
    others: Rate | None  # None if the group has every run
    excess: float  # the group's rate less the others'
    test: Significance | None

    @property
    def is_beyond_chance(self) -> bool:
        return self.test is not None and self.test.p_value < LEVEL


def failure_rates(
    database: Database, success: str | None
) -> tuple[Rate | None, dict[str, FailureRates]]:
    """The rate over all runs, and each group's by its id. A run with no verdict is left out."""
    if success is None:
        return None, {}
    counts = "count(*) FILTER (NOT passed), count(passed)"
    [(all_failed, judged)] = database.rows(f"SELECT {counts} FROM work.chosen")
    if not judged:
        raise AgentrrError(f"--success {success}: it is NULL for every run")
    rates = {}
    for group_id, failed, runs in database.rows(f"""
        SELECT {GROUP_ID_SQL}, {counts} FROM work.hits JOIN work.chosen USING (run_id)
        GROUP BY pattern, subject, detail HAVING count(passed) > 0"""):
        own = rate_of([(failed, runs)])
        others = rate_of([(all_failed - failed, judged - runs)]) if runs < judged else None
        rest = all_failed - failed
        test = independence([(failed, rest), (runs - failed, judged - runs - rest)])
        rates[group_id] = FailureRates(own, others, own.rate - (others or own).rate, test)
    return rate_of([(all_failed, judged)]), rates


def rank(rates: FailureRates | None) -> tuple[bool, float]:
    """A lead beyond chance comes first, so that one failed run does not outrank a hundred."""
    if rates is None:
        return True, 0
    return not (rates.is_beyond_chance and rates.excess > 0), -rates.excess
