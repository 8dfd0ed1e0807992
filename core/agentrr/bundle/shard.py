"""A shard is three tables that hold the same whole runs."""

from dataclasses import dataclass

import pyarrow as pa

from agentrr.bundle.manifest import Counts

COUNTED = ("spans", "llm_calls", "tool_calls")


@dataclass(frozen=True)
class Shard:
    runs: pa.Table
    spans: pa.Table
    messages: pa.Table

    def counts(self) -> Counts:
        return counts_of(self.runs)


def counts_of(runs: pa.Table) -> Counts:
    return Counts(runs.num_rows, *(sum(filter(None, runs[name].to_pylist())) for name in COUNTED))
