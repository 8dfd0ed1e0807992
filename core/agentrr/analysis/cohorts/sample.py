"""A bounded sample of two large groups, in which a rare fault still shows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from blake3 import blake3

from agentrr.text.jsontext import to_bytes

# A fault in 1% of the bad runs is then in about 25 of these. Against two good runs for each, 14 are
# beyond chance among 40,000 candidates.
MOST_BAD = 2500
MOST_RUNS = 3 * MOST_BAD


class Member(NamedTuple):
    run_id: str
    task: str
    is_bad: bool


def sample(members: Sequence[Member]) -> Sequence[Member]:
    """Bad runs at random, and for each some good runs of its task; or all, if they are few.

    The draw depends on the runs' ids alone, so it repeats, and the tests stay valid. Order is kept.
    """
    if len(members) <= MOST_RUNS:
        return members
    shuffled = sorted(members, key=lambda member: blake3(to_bytes(member.run_id)).digest(8))
    bad = [member for member in shuffled if member.is_bad][:MOST_BAD]
    places = {
        task: count * (MOST_RUNS - len(bad)) // len(bad)
        for task, count in Counter(member.task for member in bad).items()
    }
    chosen = set(bad)
    for member in shuffled:
        if not member.is_bad and places.get(member.task):
            places[member.task] -= 1
            chosen.add(member)
    return [member for member in members if member in chosen]
