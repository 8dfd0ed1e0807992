"""Recompute the root of an agentrr bundle, format 1, without agentrr.

    pip install pyarrow blake3
    python verify_bundle.py FOLDER [EXPECTED_ROOT]

It follows bundle-format.md. It checks content, not signatures or Parquet footers, and has no
guard against files that unpack without bound: check the seal first, as auditors.md shows.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from blake3 import blake3

RUN = """trace_id session_id start_ns end_ns input outcome error attributes gaps origin parent_run
    fork_point spans llm_calls tool_calls input_tokens output_tokens"""
SPAN = """pos seq step kind name span_id parent_id derived caller start_ns end_ns history agent tool
    call_id input output error error_type params tools model response_model provider fingerprint
    region response_id finish_reason logprobs input_tokens output_tokens cached_tokens input_digest
    output_digest wire provenance gaps attributes events resource scope"""
COLUMNS = {
    "runs": f"run_id name source {RUN} hash",
    "spans": f"run_id {SPAN} hash",
    "messages": "run_id pos previous role parts",
    "rejects": "source line offset size reason",
}
PAYLOADS = {"input", "output", "outcome", "parts"}


def require(condition, fault):
    if not condition:
        sys.exit(f"FAILED: {fault}")


def field(value):
    if value is None:
        return b"-"
    if isinstance(value, bool):
        value = "true" if value else "false"
    data = value if isinstance(value, bytes) else str(value).encode()
    return str(len(data)).encode() + b":" + data


def node(kind, *values):
    return blake3(b"".join(map(field, ("agentrr/1/" + kind, *values)))).digest()


def cells(row, names):
    for name in names.split():
        is_payload = name in PAYLOADS and row[name] is not None
        yield node("payload", row[name]) if is_payload else row[name]


def tree(leaves, start, end, branches):
    """The hash over places start to end. Uses up the iterator `leaves` and the dict `branches`."""
    if (start, end) in branches:
        return branches.pop((start, end))
    if end - start < 2:
        return blake3(b"\0" + next(leaves) if end > start else b"").digest()
    middle = start + 2 ** ((end - start - 1).bit_length() - 1)
    left = tree(leaves, start, middle, branches)
    return blake3(b"\1" + left + tree(leaves, middle, end, branches)).digest()


def rows(path, kind):
    table = pq.ParquetFile(path).read()
    require(table.column_names == COLUMNS[kind].split(), f"{path} has other columns")
    return table.to_pylist()


def by_run(path, kind):
    runs = defaultdict(list)
    for row in rows(path, kind):
        require(row["pos"] == len(runs[row["run_id"]]), f"{path} has a row out of place")
        runs[row["run_id"]].append(row)
    return runs


def run_hash(run, spans, messages):
    chain = {None: None}
    for message in messages:
        fields = cells(message, "role parts")
        chain[message["pos"]] = node("message", chain[message["previous"]], *fields)
    hashes = [node("span", *cells(s | {"history": chain[s["history"]]}, SPAN)) for s in spans]
    require(hashes == [span["hash"] for span in spans], f"a span of {run['run_id']} was changed")
    listed = node("messages", b"".join(chain[message["pos"]] for message in messages))
    return node("run", *cells(run, RUN), tree(iter(hashes), 0, len(hashes), {}), listed)


def leaves_of(folder, shard):
    spans = by_run(folder / "spans" / f"{shard}.parquet", "spans")
    messages = by_run(folder / "messages" / f"{shard}.parquet", "messages")
    for run in rows(folder / "runs" / f"{shard}.parquet", "runs"):
        digest = run_hash(run, spans.pop(run["run_id"], []), messages.pop(run["run_id"], []))
        require(digest == run["hash"], f"run {run['run_id']} was changed")
        yield node("leaf", digest, run["run_id"], run["name"], run["source"])
    require(not spans and not messages, f"shard {shard} has rows that belong to no run")


def sources_hash(folder, sources):
    for source in sources:
        digest, size = blake3(), 0
        with pa.input_stream(folder / source["path"], compression="zstd") as stream:
            while block := stream.read(2**20):
                digest.update(block)
                size += len(block)
        stated = source["size"], source["blake3"]
        require((size, digest.hexdigest()) == stated, f"{source['path']} was changed")
    return node("sources", *(x for s in sources for x in cells(s, "name format size blake3 path")))


def header_hash(header):
    maps = [
        node(name, *(x for pair in sorted(header[name].items()) for x in pair))
        for name in ("readers", "options")
    ]
    counts = cells(header["counts"], "runs spans llm_calls tool_calls rejected")
    origin = header["derived_from"], header["derivation"]
    return node("header", header["format"], *maps, *counts, *origin)


def main(folder, expected=None):
    folder = Path(folder)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    header, proof = manifest["header"], manifest.get("proof")
    require(header["format"] == 1, "this verifier knows only format 1")
    sources, rejects = (bytes.fromhex(manifest[key]) for key in ("sources_hash", "rejects_hash"))
    if proof is None:
        require(sources == sources_hash(folder, manifest["sources"]), "the sources were changed")
        found = [x for row in rows(folder / "rejects.parquet", "rejects") for x in row.values()]
        require(rejects == node("rejects", *found), "the rejects were changed")

    kept = sorted(leaf for shard in manifest["shards"] for leaf in leaves_of(folder, shard))
    branches = {(b["start"], b["end"]): bytes.fromhex(b["hash"]) for b in proof or []}
    total, absent = header["counts"]["runs"], sum(end - start for start, end in branches)
    require(len(kept) + absent == total, "runs were added or removed")
    top = tree(leaves := iter(kept), 0, total, branches)
    require(not branches and next(leaves, None) is None, "the proof does not fit the tree")
    root = node("root", header_hash(header), top, sources, rejects).hex()
    require(root == manifest["root"], f"the root is {root}, not the one in the manifest")
    require(expected in (None, root), f"the root is {root}, not the expected one")
    print(f"root {root}\nruns {total}\nabsent {absent}")


if __name__ == "__main__":
    require(len(sys.argv) in (2, 3), "usage: verify_bundle.py FOLDER [EXPECTED_ROOT]")
    try:
        main(*sys.argv[1:])
    except (OSError, ValueError, LookupError, TypeError, StopIteration, pa.ArrowException) as error:
        sys.exit(f"FAILED: the bundle cannot be read: {error!r}")
