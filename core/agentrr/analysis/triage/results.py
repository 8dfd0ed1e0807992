"""A tool came back empty or malformed, and the agent answered anyway."""

from collections import defaultdict

import pyarrow as pa

from agentrr.analysis.triage.shapes import Habits
from agentrr.bundle.cells import text_array
from agentrr.query.database import Database

# A later call of the same tool that gave a sound result is a recovery, not a failure.
_HITS = """
    WITH judged AS (
        SELECT run_id, seq, step, tool, pattern, detail
        FROM work.calls LEFT JOIN work.faults ON hash(tool, shape) = key
        WHERE failure IS NULL AND tool IN (
            SELECT tool FROM work.calls SEMI JOIN work.faults ON hash(tool, shape) = key)
    ), sound AS (
        SELECT run_id, tool, max(seq) AS latest FROM judged WHERE pattern IS NULL GROUP BY ALL
    )
    SELECT run_id, seq, step, pattern, tool AS subject, detail
    FROM judged LEFT JOIN sound USING (run_id, tool)
    WHERE pattern IS NOT NULL AND seq > coalesce(latest, 0)
        AND run_id IN (SELECT run_id FROM work.chosen WHERE answered)"""


def bad_results(database: Database) -> list[str]:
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
    habits = {tool: Habits(tool, tool in retrievals, own) for tool, own in shapes.items()}
    faults = {
        key: fault for (tool, shape), key in keys.items() if (fault := habits[tool].judge(shape))
    }
    columns = {
        "key": pa.array(list(faults), pa.uint64()),
        "pattern": text_array([fault.pattern for fault in faults.values()]),
        "detail": text_array([fault.detail for fault in faults.values()]),
    }
    database.keep_table("faults", pa.table(columns))
    return [_HITS]
