"""What counts as a difference. Apart from options.py, so that `--help` loads nothing else."""

from enum import StrEnum


class Level(StrEnum):
    EXACT = "exact"
    CONTENT = "content"
    ACTIONS = "actions"
    DECISION = "decision"
