"""Median wall and CPU time of agentrr commands. On a busy machine only the second is steady."""

import json
import os
import statistics
import subprocess
from collections import defaultdict
from functools import partial

from measure import AGENTRR, medians, run


def answer(*words):
    done = subprocess.run(
        [*AGENTRR, *map(str, words), "--json"], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def timed(rounds, commands):
    """For each name, (wall, CPU) seconds. A command is its words, or a function that gives them."""
    cpu = defaultdict(list)

    def case(name, words):
        words = words() if callable(words) else words
        before = os.times()
        cost = run([*AGENTRR, *words], codes=(0, 1) if words[0] == "diff" else (0,))
        cpu[name].append(sum(os.times()[2:4]) - sum(before[2:4]))
        return cost

    costs = medians(rounds, **{name: partial(case, name, w) for name, w in commands.items()})
    return {name: (cost.seconds, statistics.median(cpu[name])) for name, cost in costs.items()}
