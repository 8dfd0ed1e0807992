"""The parcel claim on real frameworks: its traces, its agents, and the check of a planted cause."""

import json
from typing import NamedTuple

from support.driver import FIXTURES
from support.environments import frameworks_python

CAPTURE, PARCELS = FIXTURES / "capture", FIXTURES / "parcels"
MODEL = CAPTURE / "parcel_model.py"


def trace(stack, variant):
    return PARCELS / stack / f"{variant}.jsonl.gz"


def agent_of(stack):
    """The end of a command line that runs the stack's agent with its tools mocked."""
    program, *arguments = json.loads((CAPTURE / "stacks.json").read_text())[stack]
    return ["--tools", "parcel_tools", "--", frameworks_python(), CAPTURE / program, *arguments]


class Truth(NamedTuple):
    """How two runs differ. An origin is its cause and its step."""

    a: str
    b: str
    first: tuple[str, str] | None = None
    decisive: tuple[str, str] | None = None


def named(origin):
    return (origin["cause"], origin["step"]) if origin else None


def assert_bisect_finds(agentrr, truth, gap=None, is_recorded=True):
    """In both directions. `gap` is a word of the warning due where the trace lacks something."""
    differs = truth.first is not None
    for runs in ((truth.a, truth.b), (truth.b, truth.a)):
        found = agentrr.json(
            "bisect-divergence", *runs, "--decision", "decision", code=int(differs)
        )
        if is_recorded:
            flags = found["differs"], found["decision_changed"]
            assert flags == (differs, truth.decisive is not None), runs
            origins = named(found["first"]), named(found["decisive"])
            assert origins == (truth.first, truth.decisive), runs
        if gap:
            assert gap in str(found["gaps"]), runs
