"""The seal: the short text that is signed, and the folder of signatures round it."""

import hashlib
import re

import msgspec

from agentrr.bundle import limits
from agentrr.bundle.files import BundleFiles, reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.manifest import Manifest
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import CHECKSUMS, ORIGINAL, SEAL, SIGNATURE_PATH, SIGNATURES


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
            limit = limits.SIGNATURE_FILES
            raise ValueError(f"its {len(paths):,} files are beyond the limit of {limit}")
    found = {}
    for path in paths:
        with reading(path):
            found[path.partition("/")[2]] = files.read(path, limits.SIGNATURE_SIZE)
    return SignatureFolder(folder, found)


def signature_folders(bundle: Bundle) -> list[SignatureFolder]:
    """`signatures/`, and for a subset `original/` too. Raises Damage."""
    folders = [SIGNATURES, ORIGINAL] if bundle.manifest.is_subset else [SIGNATURES]
    return [read_signatures(bundle.files, folder) for folder in folders]


def seal_finding(bundle: Bundle, stored: SignatureFolder) -> VerifyFinding | None:
    """What is wrong with the folder's seal, if it is not that of this root and these checksums."""
    if not stored.files:
        return None
    place = f"{stored.folder}/{SEAL}"
    if SEAL not in stored.files:
        return VerifyFinding("file_missing", "the file is missing", place)
    if stored.folder == ORIGINAL:  # the whole bundle's checksums are not in a subset
        pattern = re.escape(seal_prefix(bundle.manifest, 0)) + rb"[0-9a-f]{64}\n"
    else:
        pattern = re.escape(seal_of(bundle))
    if not re.fullmatch(pattern, stored.files[SEAL]):
        return VerifyFinding("seal_mismatch", "this is not the bundle that was sealed", place)
    return None


def check_seals(bundle: Bundle) -> None:
    """Raise Damage if the bundle has a seal that does not fit it. Signatures are not checked."""
    for stored in signature_folders(bundle):
        if finding := seal_finding(bundle, stored):
            raise Damage(finding)
