"""Ways to damage a signed bundle. Each returns codes, of which `verify` must give at least one."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from agentrr.bundle import hashing
from agentrr.bundle.parquet import footer, thrift
from agentrr.bundle.reader import Bundle
from agentrr.bundle.seals import seal_of, signature_name
from agentrr.bundle.to_tables import encode
from agentrr.bundle.writer import write_shard, write_table
from agentrr.evidence.signing import ssh
from support.signed_bundles import files_of, rebuild_checksums

ANY = None
CONTENT = {
    *("span_hash_mismatch", "run_hash_mismatch", "row_unexpected", "rejects_mismatch"),
    *("root_mismatch", "counts_mismatch"),
}


def _table(bundle, random):
    path = random.choice([path for path in files_of(bundle) if path.suffix == ".parquet"])
    return path, pq.read_table(path)


def _put(bundle, path, rows, schema):
    """As a careful forger would: with true statistics, and with the checksums redone."""
    write_table(path.parent, path.name, pa.Table.from_pylist(rows, schema))
    rebuild_checksums(bundle)


def flip_bit(bundle, random, keys):
    path = random.choice(files_of(bundle))
    data = bytearray(path.read_bytes())
    data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    path.write_bytes(data)
    return ANY


def flip_bit_under_new_checksums(bundle, random, keys):
    path, _ = _table(bundle, random)
    data = bytearray(path.read_bytes())
    start = random.choice([0, footer.read_footer(bytes(data)).start])
    data[random.randrange(start, len(data))] ^= 1 << random.randrange(8)
    path.write_bytes(data)
    rebuild_checksums(bundle)
    return {"seal_mismatch"}


def change_cell(bundle, random, keys):
    path, table = _table(bundle, random)
    rows, field = table.to_pylist(), random.choice(list(table.schema))
    row = random.choice(rows)
    old = row[field.name]
    empty, step = {"string": ("", "x"), "binary": (b"", b"x")}.get(str(field.type), (0, 1))
    if field.type == pa.bool_():
        row[field.name] = random.choice([None, not old])
    else:
        row[field.name] = empty if old is None else random.choice([None, old + step])
    _put(bundle, path, rows, table.schema)
    return CONTENT


def change_rows(bundle, random, keys):
    path, table = _table(bundle, random)
    rows = table.to_pylist()
    at, how = random.randrange(len(rows)), random.choice(["drop", "repeat", "move"])
    if how == "move" and len(rows) > 1:
        rows[at], rows[at - 1] = rows[at - 1], rows[at]
    else:
        rows[at : at + 1] = [] if how == "drop" else [rows[at]] * 2
    _put(bundle, path, rows, table.schema)
    return CONTENT


def change_files(bundle, random, keys):
    path, other = random.sample(files_of(bundle), 2)
    how = random.choice(["delete", "add", "replace", "rename", "link"])
    if how == "add":
        shutil.copy(path, other.with_name("00001.parquet"))
    elif how == "replace":
        shutil.copy(other, path)
    elif how == "rename":
        path.rename(path.with_name("x" + path.name))
    elif how == "link":
        path.symlink_to(path.rename(bundle.with_name(f"{bundle.name}-outside")))
    else:
        path.unlink()
    return ANY


def swap_names(bundle, random, keys):
    table = pq.read_table(path := next(bundle.glob("runs/*")))
    one, other = random.sample(rows := table.to_pylist(), 2)
    one["name"], other["name"] = other["name"], one["name"]
    _put(bundle, path, rows, table.schema)
    return {"root_mismatch"}


def rewrite_footer(path, change):
    """`change` gets the footer's fields, and may use those that the format forbids."""
    statistics = footer.STATISTICS | {4: ("distinct_count", thrift.I64)}
    column = footer.COLUMN | {12: ("statistics", statistics), 14: ("bloom", thrift.I64)}
    chunk = {1: ("file_path", thrift.BINARY), 2: ("file_offset", thrift.I64)}
    chunk |= {3: ("meta_data", column), 6: ("column_index_offset", thrift.I64)}
    order = [{1: ("column", thrift.I32), 2: ("descending", thrift.BOOL), 3: ("nulls", thrift.BOOL)}]
    group = footer.ROW_GROUP | {1: ("columns", [chunk]), 4: ("sorting_columns", order)}
    fields = footer.read_footer(data := path.read_bytes()).fields
    change(fields, fields["row_groups"][0], fields["row_groups"][0]["columns"][0])
    path.write_bytes(footer.with_footer(data, fields, footer.FOOTER | {4: ("row_groups", [group])}))


def _state(**claims):
    return lambda file, group, chunk: chunk["meta_data"]["statistics"].update(claims)


def _describe(**claims):
    return lambda file, group, chunk: chunk["meta_data"].update(claims)


_SORTED = {"column": 1, "descending": True, "nulls": False}
FORGERIES = {
    "minimum": _state(min_value=b"g"),
    "maximum": _state(max_value=b"/"),
    "older bounds": _state(min=b"g", max=b"h"),
    "older bounds alone": _describe(statistics={"min": b"g", "max": b"h"}),
    "one bound alone": _describe(statistics={"max_value": b"/"}),
    "null count": _state(null_count=3),
    "distinct count": _state(distinct_count=1),
    "bloom filter": _describe(bloom=4),
    "encodings": _describe(encodings=[3]),
    "pages by encoding": _describe(encoding_stats=[{"page_type": 0, "encoding": 8, "count": 9}]),
    "level histogram": _describe(size_statistics={"defined": [99, 0]}),
    "page index": lambda file, group, chunk: chunk.update(column_index_offset=4),
    "other file": lambda file, group, chunk: chunk.update(file_path=b"other.parquet"),
    "sort order": lambda file, group, chunk: group.update(sorting_columns=[_SORTED]),
    "group's place": lambda file, group, chunk: group.update(file_offset=10**9),
    "row count": lambda file, group, chunk: file.update(num_rows=1),
    "metadata": lambda file, group, chunk: file.update(key_value_metadata=[{"key": b"pandas"}]),
}


def forge_statistics(bundle, random, keys):
    path = next(bundle.glob(random.choice(["runs/*", "spans/*", "messages/*"])))
    rewrite_footer(path, random.choice(list(FORGERIES.values())))
    rebuild_checksums(bundle)
    return {"statistics_mismatch"}


def cut_tail(bundle, random, keys):
    path = random.choice(files_of(bundle))
    data = path.read_bytes()
    path.write_bytes(data[: random.choice([len(data) - 1, random.randrange(len(data))])])
    return ANY


def change_manifest(bundle, random, keys):
    manifest = json.loads((bundle / "manifest.json").read_text())
    header = manifest["header"]
    holder = random.choice(
        [header["counts"], header["readers"], random.choice(manifest["sources"])]
    )
    key = random.choice(list(holder))
    holder[key] += 1 if isinstance(holder[key], int) else "0"
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    rebuild_checksums(bundle)
    return {"root_mismatch", "source_mismatch", "manifest_invalid"}


def rebuild_hashes(bundle, random, keys):
    """DENY becomes APPROVE, and the bundle is consistent again up to its root."""
    opened = Bundle(bundle)
    runs = opened.load(name := opened.manifest.shards[0])
    random.choice([run for run in runs if "DENY" in run.outcome]).outcome = "APPROVE"
    write_shard(bundle, name, shard := encode(runs))
    root = opened.manifest.root_over(hashing.leaf_hashes(shard.runs))
    (bundle / "manifest.json").write_bytes(replace(opened.manifest, root=root).to_json())
    rebuild_checksums(bundle)
    return {"seal_mismatch"}


def rebuild_hashes_and_seal(bundle, random, keys):
    rebuild_hashes(bundle, random, keys)
    (bundle / "signatures/seal.txt").write_bytes(seal_of(Bundle(bundle)))
    return {"signature_invalid"}


def strip_signatures(bundle, random, keys):
    patterns = random.choice([["*"], ["*.sig"], ["*.tsr"], ["*.sig", "*.tsr"]])
    for path in [path for pattern in patterns for path in bundle.glob(f"signatures/{pattern}")]:
        path.unlink()
    return {"timestamp_missing"} if patterns == ["*.tsr"] else {"signature_missing"}


def sign_with_unknown_key(bundle, random, keys):
    if random.random() < 0.5:
        rebuild_hashes(bundle, random, keys)
        for path in bundle.glob("signatures/*"):
            path.unlink()
    (bundle / "signatures/seal.txt").write_bytes(seal := seal_of(Bundle(bundle)))
    signature = ssh.sign(seal, keys.unknown)
    (bundle / "signatures" / signature_name(signature)).write_bytes(signature)
    return {"signer_unknown"}


def borrow_signature(bundle, random, keys):
    """A trusted key's signature of something else."""
    signature = ssh.sign(f"seal {random.random()}".encode(), keys.ops)
    (bundle / "signatures" / signature_name(signature)).write_bytes(signature)
    return {"signature_invalid"}


CORRUPTIONS = [
    *(flip_bit, flip_bit, flip_bit_under_new_checksums, change_cell, change_cell, change_cell),
    *(change_rows, change_files, swap_names, forge_statistics, cut_tail, change_manifest),
    *(rebuild_hashes, rebuild_hashes_and_seal, strip_signatures, sign_with_unknown_key),
    borrow_signature,
]
