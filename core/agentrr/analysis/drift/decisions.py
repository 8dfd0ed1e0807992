"""Each run's decision, by the rule that `diff` uses.

SQL groups the runs by the part that the rule reads. The rule then sees each distinct value once.
"""

import pathlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa

from agentrr.bundle.cells import text_array
from agentrr.decision.read import decision_of
from agentrr.errors import AgentrrError
from agentrr.model.paths import FieldPath, parse_path
from agentrr.model.run import Json, Run, Span
from agentrr.query.database import Database
from agentrr.settings import Settings
from agentrr.text.jsontext import dumps, load_parts, loads, text_of

_COLUMNS_FOR = {
    **{key: (key,) for key in ("input", "output", "error", "attributes", "model", "params")},
    "response_model": ("response_model",),
    "calls": ("output",),
}


@dataclass(frozen=True)
class Decisions:
    labels: list[str]  # by the number in `work.decisions`
    fields: list[str]  # the paths that they were read from, most common first


def decision_path(
    option: str | None, settings: Settings | None
) -> tuple[FieldPath | None, pathlib.Path | None]:
    """`--decision`, or else the one in the settings, with the file that it is in."""
    if option is None and settings and "compare" in settings.tables:
        from agentrr.compare.settings import CompareChoices

        if (written := settings.section("compare", CompareChoices).decision) is not None:
            return parse_path(written), settings.path
    return None if option is None else parse_path(option), None


def keep_decisions(database: Database, path: FieldPath | None) -> Decisions:
    """Make `work.decisions`: run_id and decision, for the chosen runs that have one."""
    sources, partial_run = _source(database, path)
    database.keep("sources", f"SELECT run_id, value, hash(value) AS key FROM ({sources})")
    numbers: dict[str, int] = {}
    found: list[dict[str, Json]] = []
    decided: dict[int, int] = {}
    runs: Counter[int] = Counter()
    distinct = "SELECT key, any_value(value), count(*) FROM work.sources GROUP BY key ORDER BY key"
    for key, value, count in database.select(distinct).rows:
        if (decision := decision_of(partial_run(value), path)) is not None:
            number = numbers.setdefault(dumps(_canonical(decision.fields)), len(numbers))
            if number == len(found):
                found.append(decision.fields)
            decided[key] = number
            runs[number] += count
    blank = numbers.get("{}")
    if path is not None and found == [{}]:
        raise AgentrrError(f"--decision {path.text}: none of the runs has it")
    if path is None and blank is not None and 2 * runs[blank] >= runs.total():
        # Where prose is the rule, two prose answers are not known to agree.
        decided = {key: number for key, number in decided.items() if number != blank}
    columns = {
        "key": pa.array(list(decided), pa.uint64()),
        "decision": pa.array(list(decided.values()), pa.int64()),
    }
    database.keep_table("decided", pa.table(columns))
    database.keep(
        "decisions", "SELECT run_id, decision FROM work.sources JOIN work.decided USING (key)"
    )
    uses: Counter[str] = Counter()
    for number, fields in enumerate(found):
        uses.update(dict.fromkeys(fields, runs[number]))
    absent = "(prose only)" if path is None else "(none)"
    labels = [_label(fields, named=len(uses) > 1) or absent for fields in found]
    # 1 and "1" are two decisions, and must not read the same.
    clashes = {label for label, count in Counter(labels).items() if count > 1}
    labels = [
        dumps(f) if label in clashes else label for label, f in zip(labels, found, strict=True)
    ]
    return Decisions(labels, [name for name, _ in uses.most_common()])


def _canonical(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    is_whole = (
        isinstance(value, float | Decimal) and abs(float(value)) < 1e18 and value == int(value)
    )
    return int(value) if is_whole else value


def _label(fields: dict[str, Json], named: bool) -> str:
    texts = {name: text_of(value) or '""' for name, value in _canonical(fields).items()}
    return ", ".join(f"{name}={text}" if named else text for name, text in texts.items())


def _source(database: Database, path: FieldPath | None) -> tuple[str, Callable[[Json], Run]]:
    """SQL for each run's `value`, and how to make a run that holds no more than that."""
    chosen = "FROM runs SEMI JOIN work.chosen USING (run_id)"
    if path is not None and path.label is not None:
        return _step_source(database, path, chosen), _run_of_steps
    if path is not None and path.keys[0] == "attributes":
        sql = f"SELECT run_id, attributes AS value {chosen}"
        return sql, lambda text: Run(trace_id="", spans=[], attributes=loads(text))
    sql = f"SELECT run_id, outcome AS value {chosen}"
    return sql, lambda text: Run(trace_id="", spans=[], outcome=text)


def _step_source(database: Database, path: FieldPath, chosen: str) -> str:
    labels = database.rows("SELECT DISTINCT step FROM stored.spans WHERE step IS NOT NULL")
    named = text_array([label for (label,) in labels if path.names(label)])
    database.keep_table("labels", pa.table({"step": named}))
    every = dict.fromkeys(name for names in _COLUMNS_FOR.values() for name in names)
    wanted = _COLUMNS_FOR.get(str(path.keys[0]), every) if path.keys else every
    fields = ", ".join(f"'{name}': {name}" for name in ("step", "kind", "gaps", *wanted))
    return f"""
        SELECT run_id, {{'gaps': gaps, 'steps': steps}} AS value
        FROM (SELECT run_id, gaps {chosen}) LEFT JOIN (
            SELECT run_id, list({{{fields}}} ORDER BY seq) AS steps
            FROM stored.spans SEMI JOIN work.labels USING (step) GROUP BY run_id
        ) USING (run_id)"""


def _run_of_steps(value: dict[str, Json]) -> Run:
    spans = []
    for row in value["steps"] or ():
        for name in ("gaps", "attributes", "params"):
            if (text := row.pop(name, None)) is not None:
                row[name] = loads(text)
        if row["kind"] == "llm" and row.get("output") is not None:
            row["reply"] = load_parts(row.pop("output"))
        spans.append(Span(name=row["step"], **row))
    return Run(trace_id="", spans=spans, gaps=tuple(loads(value["gaps"])))
