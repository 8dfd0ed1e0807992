from pathlib import Path
from types import SimpleNamespace

import pytest

from evidence.authority import Authority, serving
from evidence.casework import ingest_loans, make_key, signer_line


@pytest.fixture(autouse=True)
def _nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """`signers` allows ops and audit, and not the stranger."""
    folder = tmp_path_factory.mktemp("keys")
    ops, audit = make_key(folder / "ops"), make_key(folder / "audit", "ecdsa")
    signers = folder / "allowed_signers"
    signers.write_text(
        signer_line("ops@example.com", ops) + signer_line("audit@example.com", audit)
    )
    return SimpleNamespace(ops=ops, audit=audit, stranger=make_key(folder / "x"), signers=signers)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("authority") / "honest")
    with serving(made.answer) as made.url:
        yield made


@pytest.fixture
def bundle(agentrr) -> Path:
    return ingest_loans(agentrr)


@pytest.fixture
def sealed(agentrr, bundle, keys, authority) -> Path:
    agentrr("sign", bundle, "--key", keys.ops, "--tsa", authority.url)
    return bundle


@pytest.fixture
def trust(keys, authority):
    return "--signers", keys.signers, "--tsa-ca", authority.ca
