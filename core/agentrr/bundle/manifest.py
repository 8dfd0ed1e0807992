"""manifest.json: the header, the sources and the root that covers them."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from agentrr.bundle import merkle
from agentrr.bundle.schema import FORMAT
from agentrr.errors import AgentrrError

Hex = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Counts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    runs: Count = 0
    spans: Count = 0
    llm_calls: Count = 0
    tool_calls: Count = 0
    rejected: Count = 0

    def __add__(self, other: "Counts") -> "Counts":
        both = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Counts(*(mine + theirs for mine, theirs in both))


class Header(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int
    readers: dict[str, int]
    options: dict[str, str]
    counts: Counts
    derived_from: Hex | None
    derivation: str | None  # how: "reread" or "redacted"

    def hash(self) -> bytes:
        return merkle.node(
            "header",
            self.format,
            merkle.node("readers", *(x for pair in sorted(self.readers.items()) for x in pair)),
            merkle.node("options", *(x for pair in sorted(self.options.items()) for x in pair)),
            *msgspec.structs.astuple(self.counts),
            self.derived_from,
            self.derivation,
        )


class Source(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One input. Size and hash are those of its original bytes."""

    name: str
    format: str
    size: Count
    blake3: Hex
    path: Annotated[str, msgspec.Meta(pattern=r"^sources/[0-9]+-[A-Za-z0-9._-]*\.zst\Z")]


class Manifest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    header: Header
    root: Hex
    sources: list[Source]
    sources_hash: Hex
    rejects_hash: Hex
    shards: list[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]]

    def root_over(self, leaves: Iterable[bytes]) -> str:
        return root_hash(self.header, leaves, self.sources_hash, self.rejects_hash)

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def sources_hash(sources: Iterable[Source]) -> str:
    fields = (value for source in sources for value in msgspec.structs.astuple(source))
    return merkle.node("sources", *fields).hex()


def root_hash(header: Header, leaves: Iterable[bytes], sources: str, rejects: str) -> str:
    """Leaves are sorted, so the root does not depend on who wrote which shard."""
    tree = merkle.tree_root(sorted(leaves))
    hashes = header.hash(), tree, bytes.fromhex(sources), bytes.fromhex(rejects)
    return merkle.node("root", *hashes).hex()


class _Version(msgspec.Struct):
    format: int


class _Versioned(msgspec.Struct):
    header: _Version


def parse_manifest(data: bytes, where: str) -> Manifest:
    """Raises ValueError for a damaged manifest, and AgentrrError for a newer one."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).header.format
        if version > FORMAT:
            raise AgentrrError(
                f"{where} has bundle format {version}, and this agentrr reads up to {FORMAT}; "
                "upgrade agentrr"
            )
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
