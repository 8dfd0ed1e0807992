"""The auditors' guide is run as it is printed, and format 1 stays readable."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from random import Random

import pytest

from agentrr.bundle.files import write_zip
from support import corruptions
from support.driver import FIXTURES, ROOT, write_lines
from support.signed_bundles import loan, make_key, signer_line, unzip

VERIFIER = ROOT / "docs/verify_bundle.py"
FORMAT_1 = FIXTURES / "format-1"
WHOLE_ROOT = "a3c826f983b68239a680c7af5488ad40220196053180f6e2c390f839fe59759f"
REDACTED_ROOT = "e8bf8e201d553ab89d27812ee9a24f50893e16476da4d0bacc76115ae4400295"


def follow_guide(evidence, signers, ca=None, steps=slice(None)):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/auditors.md").read_text(), re.DOTALL)
    auditor = Path("auditor")
    shutil.rmtree(auditor, ignore_errors=True)
    auditor.mkdir()
    for source, name in ((evidence, "evidence.zip"), (signers, "allowed_signers")):
        shutil.copy(source, auditor / name)
    if ca:
        shutil.copy(ca, auditor / "tsa-ca.pem")
    shutil.copy(VERIFIER, auditor)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["sh", "-ec", "".join(blocks[steps])],
        cwd=auditor,
        env=os.environ | {"SIGNER": "ops@example.com", "PATH": path},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(("runs", "absent"), [(None, 0), (["bashir", "dagny"], 3)])
def test_the_guide_passes_good_evidence(agentrr, sealed, keys, authority, runs, absent):
    signing = "--key", keys.ops, "--tsa", authority.url
    [made] = agentrr.json("export", *(runs or [sealed]), "-o", "e.zip", *signing)["bundles"]
    done = follow_guide("e.zip", keys.signers, authority.ca)
    assert done.returncode == 0, done.stderr
    assert "Verification: OK" in done.stdout and 'Good "agentrr-seal" signature' in done.stdout
    assert done.stdout.endswith(f"root {made['root']}\nruns 5\nabsent {absent}\n")


def two_bundles(agentrr):
    for name in ("one", "two"):
        agentrr("ingest", write_lines(f"{name}.jsonl", loan(name, 700)))
    return "one", "two"


@pytest.mark.parametrize("flags", [[], ["--redact"]])
def test_the_guide_checks_each_bundle_and_needs_no_timestamp(agentrr, keys, flags):
    export = "export", *two_bundles(agentrr), *flags, "-o", "e.zip", "--key", keys.ops
    roots = [bundle["root"] for bundle in agentrr.json(*export)["bundles"]]
    agentrr("sign", "e.zip", "--key", make_key("colleague"))
    done = follow_guide("e.zip", keys.signers)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("TIME NOT PROVED") == 2
    assert done.stdout.endswith("".join(f"root {root}\nruns 1\nabsent 0\n" for root in roots))


@pytest.mark.parametrize(
    ("planted", "reason"),
    [
        (None, "is not signed by ops@example.com"),
        ("allowed_signers", "allowed_signers is not a signed bundle"),
        ("../allowed_signers", "odd or a repeated name"),
        ("verify_bundle.py", "verify_bundle.py is not a signed bundle"),
    ],
)
def test_the_guide_trusts_nothing_from_the_zip(agentrr, keys, planted, reason):
    agentrr("export", *two_bundles(agentrr), "-o", "e.zip", "--key", make_key("other"))
    if planted:
        with zipfile.ZipFile("e.zip", "a") as archive:
            archive.writestr(planted, signer_line("ops@example.com", "other"))
    done = follow_guide("e.zip", keys.signers)
    assert done.returncode == 1 and reason in done.stderr


def test_the_guide_checks_who_signed_the_original_of_a_subset(agentrr, bundle, keys):
    agentrr("sign", bundle, "--key", make_key("other"))
    agentrr("export", "anouk", "-o", "e.zip", "--key", keys.ops)
    done = follow_guide("e.zip", keys.signers)
    assert done.returncode == 1 and "original/seal.txt is not signed by anyone" in done.stderr
    Path("both").write_text(Path(keys.signers).read_text() + signer_line("o@example.com", "other"))
    assert follow_guide("e.zip", "both").returncode == 0


def add_file(bundle, random, keys):
    shutil.copy(next(bundle.glob("runs/*")), bundle / "runs/more.parquet")


@pytest.mark.parametrize(
    "corrupt",
    [
        add_file,
        corruptions.flip_bit_under_new_checksums,
        corruptions.forge_statistics,
        corruptions.rebuild_hashes_and_seal,
        corruptions.strip_signatures,
        lambda bundle, *_: next(bundle.glob("sources/*")).write_bytes(b"other"),
    ],
)
def test_stock_tools_alone_catch_tampering(agentrr, sealed, keys, authority, corrupt):
    corrupt(sealed, Random(0), keys)
    write_zip(Path("e.zip"), {"": sealed})
    assert follow_guide("e.zip", keys.signers, authority.ca, slice(3)).returncode != 0


def independently(folder, *root):
    command = [sys.executable, "-I", VERIFIER, folder, *root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["change_cell", "swap_names", "rebuild_hashes"])
def test_the_independent_verifier_catches_changes(agentrr, bundle, name):
    root = agentrr.json("verify")["bundles"][0]["root"]
    getattr(corruptions, name)(bundle, Random(3), None)
    done = independently(bundle, root)
    assert done.returncode == 1 and done.stderr.startswith("FAILED: ")


def test_the_independent_verifier_uses_only_pyarrow_and_blake3():
    imported = set(re.findall(r"^(?:import|from) (\w+)", VERIFIER.read_text(), re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"pyarrow", "blake3"}


@pytest.mark.parametrize(
    ("name", "root", "absent"),
    [("whole", WHOLE_ROOT, 0), ("subset", WHOLE_ROOT, 2), ("redacted", REDACTED_ROOT, 0)],
)
def test_format_1_verifies_for_ever(agentrr, name, root, absent):
    path = FORMAT_1 / f"{name}.zip"
    trust = "--signers", FORMAT_1 / "allowed_signers", "--tsa-ca", FORMAT_1 / "tsa-ca.pem"
    [bundle] = agentrr.json("verify", path, "--root", root, "--allow-subset", *trust)["bundles"]
    assert (bundle["absent"], bundle["signer"], bundle["time"]) == (absent, "ok", "ok")
    assert independently(unzip(path, name), root).stdout.endswith(f"absent {absent}\n")
    assert "x\\ud83d" in agentrr("show", f"{path}:odd", "--step", "tool:echo").out
    assert agentrr.json("query", "--store", path, "SELECT count(*) n FROM runs") == [
        {"n": 4 - absent}
    ]
