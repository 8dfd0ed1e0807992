"""Group the payloads of many runs by their text, and flatten one of each group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.analysis.cohorts.features import Cell
from agentrr.analysis.cohorts.fields import FieldRows, numbered, rows_of
from agentrr.analysis.cohorts.flatten import Feature, Flattener, Texts, Values
from agentrr.bundle.escape import unescape
from agentrr.bundle.to_tables import table_of
from agentrr.diff.ignores import Ignores
from agentrr.diff.noise import ID_KEYS, MAY_HOLD_ID, Noise, without_plain_noise_sql
from agentrr.model import Json, Run, Span, text_in
from agentrr.query.database import Database
from agentrr.text.jsontext import load_parts

_AT_ONCE = 10_000  # payloads in a task
_CELLS = pa.schema({"shape": "int32", "source": "int32", "place": "string", "pos": "int64"})

_TEXTS = """
    SELECT run, wanted.source, place, input AS text
    FROM stored.runs JOIN work.wanted USING (run_id) WHERE place = 'run'
    UNION ALL
    SELECT run, source, place, CASE WHEN place = 'input' THEN input ELSE output END
    FROM stored.spans JOIN (FROM work.wanted WHERE place IN ('input', 'output')) USING (run_id, pos)
    UNION ALL
    SELECT run, source, place, parts
    FROM stored.messages JOIN (FROM work.wanted WHERE place = 'message') USING (run_id, pos)"""

_PAYLOADS = f"""
    SELECT *, hash(source, is_message, text) AS holder FROM (
        SELECT run, source, place = 'message' AS is_message,
            {without_plain_noise_sql("text", is_result="place = 'output'")} AS text
        FROM ({_TEXTS}) JOIN work.windows USING (run))"""

# Each with the first run that has it, whose clock and ids tell the rest of its noise.
_DISTINCT = """
    FROM work.payloads SEMI JOIN (SELECT holder, min(run) AS run FROM work.payloads GROUP BY holder)
        USING (holder, run)"""

_CONTEXTS = f"""
    SELECT run, trace_id, start_ns, end_ns, spans
    FROM work.windows SEMI JOIN work.distinct_payloads USING (run) LEFT JOIN (
        SELECT run_id, list(struct_pack(kind, name, tool, call_id, response_id, output :=
            CASE WHEN kind = 'tool' AND regexp_matches(output, '(?i){ID_KEYS}') THEN output END)
            ORDER BY pos) AS spans
        FROM stored.spans SEMI JOIN (
            SELECT run_id FROM work.distinct_payloads JOIN work.members USING (run)
            WHERE regexp_matches(text, '{MAY_HOLD_ID}')) USING (run_id)
        GROUP BY run_id) USING (run_id)"""


def keep_payloads(database: Database, cells: Mapping[int, Mapping[Feature, Cell]]) -> list[Feature]:
    """Make `work.payloads`, from the cells of each shape. Its `source` is a place in the result."""
    numbers = numbered(source for found in cells.values() for source in found)
    rows = [
        (shape, numbers[source], *cell)
        for shape, found in cells.items()
        for source, cell in found.items()
    ]
    database.keep_table("cells", table_of(rows, _CELLS))
    database.keep(
        "wanted",
        """SELECT run, run_id, source, place, pos
        FROM work.members JOIN work.shapes USING (run) JOIN work.cells USING (shape)""",
    )
    database.keep(
        "windows",
        """SELECT run, run_id, trace_id, start_ns, end_ns
        FROM work.members JOIN stored.runs USING (run_id)""",
    )
    database.keep("payloads", _PAYLOADS)
    return list(numbers)


def flattening_tasks(
    database: Database, sources: Sequence[Feature], ignores: Ignores
) -> Iterator[Callable[[], FieldRows]]:
    database.keep("distinct_payloads", _DISTINCT)
    payloads = database.table("FROM work.distinct_payloads ORDER BY run, source")
    contexts = database.table(_CONTEXTS)
    for start in range(0, len(payloads), _AT_ONCE):
        # A copy, since a slice would be sent to its worker with the whole table.
        batch = payloads.take(list(range(start, min(start + _AT_ONCE, len(payloads)))))
        runs = contexts.filter(pc.is_in(contexts["run"], batch["run"].unique()))
        yield partial(_flatten, batch, runs, sources, ignores)


def _flatten(
    payloads: pa.Table, contexts: pa.Table, sources: Sequence[Feature], ignores: Ignores
) -> FieldRows:
    noises = {row["run"]: _noise(row) for row in contexts.to_pylist()}

    def flattened() -> Iterator[tuple[int, Values, Texts]]:
        for run, source, is_message, stored, holder in zip(
            *payloads.to_pydict().values(), strict=True
        ):
            flat, text = Flattener(noises[run], ignores), unescape(stored)
            flat.add_payload(sources[source], text_in(load_parts(text)) if is_message else text)
            yield holder, flat.values, flat.texts

    return rows_of(flattened())


def _noise(row: Mapping[str, Json]) -> Noise:
    spans = [Span(**span) for span in row["spans"] or ()]
    start, end = row["start_ns"], row["end_ns"]
    return Noise.of(Run(trace_id=row["trace_id"], spans=spans, start_ns=start, end_ns=end))
