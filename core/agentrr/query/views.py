"""The public views. Their names and columns are only ever added to."""

import glob
from collections.abc import Iterator

import pyarrow as pa

from agentrr.bundle.files import BundleFiles
from agentrr.bundle.schema import TABLES, shard_file
from agentrr.model.cost import COST
from agentrr.store.catalog import Catalog
from agentrr.text.jsontext import dumps

_TIMES = """
    make_timestamp_ns(start_ns) AS start_time,
    (end_ns::HUGEINT - start_ns) / 1e6 AS duration_ms,
    start_ns, end_ns"""
_MODEL_CALL = """
    model, response_model, provider, fingerprint, params, finish_reason,
    input_tokens, output_tokens, cached_tokens"""
_COST = f"""try_cast(try(json_extract_string(attributes, '$."{COST}"')) AS DOUBLE) AS cost"""
_STEP = f"""
    SELECT s.run_id, seq, step, kind, coalesce(tool, name) AS name, {{input}} AS input, output,
        error, {_MODEL_CALL}, tools, agent, call_id, derived, span_id, history, {_TIMES}, gaps,
        attributes, provenance, {_COST}"""

VIEWS = {
    "runs": f"""
        SELECT run_id, name, trace_id, session_id, input, outcome, error, attributes, {_TIMES},
            spans, llm_calls, tool_calls, input_tokens, output_tokens, gaps, origin, parent_run,
            fork_point, source, lower(hex(hash)) AS hash, {_COST}
        FROM stored.runs""",
    "spans": f"""
        SELECT run_id, span_id, parent_id, name, kind, step, input, output, error, {_MODEL_CALL},
            {_TIMES}, gaps, attributes, events, resource, scope, lower(hex(hash)) AS hash,
            {_COST}
        FROM stored.spans WHERE NOT derived""",
    # Two branches, so that a query about tools does not pay for the join.
    "steps": f"""
        {_STEP.format(input="input")}
        FROM stored.spans s WHERE step IS NOT NULL AND kind <> 'llm'
        UNION ALL
        {_STEP.format(input="m.parts")}
        FROM stored.spans s
        LEFT JOIN stored.messages m ON m.run_id = s.run_id AND m.pos = s.history
        WHERE step IS NOT NULL AND kind = 'llm'""",
    "messages": """
        SELECT run_id, pos, previous, role,
            array_to_string(json_extract_string(parts, '$[*].content'), chr(10)) AS content, parts
        FROM stored.messages""",
}

# Many payloads are prose. With this, asking one for a JSON field gives NULL instead of an error.
_MACRO = """CREATE MACRO "->>"(text, path) AS try(system.main.json_extract_string(text, path))"""

_SQL_TYPES = {pa.string(): "VARCHAR", pa.int64(): "BIGINT", pa.bool_(): "BOOLEAN"}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def definitions(catalog: Catalog) -> Iterator[str]:
    yield "CREATE SCHEMA stored"
    yield "CREATE SCHEMA work"
    for table in TABLES:
        yield f"CREATE VIEW stored.{table} AS {_stored_table(catalog, table)}"
    yield _MACRO
    for name, select in VIEWS.items():
        yield f"CREATE VIEW {name} AS {select}"


def _stored_table(catalog: Catalog, table: str) -> str:
    """Every run once, whichever bundles hold it."""
    whole: list[str] = []
    partly: list[str] = []
    owners: list[int] = []
    hidden: list[str] = []
    for number, (name, bundle) in enumerate(catalog.bundles.items()):
        if name in catalog.replaced:
            continue
        files = BundleFiles(catalog.folder / name)
        paths = [str(files.local_path(shard_file(table, s)).absolute()) for s in bundle.shards]
        if run_ids := catalog.overlap.hidden.get(name):
            partly += paths
            owners += [number] * len(paths)
            hidden += [f"{number} {run_id}" for run_id in run_ids]
        else:
            whole += paths
    selects = [_scan(whole)] if whole else []
    if partly:  # one scan for all, since DuckDB refuses a union of a thousand
        selects.append(
            f"{_scan(partly)} WHERE concat({owners}[file_index::BIGINT + 1], ' ', run_id) "
            f"NOT IN (SELECT unnest(from_json({literal(dumps(hidden))}, '[\"VARCHAR\"]')))"
        )
    nulls = (f'NULL::{_SQL_TYPES.get(f.type, "BLOB")} AS "{f.name}"' for f in TABLES[table])
    return " UNION ALL ".join(selects) or f"SELECT {', '.join(nulls)} WHERE false"


def _scan(paths: list[str]) -> str:
    listed = ", ".join(literal(glob.escape(path)) for path in paths)
    return f"SELECT * FROM read_parquet([{listed}], hive_partitioning = false)"
