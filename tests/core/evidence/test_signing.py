import hashlib
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.driver import COMMAND
from support.signed_bundles import codes, files_of, ingest_loans, make_key, run, signer_line
from support.timestamp_authority import Authority, serving


def states(result):
    [bundle] = result["bundles"]
    return bundle["integrity"], bundle["signer"], bundle["time"]


def signers_in(result):
    return sorted(name for s in result["bundles"][0]["signatures"] for name in s["signers"])


def test_the_seal_states_the_root_the_counts_and_the_checksums(agentrr, bundle, keys):
    [signed] = agentrr.json("sign", bundle, "--key", keys.ops)["signatures"]
    digest = hashlib.sha256((bundle / "SHA256SUMS").read_bytes()).hexdigest()
    assert (bundle / "signatures/seal.txt").read_text() == (
        f"agentrr seal\nformat 1\nroot {signed['root']}\nruns 5\nspans 20\nllm_calls 10\n"
        f"tool_calls 5\nrejected 1\nabsent 0\nsha256sums {digest}\n"
    )


def test_integrity_signer_and_time_are_reported_apart(agentrr, sealed, keys, trust):
    assert states(agentrr.json("verify")) == ("ok", "unchecked", "unchecked")
    assert "whose it is needs --signers" in agentrr("verify").words
    assert states(agentrr.json("verify", "--signers", keys.signers)) == ("ok", "ok", "unchecked")
    assert states(agentrr.json("verify", *trust)) == ("ok", "ok", "ok")
    assert "Signer ops@example.com" in agentrr("verify", *trust).words
    next(sealed.glob("sources/*")).write_bytes(b"")
    assert states(agentrr.json("verify", *trust, code=1)) == ("failed", "failed", "failed")
    assert "signed a seal, but NOT this content" in agentrr("verify", *trust, code=1).words


@pytest.mark.heavy
@pytest.mark.parametrize("where", [[], ["-o", "all.zip"]], ids=["folder", "zip"])
def test_several_people_sign_at_once(agentrr, keys, where):
    path = ingest_loans(agentrr, *where)
    signing = [
        subprocess.Popen([*COMMAND, "sign", path, "--key", k]) for k in (keys.ops, keys.audit)
    ]
    assert [process.wait() for process in signing] == [0, 0]
    result = agentrr.json("verify", path, "--signers", keys.signers)
    assert signers_in(result) == ["audit@example.com", "ops@example.com"]


def test_a_signer_can_be_demanded(agentrr, sealed, keys):
    demand = "verify", "dagny", "--signers", keys.signers, "--signed-by"
    agentrr(*demand, "ops@example.com")
    assert "audit@example.com has not signed" in agentrr(*demand, "audit@example.com", code=1).words


def test_an_unknown_signature_fails_even_beside_a_known_one(agentrr, sealed, keys):
    agentrr("sign", sealed, "--key", keys.unknown)
    result = agentrr.json("verify", "--signers", keys.signers, code=1)
    assert (codes(result), states(result)) == ({"signer_unknown"}, ("ok", "failed", "unchecked"))


def test_a_key_that_is_allowed_for_something_else_does_not_count(agentrr, sealed, keys):
    Path("signers").write_text(signer_line("ops", keys.ops, 'namespaces="git"'))
    assert codes(agentrr.json("verify", "--signers", "signers", code=1)) == {"signer_unknown"}


def test_an_agent_signs_when_only_the_public_key_is_at_hand(agentrr, bundle, keys, monkeypatch):
    shutil.copy(f"{keys.ops}.pub", "only.pub")
    assert "could not sign" in agentrr("sign", bundle, "--key", "only.pub", code=2).err
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        socket = Path(folder, "agent")
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE)
        try:
            while agent.poll() is None and not socket.exists():
                time.sleep(0.02)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
            run("ssh-add", keys.ops)
            agentrr("sign", bundle, "--key", "only.pub")
        finally:
            agent.terminate()
            agent.communicate()
    assert signers_in(agentrr.json("verify", "--signers", keys.signers)) == ["ops@example.com"]


def test_a_damaged_bundle_is_not_signed(agentrr, bundle, keys):
    (bundle / "runs/extra.parquet").touch()
    assert "is damaged" in agentrr("sign", bundle, "--key", keys.ops, code=2).err
    assert not (bundle / "signatures").exists()


def stamp_offline(agentrr, bundle, key, authority, at=None):
    agentrr("sign", bundle, "--key", key, "--tsa-query", "query.tsq")
    Path("reply.tsr").write_bytes(authority.answer(Path("query.tsq").read_bytes(), at))
    agentrr("sign", bundle, "--tsa-reply", "reply.tsr")


def test_a_timestamp_is_fetched_by_hand(agentrr, bundle, keys, authority, trust):
    stamp_offline(agentrr, bundle, keys.ops, authority, "20240229120000Z")
    [signature] = agentrr.json("verify", *trust)["bundles"][0]["signatures"]
    assert [(t["time"], t["trusted"]) for t in signature["timestamps"]] == [
        ("2024-02-29T12:00:00Z", True)
    ]
    other = ingest_loans(agentrr, "--name", "other")
    agentrr("sign", other, "--key", keys.ops)
    refused = agentrr("sign", other, "--tsa-reply", "reply.tsr", code=2)
    assert "is not a timestamp for any signature" in refused.err


def test_a_timestamp_is_added_later(agentrr, bundle, keys, authority, trust):
    agentrr("sign", bundle, "--key", keys.ops)
    assert codes(agentrr.json("verify", *trust, code=1)) == {"timestamp_missing"}
    agentrr("sign", bundle, "--tsa", authority.url)
    assert agentrr.json("verify", *trust)["ok"]


def test_another_authority_is_not_trusted(agentrr, sealed, keys, tmp_path):
    other = Authority(tmp_path / "other")
    result = agentrr.json("verify", "--signers", keys.signers, "--tsa-ca", other.ca, code=1)
    assert (codes(result), states(result)) == ({"timestamp_invalid"}, ("ok", "ok", "failed"))


@pytest.mark.parametrize("reply", [b"", b"<html>Please log in</html>"])
def test_nothing_is_written_when_the_authority_fails(agentrr, bundle, keys, reply):
    before = files_of(bundle)
    with serving(lambda query: reply) as url:
        assert url in agentrr("sign", bundle, "--key", keys.ops, "--tsa", url, code=2).err
    assert files_of(bundle) == before


@pytest.mark.parametrize(("at", "code"), [("20210601000000Z", 0), ("20230601000000Z", 1)])
def test_the_authority_is_judged_as_of_the_token(agentrr, bundle, keys, tmp_path, at, code):
    expired = Authority(tmp_path / "expired", until="20220101000000Z")
    stamp_offline(agentrr, bundle, keys.ops, expired, at)
    result = agentrr("verify", "--tsa-ca", expired.ca, code=code)
    assert ("certificate has expired" in result.words) == bool(code)


@pytest.mark.parametrize(("at", "code"), [("20210601000000Z", 0), ("20230601000000Z", 1)])
def test_a_key_is_judged_as_of_a_trusted_token(agentrr, bundle, keys, authority, at, code):
    Path("signers").write_text(signer_line("ops", keys.ops, 'valid-before="20220101"'))
    stamp_offline(agentrr, bundle, keys.ops, authority, at)
    agentrr("verify", "--signers", "signers", "--tsa-ca", authority.ca, code=code)
    assert "has expired" in agentrr("verify", "--signers", "signers", code=1).words


def test_an_ssh_certificate_is_judged_as_of_the_token(agentrr, bundle, keys, authority):
    key = make_key("staff")
    run("ssh-keygen", "-s", keys.audit, "-I", "id", "-n", "kim", "-V", "20210101:20220101", key)
    Path("signers").write_text(signer_line("*", keys.audit, "cert-authority"))
    stamp_offline(agentrr, bundle, "staff-cert.pub", authority, "20210601000000Z")
    result = agentrr.json("verify", "--signers", "signers", "--tsa-ca", authority.ca)
    assert signers_in(result) == ["kim"]
    agentrr("verify", "--signers", "signers", code=1)


def test_without_the_programs_signatures_are_said_to_be_unchecked(
    agentrr, sealed, keys, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    assert "ssh-keygen is not installed" in agentrr("verify").words
    assert "install OpenSSH" in agentrr("verify", "--signers", keys.signers, code=2).err


def test_verify_tells_whether_a_log_is_the_one_that_was_ingested(agentrr, bundle):
    def state(content, code):
        Path("found.log").write_bytes(content)
        [source] = agentrr.json("verify", "--source", "found.log", code=code)["sources"]
        return source["state"], source["name"]

    log = Path("bashir.jsonl").read_bytes()
    assert state(log, 0) == ("same", "bashir.jsonl")
    assert state(log + b"{}\n", 1) == ("grown", "bashir.jsonl")
    assert state(log.replace(b"DENY", b"DENT"), 1) == ("different", None)
    assert state(log[:-1], 1) == ("different", None)
    agentrr("export", "bashir", "-o", "one.zip")
    unknown = agentrr("verify", "one.zip", "--allow-subset", "--source", "bashir.jsonl", code=2)
    assert "cannot tell" in unknown.words
