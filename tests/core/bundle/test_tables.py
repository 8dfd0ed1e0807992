"""Runs come back from their tables whole, however they were batched and packed on the way."""

from unittest.mock import patch

import msgspec
import pyarrow as pa

from agentrr.bundle import to_tables
from agentrr.bundle.reader import decode
from agentrr.bundle.schema import RUNS, SPANS
from agentrr.bundle.shard import check_rows
from agentrr.model import Run, Span

NOT_PLAIN = {"kind", "origin", "params", "gaps", "attributes", "events", "history", "caller", "pos"}


def distinct_cells(kind, schema):
    """Another value for each text or number, so that no two columns can be swapped unseen."""
    return {
        field.name: field.name if field.type == pa.string() else number
        for number, field in enumerate(schema, 100)
        if field.type in (pa.string(), pa.int64())
        and field.name in set(kind.__struct_fields__) - NOT_PLAIN - {"run_id", "spans"}
    }


def test_each_field_goes_to_its_own_column():
    rest = {"params": {"p": 1}, "gaps": ("g",), "attributes": {"a": 2}, "events": [{"e": 3}]}
    span = Span(**distinct_cells(Span, SPANS), **rest, kind="tool", caller=0, derived=True)
    run = Run(**distinct_cells(Run, RUNS), spans=[span], attributes={"r": 4}, gaps=("h",))
    (found,) = decode(to_tables.encode([run]))
    span.hash, run.spans = found.spans[0].hash, found.spans
    assert msgspec.structs.asdict(found.spans[0]) == msgspec.structs.asdict(span)
    assert msgspec.structs.asdict(found) == msgspec.structs.asdict(run)


def test_batches_change_nothing():
    outputs = ["plain", "x" * 300, "lone \ud83d", None, '"\\ud83d"', "", "plain"]

    def runs():
        return [Run(trace_id="t", spans=[Span(name="s", output=o, error=o)]) for o in outputs]

    whole = to_tables.encode(together := runs())
    with patch.object(to_tables, "_BATCH", 1):
        assert to_tables.encode(apart := runs()) == whole
    assert [run.run_id for run in apart] == [run.run_id for run in together]
    assert apart[-1].run_id == f"{apart[0].run_id}-2"
    assert check_rows(whole, "shard") == []
    stored = {run.run_id: run.spans[0].output for run in decode(whole)}
    assert [stored[run.run_id] for run in apart] == outputs
