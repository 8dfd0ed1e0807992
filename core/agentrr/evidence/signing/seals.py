"""The seal: the short text that is signed, and the folder of signatures round it."""

import hashlib

import msgspec

from agentrr.bundle import limits
from agentrr.bundle.files import BundleFiles, reading
from agentrr.bundle.manifest import Manifest
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import CHECKSUMS, SIGNATURE_PATH


def seal_prefix(manifest: Manifest, absent: int) -> bytes:
    """A seal, up to the digest on its last line."""
    facts = {"format": manifest.header.format, "root": manifest.root}
    facts |= msgspec.structs.asdict(manifest.header.counts) | {"absent": absent}
    lines = "".join(f"{name} {value}\n" for name, value in facts.items())
    return f"agentrr seal\n{lines}sha256sums ".encode()


def seal_of(bundle: Bundle) -> bytes:
    with reading(CHECKSUMS):
        digest = bundle.files.sha256(CHECKSUMS)
    return seal_prefix(bundle.manifest, bundle.manifest.absent) + f"{digest}\n".encode()


def signature_name(signature: bytes) -> str:
    return f"{_id(signature)}.sig"


def reply_name(signature: bytes, reply: bytes) -> str:
    return f"{_id(signature)}-{_id(reply)}.tsr"


def _id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class SignatureFolder(msgspec.Struct, frozen=True):
    """The files of `signatures/` or of `original/`, by their names within it."""

    folder: str
    files: dict[str, bytes]

    @property
    def signatures(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if name.endswith(".sig")}

    def replies(self, signature_file: str) -> dict[str, bytes]:
        stem = signature_file.removesuffix(".sig")
        return {name: data for name, data in self.files.items() if name.startswith(f"{stem}-")}


def read_signatures(files: BundleFiles, folder: str) -> SignatureFolder:
    """Raises Damage."""
    with reading(f"{folder}/"):
        paths = [p for p in files.names() if p.startswith(folder) and SIGNATURE_PATH.fullmatch(p)]
        if len(paths) > limits.SIGNATURE_FILES:
            raise ValueError(f"its {len(paths):,} files are beyond the limit")
    found = {}
    for path in paths:
        with reading(path):
            found[path.partition("/")[2]] = files.read(path, limits.SIGNATURE_SIZE)
    return SignatureFolder(folder, found)
