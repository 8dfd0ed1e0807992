"""Make `work.observed`: the value of each feature in each of `work.members`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from agentrr.analysis.cohorts.features import Cell, default_of, features_of, source_of
from agentrr.analysis.cohorts.fields import FieldRows, numbered, rows_of
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.analysis.cohorts.payloads import flattening_tasks, keep_payloads
from agentrr.analysis.cohorts.shapes import keep_shapes
from agentrr.diff.options import CompareOptions
from agentrr.query.database import Database
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import CatalogEntry, by_shard, load
from agentrr.workers import Progress, executor_for, run_all

_BYTES_A_RUN = 40_000  # a guess, only to judge whether more processes would pay

# A run that lacks a field is left out for that field. A step that it lacks is a value.
_OBSERVED = """
    WITH varying AS (
        SELECT holder, feature, value, number FROM work.fields SEMI JOIN (
            SELECT feature FROM work.fields GROUP BY feature HAVING min(value) <> max(value))
        USING (feature)
    ), defaults AS (
        FROM varying WHERE holder IS NULL
    ), holders AS (
        SELECT run, holder FROM work.payloads UNION ALL SELECT run, shape::UBIGINT FROM work.shapes
    ), present AS (
        SELECT feature, task, run, is_bad, value, number
        FROM holders JOIN varying USING (holder) JOIN work.members USING (run)
    ), with_default AS (
        SELECT feature, task, run FROM present SEMI JOIN defaults USING (feature)
    )
    FROM present UNION ALL
    SELECT feature, task, run, is_bad, value, number
    FROM (SELECT DISTINCT feature, task FROM with_default) JOIN defaults USING (feature)
        JOIN work.members USING (task) ANTI JOIN with_default USING (feature, run)"""


@dataclass(frozen=True)
class Outline:
    """What the runs of a shape have in common."""

    places: dict[Feature, int]  # of their payloads and settings, in time
    relabelled: dict[str, str]
    lacks_content: bool

    def label_of(self, step: str) -> str | None:
        """The label that a feature's step has in these runs, or None if they lack the step."""
        return self.relabelled.get(step, step) if any(s[0] == step for s in self.places) else None


@dataclass(frozen=True)
class Observed:
    features: list[Feature]  # a table's `feature` is a place in this list
    shapes: list[int]  # of each run
    outlines: dict[int, Outline]  # of each shape


class _Shape(NamedTuple):
    number: int
    runs: int
    entry: CatalogEntry  # its first run


class _Read(NamedTuple):
    outlines: dict[int, Outline]
    cells: dict[int, dict[Feature, Cell]]
    rows: FieldRows  # of the features that are the same in all runs of a shape


def keep_observed(
    database: Database,
    catalog: Catalog,
    run_ids: Sequence[str],
    options: CompareOptions,
    progress: Progress,
) -> Observed:
    """Also makes `work.fields`, which has the `text` of each `value`."""
    shapes = keep_shapes(database)
    sizes = Counter(shapes)
    firsts = {run_ids[shape]: shape for shape in sizes}
    tasks: list[Callable[[], _Read]] = [
        partial(_read, [_Shape(firsts[i], sizes[firsts[i]], e) for i, e in shard.items()], options)
        for shard in by_shard(stored_entries(catalog, list(firsts))).values()
    ]
    with executor_for(len(run_ids) * _BYTES_A_RUN, None) as executor:
        read = run_all(executor, tasks, "Reading", progress)
        cells = {shape: found for part in read for shape, found in part.cells.items()}
        sources = keep_payloads(database, dict(sorted(cells.items())))
        flattening = list(flattening_tasks(database, sources, options.ignores))
        parts = [part.rows for part in read] + run_all(executor, flattening, "Comparing", progress)
    outlines = {shape: outline for part in read for shape, outline in part.outlines.items()}
    features = _in_order({f for part in parts for f in part.features}, outlines)
    _keep_fields(database, parts, features)
    database.keep("observed", _OBSERVED)
    return Observed(features, shapes, outlines)


def _read(shapes: Sequence[_Shape], options: CompareOptions) -> _Read:
    outlines, cells, holders = {}, {}, []
    for shape, run in zip(shapes, load([shape.entry for shape in shapes]), strict=True):
        found = features_of(run, options)
        places = numbered(map(source_of, found.values))
        outlines[shape.number] = Outline(places, found.relabelled, found.lacks_content)
        # The payloads of a shape's only run are flattened already.
        cells[shape.number] = apart = found.cells if shape.runs > 1 else {}
        values = {f: value for f, value in found.values.items() if source_of(f) not in apart}
        texts = {f: text for f, text in found.texts.items() if source_of(f) not in apart}
        holders.append((shape.number, values, texts))
    return _Read(outlines, cells, rows_of(holders))


def _in_order(features: set[Feature], outlines: dict[int, Outline]) -> list[Feature]:
    """An order that does not depend on which bundles hold the runs. It settles ties."""
    places = numbered(source for shape in sorted(outlines) for source in outlines[shape].places)
    return sorted(features, key=lambda f: (places.get(source_of(f), -1), [*map(str, f[2])], f[:2]))


def _keep_fields(database: Database, parts: Sequence[FieldRows], features: list[Feature]) -> None:
    defaults = {feature: value for feature in features if (value := default_of(feature))}
    numbers, tables = numbered(features), []
    for own, table in [*parts, rows_of([(None, defaults, {})])]:
        renumbered = pa.array(map(numbers.get, own), pa.int32()).take(table["feature"])
        tables.append(table.drop_columns("feature").append_column("feature", renumbered))
    database.keep_table(
        "fields", pa.concat_tables(tables), "*, hash(text, number IS NULL) AS value"
    )
