"""manifest.json: the header, the sources and the root that covers them."""

import json
from collections.abc import Iterable
from typing import Annotated

import msgspec

from agentrr.bundle import merkle
from agentrr.bundle.schema import FORMAT, SHARD_NAME, SOURCE_PATH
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
    format: Annotated[int, msgspec.Meta(ge=1)]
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
    path: Annotated[str, msgspec.Meta(pattern=rf"^{SOURCE_PATH}\Z")]


class Branch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stands for the leaves from `start` up to `end`, which a subset leaves out."""

    start: Count
    end: Count
    hash: Hex


class Manifest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    header: Header
    root: Hex
    sources: list[Source]
    sources_hash: Hex
    rejects_hash: Hex
    shards: list[Annotated[str, msgspec.Meta(pattern=rf"^{SHARD_NAME}\Z")]]
    proof: list[Branch] | None = None

    @property
    def is_subset(self) -> bool:
        return self.proof is not None

    @property
    def absent(self) -> int:
        return sum(max(branch.end - branch.start, 0) for branch in self.proof or ())

    def tree(self, leaves: Iterable[bytes]) -> dict[merkle.Range, bytes]:
        """The hashes of the leaves and proof branches. Raises ValueError if they do not fit."""
        proof = [((b.start, b.end), bytes.fromhex(b.hash)) for b in self.proof or ()]
        nodes = [merkle.leaf_node(leaf) for leaf in sorted(leaves)]
        return merkle.place_leaves(nodes, proof, self.header.counts.runs)

    def root_over(self, leaves: Iterable[bytes]) -> str:
        """The root that these leaves give. Empty if they do not fit the proof."""
        if not self.proof:  # sorted, so that the root does not depend on who wrote which shard
            tree = merkle.tree_root(sorted(leaves))
        else:
            try:
                tree = merkle.branch_hash((0, self.header.counts.runs), self.tree(leaves))
            except ValueError:
                return ""
        others = map(bytes.fromhex, (self.sources_hash, self.rejects_hash))
        return merkle.node("root", self.header.hash(), tree, *others).hex()

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def sources_hash(sources: Iterable[Source]) -> str:
    fields = (value for source in sources for value in msgspec.structs.astuple(source))
    return merkle.node("sources", *fields).hex()


class _Version(msgspec.Struct):
    format: int


class _Versioned(msgspec.Struct):
    header: _Version


class NewerFormat(AgentrrError):
    """The bundle has a later format, so this version cannot tell whether it is intact."""


def parse_manifest(data: bytes, where: str) -> Manifest:
    """Raises ValueError for a damaged manifest, and NewerFormat for a newer one."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).header.format
        if version > FORMAT:
            raise NewerFormat(
                f"{where} has bundle format {version}, and this agentrr reads up to {FORMAT}; "
                "upgrade agentrr"
            )
        manifest = msgspec.json.decode(data, type=Manifest)
        json.loads(data, object_pairs_hook=_refuse_repeats)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    files = [*manifest.shards, *(source.path for source in manifest.sources)]
    if len(set(files)) < len(files):
        raise ValueError("a shard or a source is listed twice")
    if manifest.is_subset and manifest.sources:
        raise ValueError("a subset lists no sources")
    return manifest


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """Refuse a repeated key: a person would read the first value, and a parser the last."""
    if len({key for key, _ in pairs}) < len(pairs):
        raise ValueError("a key occurs twice")
