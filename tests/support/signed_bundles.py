"""Logs, keys and bundles for the tests of evidence."""

import hashlib
import io
import subprocess
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import zstandard

from support.driver import STACKS, write_lines

# Evidence treats all stacks alike, so one of them is enough for each run of the tests.
EACH_STACK = [STACKS[0], *(pytest.param(stack, marks=pytest.mark.heavy) for stack in STACKS[1:])]


def loan(name, score, note="nothing to add"):
    """One run of a step log. Its texts name the run, so that a leak can be told by them."""
    decision = "APPROVE" if score >= 660 else "DENY"
    asked = [
        {"role": "system", "content": "You decide loans."},
        {"role": "user", "content": f"Decide the case of {name}: {note}"},
    ]
    function = {"name": "credit_score", "arguments": f'{{"case": "{name}"}}'}
    call = {"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]}
    result = f'{{"score":{score}}}'
    answered = [*asked, call, {"role": "tool", "tool_call_id": "c1", "content": result}]
    model = {"kind": "llm", "model": "m-1", "params": {"seed": 7}}
    tool = {"kind": "tool", "name": "credit_score", "call_id": "c1", "input": {"case": name}}
    steps = [
        model | {"input": asked, "output": call},
        tool | {"output": {"score": score}},
        model | {"input": answered, "output": {"role": "assistant", "content": decision}},
        {"kind": "outcome", "output": {"decision": decision}},
    ]
    return [
        {"run_id": name, "id": f"s{at}", "time": f"2026-03-03T02:17:0{at}Z"} | step
        for at, step in enumerate(steps)
    ]


NAMES = ["anouk", "bashir", "chidera", "dagny", "emeka"]


def ingest_loans(agentrr, *options):
    """Five runs, each in a file of its own name, and one unreadable line. Returns the bundle."""
    for at, name in enumerate(NAMES):
        cut = ['{"run_id": "torn-record", "ki'] if name == "emeka" else []
        write_lines(f"{name}.jsonl", [*loan(name, 600 + 30 * at), *cut])
    return Path(agentrr.json("ingest", *(f"{name}.jsonl" for name in NAMES), *options)["bundle"])


def run(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, **options).stdout


def make_key(path, kind="ed25519"):
    run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path)
    return path


def signer_line(name, key, options=""):
    return f"{name} {options} {Path(f'{key}.pub').read_text().strip()}\n"


def codes(result):
    return {finding["code"] for bundle in result["bundles"] for finding in bundle["findings"]}


def unzip(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return Path(folder)


def files_of(bundle):
    return sorted(path for path in bundle.rglob("*") if path.is_file())


def rebuild_checksums(bundle):
    names = [path.relative_to(bundle).as_posix() for path in files_of(bundle)]
    lines = [
        f"{hashlib.sha256((bundle / name).read_bytes()).hexdigest()}  {name}\n"
        for name in names
        if name != "SHA256SUMS" and not name.startswith("signatures/")
    ]
    (bundle / "SHA256SUMS").write_text("".join(lines))


def everything_in(path):
    """A zip's bytes, its entries, and every page and source in them, all decompressed."""
    from agentrr.bundle.parquet import footer, thrift

    pieces = [Path(path).read_bytes()]
    unpacker = zstandard.ZstdDecompressor()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            pieces.append(data := archive.read(name))
            if name.endswith(".zst"):
                pieces.append(unpacker.stream_reader(data).read())
            if name.endswith(".parquet"):
                pieces.append(repr(pq.read_table(io.BytesIO(data)).to_pylist()).encode())
                # Pages too, since a dictionary may keep a value that no row uses.
                for group in footer.read_footer(data).fields["row_groups"]:
                    for chunk in group["columns"]:
                        for page in footer.pages(data, chunk["meta_data"]):
                            header = thrift.Decoder(data, page.start)
                            header.read({}, "page")
                            pieces.append(unpacker.decompressobj().decompress(data[header.at :]))
    return b"\n".join(pieces)


def zipped(bundle, extra=(), prefix=""):
    with zipfile.ZipFile("theirs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files_of(bundle):
            archive.write(path, prefix + path.relative_to(bundle).as_posix())
        for name, data in extra:
            archive.writestr(name, data)
    return "theirs.zip"


def deep_log():
    """One run with JSON that is allowed, and nested beyond Python's default recursion limit."""
    output = "[" * 1900 + "]" * 1900
    return write_lines("deep.jsonl", [f'{{"run_id": "r", "kind": "tool", "output": {output}}}'])
