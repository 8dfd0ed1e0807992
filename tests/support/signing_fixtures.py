"""Fixtures for keys, a timestamp authority and a signed bundle."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.driver import Agentrr
from support.signed_bundles import make_key, signer_line
from support.timestamp_authority import Authority, serving


@pytest.fixture
def no_user_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """`signers` allows ops and audit, and not the unknown key."""
    folder = tmp_path_factory.mktemp("keys")
    ops, audit = make_key(folder / "ops"), make_key(folder / "audit", "ecdsa")
    signers = folder / "allowed_signers"
    signers.write_text(
        signer_line("ops@example.com", ops) + signer_line("audit@example.com", audit)
    )
    return SimpleNamespace(ops=ops, audit=audit, unknown=make_key(folder / "x"), signers=signers)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("authority") / "honest")
    with serving(made.answer) as made.url:
        yield made


@pytest.fixture(scope="session")
def _signed_once(tmp_path_factory, loan_bundle, keys, authority):
    signed = shutil.copytree(loan_bundle, tmp_path_factory.mktemp("signed") / "bundle")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        Agentrr()("sign", signed, "--key", keys.ops, "--tsa", authority.url)
    return signed


@pytest.fixture
def sealed(bundle, _signed_once):
    """The `bundle`, signed by ops and timestamped."""
    return Path(shutil.copytree(_signed_once, bundle, dirs_exist_ok=True))


@pytest.fixture
def trust(keys, authority):
    return "--signers", keys.signers, "--tsa-ca", authority.ca
