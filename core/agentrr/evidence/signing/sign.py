"""Add signatures and timestamps to a bundle. Nothing that is there is ever changed."""

import io
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from agentrr.bundle import limits, seals
from agentrr.bundle.archive import add_entry
from agentrr.bundle.files import BundleFiles, bundles_in
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import SEAL, SIGNATURES
from agentrr.bundle.scratch import fsync_path, locked, publish, scratch_folder
from agentrr.bundle.writer import write_file
from agentrr.errors import AgentrrError
from agentrr.evidence.audit import require_intact
from agentrr.evidence.signing import ssh, timestamps


class SignOptions(msgspec.Struct, frozen=True):
    key: Path | None = None
    tsa: str | None = None
    reply: Path | None = None  # to a query that was carried to the authority by hand


class AddedSignature(msgspec.Struct):
    path: str
    root: str
    signature: str
    key: str | None
    time: str | None  # as a new timestamp states it


def sign(path: Path, signing: SignOptions, workers: int | None = None) -> list[AddedSignature]:
    """Sign every bundle at `path`. Without a key, timestamp the signatures that are there."""
    signed, added = [], {}
    for part in bundles_in(path):
        require_intact(part, workers)
        with refusing_damage(part):
            bundle = Bundle(part)
            seal, stored = seals.seal_of(bundle), seals.read_signatures(bundle.files, SIGNATURES)
        new = {SEAL: seal}
        for signature, reply in _to_add(seal, stored, signing):
            new[name := seals.signature_name(signature)] = signature
            when = None
            if reply is not None:
                new[seals.reply_name(signature, reply)] = reply
                when = f"{timestamps.stated_time(reply):{timestamps.TIME_FORMAT}}"
            file, key = f"{SIGNATURES}/{name}", ssh.key_of(signature, seal)
            signed.append(AddedSignature(str(part), bundle.manifest.root, file, key, when))
        if len(new | stored.files) > limits.SIGNATURE_FILES:
            raise AgentrrError(f"{part} has as many signatures and timestamps as a bundle may")
        if len(new) > 1:
            added[part] = new
    if not signed and signing.reply:
        raise AgentrrError(f"{signing.reply} is not a timestamp for any signature of {path}")
    if not signed:
        raise AgentrrError(f"{path} has no signature to timestamp; add --key")
    if (archive := BundleFiles(path).zip) is not None:
        _add_to_zip(archive.resolve(), added)
    else:
        _add_to_folder(path.resolve(), added[path])
    return signed


def _to_add(
    seal: bytes, stored: seals.SignatureFolder, signing: SignOptions
) -> list[tuple[bytes, bytes | None]]:
    """The signatures that this call is about, each with its new timestamp."""
    signatures = [ssh.sign(seal, signing.key)] if signing.key else [*stored.signatures.values()]
    if signing.reply is not None:
        with signing.reply.open("rb") as file:
            reply = file.read(limits.SIGNATURE_SIZE)
        if timestamps.stated_time(reply) is None:
            raise AgentrrError(f"{signing.reply} is not an RFC 3161 response with a token, in DER")
        return [(data, reply) for data in signatures if timestamps.is_about(reply, data)]
    url = signing.tsa
    return [(data, timestamps.request(url, data) if url else None) for data in signatures]


def write_query(path: Path, destination: Path, signed: list[AddedSignature]) -> None:
    """A timestamp query for the signature just made, or else for one that has no timestamp."""
    waiting = []
    for part in bundles_in(path):
        with refusing_damage(part):
            stored = seals.read_signatures(BundleFiles(part), SIGNATURES)
        fresh = [item.signature for item in signed if item.path == str(part)]
        for name, signature in stored.signatures.items():
            if f"{SIGNATURES}/{name}" in fresh or not (signed or stored.replies(name)):
                waiting.append(signature)
    if not waiting:
        raise AgentrrError(f"{path} has no signature that lacks a timestamp; add --key")
    destination.write_bytes(timestamps.query_for(waiting[0]))


def _add_to_folder(bundle: Path, files: Mapping[str, bytes]) -> None:
    """Add the files so that a seal appears with its first signature, and a timestamp after it."""
    with scratch_folder(bundle.parent) as scratch:
        for name, data in files.items():
            write_file(scratch / SIGNATURES, name, [data])
        if not publish(scratch / SIGNATURES, bundle / SIGNATURES):
            for name in files:
                publish(scratch / SIGNATURES / name, bundle / SIGNATURES / name)


def _add_to_zip(path: Path, added: Mapping[Path, Mapping[str, bytes]]) -> None:
    with locked(path), scratch_folder(path.parent) as scratch:
        copy = Path(shutil.copy(path, scratch / "signed"))
        with zipfile.ZipFile(copy, "a") as target:
            for part, files in added.items():
                for name, data in files.items():
                    entry = BundleFiles(part).entry(f"{SIGNATURES}/{name}")
                    if entry not in target.namelist():
                        add_entry(target, entry, len(data), io.BytesIO(data))
        fsync_path(copy)
        copy.replace(path)
        fsync_path(path.parent)
