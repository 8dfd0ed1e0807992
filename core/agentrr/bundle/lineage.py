"""What a compacted or joined bundle came from. Format 1 keeps that in the header's options."""

import msgspec

from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.manifest import Header, Manifest
from agentrr.bundle.schema import MANIFEST

COMPACTED, JOINED = "compacted", "joined"  # values of the header's `derivation`
ROOTS, INGESTS = "from_roots", "ingests"  # keys of its options


class OriginalIngest(msgspec.Struct, frozen=True):
    """Sources that were read together, and how. A compacted bundle holds several such groups."""

    root: str
    readers: dict[str, int]
    options: dict[str, str]
    sources: list[int]  # places in the manifest's list


def roots_behind(header: Header) -> list[str]:
    """The bundles that were compacted or joined into this one."""
    is_merged = header.derivation in (COMPACTED, JOINED)
    return header.options.get(ROOTS, "").split() if is_merged else []


def original_ingests(manifest: Manifest) -> list[OriginalIngest]:
    """Empty for a bundle without sources. Raises Damage."""
    header, places = manifest.header, range(len(manifest.sources))
    if not places:
        return []
    if header.derivation != COMPACTED:
        return [OriginalIngest(manifest.root, header.readers, header.options, list(places))]
    try:
        ingests = msgspec.json.decode(header.options.get(INGESTS, ""), type=list[OriginalIngest])
    except msgspec.DecodeError:
        ingests = []
    if {place for ingest in ingests for place in ingest.sources} != set(places):
        message = "its list of ingests does not account for its sources"
        raise Damage(VerifyFinding("manifest_invalid", message, MANIFEST))
    return ingests
