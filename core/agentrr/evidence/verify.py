"""Verify bundles by their references, or a whole store, and match files against their sources."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from agentrr.bundle.files import BundleFiles, bundles_in
from agentrr.errors import AgentrrError
from agentrr.evidence.audit import Audit, Trust, audit
from agentrr.evidence.sources import SourceMatch, match_source
from agentrr.store.references import RunFinder
from agentrr.workers import Progress, Workers


class Verification(msgspec.Struct):
    ok: bool
    bundles: list[Audit]
    sources: list[SourceMatch]

    @property
    def newer_formats(self) -> list[str]:
        """A message for each bundle that this version cannot check."""
        findings = (finding for bundle in self.bundles for finding in bundle.findings)
        return [finding.message for finding in findings if finding.code == "format_newer"]

    @property
    def is_incomplete(self) -> bool:
        """Whether a bundle could not be checked, or intact bundles list no source to compare."""
        all_intact = all(bundle.integrity == "ok" for bundle in self.bundles)
        has_unknown = any(source.state == "unknown" for source in self.sources)
        return bool(self.newer_formats) or (all_intact and has_unknown)


def verify_bundles(
    finder: RunFinder,
    references: Sequence[str],
    trust: Trust,
    sources: Sequence[Path],
    open_workers: Callable[[Iterable[Path]], AbstractContextManager[Workers]],
    progress: Progress,
) -> Verification:
    """With no references, the whole store. `open_workers` gets the paths that will be read."""
    named = [path for reference in references for path in bundles_in(finder.bundle(reference))]
    paths = named or finder.store.bundles()
    if not paths:
        raise AgentrrError(f"nothing to verify: the store {finder.store.path} holds no bundle")
    if trust.root is not None and len(paths) > 1:
        raise AgentrrError(
            f"--root is for one bundle, and there are {len(paths)}; name one, such as {paths[0]}"
        )
    if not references:
        finder.store.clear_cache()  # so that later answers rest only on what was checked here
    with open_workers(BundleFiles(path).zip or path for path in paths) as workers:
        audits = [audit(path, trust, workers, progress) for path in paths]
    intact = [path for path, found in zip(paths, audits, strict=True) if found.integrity == "ok"]
    matches = [match_source(file, intact) for file in sources]
    ok = all(found.ok for found in audits) and all(match.state == "same" for match in matches)
    return Verification(ok, audits, matches)
