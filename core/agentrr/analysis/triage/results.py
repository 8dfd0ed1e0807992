"""A tool came back empty or malformed, and the agent answered anyway.

A tool searches if it is a retrieval, or by its name. The results of tools that run commands are not
judged, nor are those that the exporter cut or redacted. A result is empty if it is:

- `[]`, `{}`, `""`, `null` or "No results found", from a tool that searches or fills at least half
  its results;
- an empty field that is named like findings, with only bookkeeping beside it;
- an empty field that is filled in at least half the tool's results;
- an object whose only list is empty, and is filled in 90% of results (half for a search, or a name
  like findings).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from agentrr.analysis.triage import names
from agentrr.bundle.to_tables import text_array
from agentrr.diff import weights
from agentrr.model import Json
from agentrr.model.paths import Keys, format_path
from agentrr.query.database import Database
from agentrr.text.jsontext import parsed

# A later call of the same tool that gave a valid result is a recovery, not a failure.
_HITS = """
    WITH checked AS (
        SELECT run_id, seq, step, tool, pattern, detail
        FROM work.calls LEFT JOIN work.problems ON hash(tool, shape) = key
        WHERE failure IS NULL AND tool IN (
            SELECT tool FROM work.calls SEMI JOIN work.problems ON hash(tool, shape) = key)
    ), valid AS (
        SELECT run_id, tool, max(seq) AS latest FROM checked WHERE pattern IS NULL GROUP BY ALL
    )
    SELECT run_id, seq, step, pattern, tool AS subject, detail
    FROM checked LEFT JOIN valid USING (run_id, tool)
    WHERE pattern IS NOT NULL AND seq > coalesce(latest, 0)
        AND run_id IN (SELECT run_id FROM work.chosen WHERE answered)"""


def result_hits(database: Database) -> list[str]:
    shapes: dict[str, dict[str, int]] = defaultdict(dict)
    keys, retrievals = {}, set()
    for tool, shape, key, count, is_retrieval in database.rows(
        "SELECT tool, shape, hash(tool, shape), count(*), bool_or(kind = 'retrieval') "
        "FROM work.calls WHERE shape IS NOT NULL GROUP BY tool, shape ORDER BY tool, shape"
    ):
        shapes[tool][shape] = count
        keys[tool, shape] = key
        if is_retrieval:
            retrievals.add(tool)
    problems: dict[int, ResultProblem] = {}
    for tool, counts in shapes.items():
        results = ToolResults(tool, tool in retrievals, counts)
        problems |= {keys[tool, s]: found for s in counts if (found := results.problem_of(s))}
    columns = {
        "key": pa.array(list(problems), pa.uint64()),
        "pattern": text_array([problem.pattern for problem in problems.values()]),
        "detail": text_array([problem.detail for problem in problems.values()]),
    }
    database.keep_table("problems", pa.table(columns))
    return [_HITS]


_DEEPEST = 3
_TYPES = {"VARCHAR": "text", "BOOLEAN": "true or false", "JSON": "mixed", "NULL": "null"}


class ResultProblem(NamedTuple):
    pattern: str
    detail: str


def _empty(detail: str) -> ResultProblem:
    return ResultProblem("empty_result", detail)


def _malformed(detail: str) -> ResultProblem:
    return ResultProblem("malformed_result", detail)


def _type(value: Json) -> str:
    if isinstance(value, list):
        return "an empty list" if value == ["NULL"] else "a list"
    return "an object" if isinstance(value, dict) else _TYPES.get(value, "a number")


def _fields(value: Json, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """The types of the fields that carry content, and not metadata."""
    for key, item in value.items():
        is_nested = isinstance(item, dict) and len(keys) + 1 < _DEEPEST
        if names.is_metadata(key):
            continue
        if is_nested:
            yield from _fields(item, (*keys, key))
        else:
            yield (*keys, key), _type(item)


def _is_filled(kind: str) -> bool:
    return kind not in ("null", "an empty list")


class ToolResults:
    """The shapes of one tool's results, against which each one is checked."""

    def __init__(self, tool: str, is_retrieval: bool, shapes: Mapping[str, int]) -> None:
        self._tool = tool
        self._searches = is_retrieval or names.searches(tool) or names.names_results(tool)
        self._results = sum(shapes.values())
        self._fields: dict[str, dict[Keys, str]] = {}
        self._types: Counter[tuple[Keys, str]] = Counter()
        self._filled: Counter[Keys] = Counter()
        self._structured = sum(n for shape, n in shapes.items() if shape[0] in "[{")
        self._no_items = shapes.get("no_items", 0)
        self._plain = shapes.get("text", 0) + shapes.get("html", 0)
        for shape, count in shapes.items():
            if isinstance(value := parsed(shape), dict):
                self._fields[shape] = fields = dict(_fields(value))
                for keys, kind in fields.items():
                    self._types[keys, kind] += count
                    self._filled[keys] += count if _is_filled(kind) else 0
        self._common = [
            k for k, n in self._filled.most_common() if self._has_share(n, weights.OFTEN)
        ]

    def _has_share(self, count: int, share: float) -> bool:
        return count >= share * self._results

    def problem_of(self, shape: str) -> ResultProblem | None:
        if names.runs_commands(self._tool):
            return None
        if (fields := self._fields.get(shape)) is not None:
            return self._empty_field(fields) or self._malformed_field(fields)
        if shape in ("blank", "no_items", "nothing"):
            expected = self._searches or self._has_share(
                self._structured + self._plain, weights.OFTEN
            )
            if expected and not names.names_problems(self._tool):
                return _empty("found nothing" if shape == "nothing" else "came back empty")
        json_results = self._structured + self._no_items
        if shape == "broken" and self._plain <= json_results:
            return _malformed("returned broken JSON")
        if shape == "html" and self._has_share(json_results, weights.OFTEN):
            return _malformed("returned an HTML page, not JSON")
        if shape == "text" and self._has_share(json_results, weights.MOSTLY):
            return _malformed("returned plain text, not JSON")
        return None

    def _empty_field(self, fields: Mapping[Keys, str]) -> ResultProblem | None:
        is_bare = not any(map(_is_filled, fields.values()))
        has_list = "a list" in fields.values()
        for keys, kind in fields.items():
            name, filled = str(keys[-1]), self._filled[keys]
            if _is_filled(kind) or names.names_problems(name):
                continue
            is_only_list = kind == "an empty list" and not has_list
            if names.names_results(name) and (is_bare or is_only_list):
                suspect = is_bare or self._searches or self._has_share(filled, weights.OFTEN)
                suspect = suspect and (kind != "null" or filled > 0 or self._searches)
            elif is_bare:
                suspect = self._has_share(filled, weights.OFTEN) or (
                    self._searches and is_only_list
                )
            else:
                share = weights.OFTEN if self._searches else weights.NEARLY_ALWAYS
                suspect = is_only_list and self._has_share(filled, share)
            if suspect:
                return _empty(f"came back with {format_path(keys)} empty")
        return None

    def _malformed_field(self, fields: Mapping[Keys, str]) -> ResultProblem | None:
        reliable = [
            k for k in self._common if self._has_share(self._filled[k], weights.NEARLY_ALWAYS)
        ]
        expected = reliable if fields else self._common
        if expected and not any(_is_filled(fields.get(keys, "null")) for keys in expected):
            return _malformed(f"returned no {format_path(min(expected))}")
        for keys in reliable:
            kind = fields.get(keys, "null")
            for common in ("a number", "a list", "true or false"):
                if kind == "text" and self._has_share(
                    self._types[keys, common], weights.NEARLY_ALWAYS
                ):
                    return _malformed(f"returned {format_path(keys)} as text, not {common}")
        return None
