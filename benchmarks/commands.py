"""Median wall and CPU time of agentrr commands. On a busy machine only the second is steady."""

import json
import subprocess
from functools import partial

from measure import AGENTRR, medians, run


def answer(*words):
    done = subprocess.run(
        [*AGENTRR, *map(str, words), "--json"], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def timed(rounds, commands):
    """For each name, (wall, CPU) seconds. A command is its words, or a function that gives them."""

    def case(words):
        words = words() if callable(words) else words
        return run([*AGENTRR, *words], codes=(0, 1) if words[0] == "diff" else (0,))

    costs = medians(rounds, **{name: partial(case, words) for name, words in commands.items()})
    return {name: (cost.seconds, cost.cpu_seconds) for name, cost in costs.items()}
