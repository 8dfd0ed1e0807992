"""A tool came back empty or malformed, and the agent answered anyway."""

from collections import defaultdict

import pyarrow as pa

from agentrr.analysis.triage.shapes import ResultProblem, ToolResults
from agentrr.bundle.to_tables import text_array
from agentrr.query.database import Database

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
