"""The tables of format 1. Column order is hash order, so nothing here may change within it."""

import re
from collections.abc import Container

import pyarrow as pa

FORMAT = 1
RUN_ID_DIGITS = 24

_TEXT, _INT, _HASH = pa.string(), pa.int64(), pa.binary()


def _columns(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


RUNS = pa.schema(
    _columns(_TEXT, "run_id name source trace_id session_id")
    + _columns(_INT, "start_ns end_ns")
    + _columns(_TEXT, "input outcome error attributes gaps origin parent_run fork_point")
    + _columns(_INT, "spans llm_calls tool_calls input_tokens output_tokens")
    + _columns(_HASH, "hash")
)
SPANS = pa.schema(
    _columns(_TEXT, "run_id")
    + _columns(_INT, "pos seq")
    + _columns(_TEXT, "step kind name span_id parent_id")
    + _columns(pa.bool_(), "derived")
    + _columns(_INT, "caller start_ns end_ns history")
    + _columns(_TEXT, "agent tool call_id input output error error_type params tools model")
    + _columns(_TEXT, "response_model provider fingerprint region response_id finish_reason")
    + _columns(_TEXT, "logprobs")
    + _columns(_INT, "input_tokens output_tokens cached_tokens")
    + _columns(_TEXT, "input_digest output_digest wire provenance gaps attributes events")
    + _columns(_TEXT, "resource scope")
    + _columns(_HASH, "hash")
)
MESSAGES = pa.schema(
    _columns(_TEXT, "run_id") + _columns(_INT, "pos previous") + _columns(_TEXT, "role parts")
)
REJECTS = pa.schema(_columns(_INT, "source line offset size") + _columns(_TEXT, "reason"))

TABLES = {"runs": RUNS, "spans": SPANS, "messages": MESSAGES}

# These tie a run to its place in one bundle. The leaf covers them; the run's hash does not.
LEAF_COLUMNS = ("run_id", "name", "source")
PAYLOAD_COLUMNS = frozenset({"input", "output", "outcome", "parts"})

MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
REJECTS_FILE = "rejects.parquet"
SIGNATURES = "signatures"
ORIGINAL = "original"  # in a subset, the signatures of the whole bundle
SEAL = "seal.txt"

SHARD_NAME = r"[A-Za-z0-9_-]{1,64}"
SOURCE_PATH = r"sources/[0-9]+-[A-Za-z0-9._-]*\.zst"
SIGNATURE_PATH = re.compile(
    rf"({SIGNATURES}|{ORIGINAL})/(seal\.txt|[0-9a-f]{{16}}(\.sig|-[0-9a-f]{{16}}\.tsr))"
)
BUNDLE_FILE = re.compile(
    rf"{MANIFEST}|{CHECKSUMS}|{REJECTS_FILE}|({'|'.join(TABLES)})/{SHARD_NAME}\.parquet"
    rf"|{SOURCE_PATH}|{SIGNATURE_PATH.pattern}"
)
LAYOUT_NAMES = (MANIFEST, CHECKSUMS, *TABLES)


def shard_file(table: str, shard: str) -> str:
    return f"{table}/{shard}.parquet"


def is_bundle_layout(names: Container[str]) -> bool:
    """Whether a folder with these names in it is a bundle, if perhaps a damaged one."""
    found = {name for name in LAYOUT_NAMES if name in names}
    return len(found) >= 3 or {MANIFEST, CHECKSUMS} <= found
