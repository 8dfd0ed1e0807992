"""Integrity, signer and time, each judged apart. Trust comes only from outside the bundle."""

import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import get_args

import msgspec

from agentrr.bundle import seals
from agentrr.bundle.files import BundleFiles, bundles_in
from agentrr.bundle.findings import Code, Damage, SignerCode, TimeCode, VerifyFinding
from agentrr.bundle.manifest import NewerFormat
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import MANIFEST, ORIGINAL, SEAL
from agentrr.bundle.verify import VerifyResult, verify
from agentrr.errors import AgentrrError
from agentrr.evidence.reread import Reread, reread
from agentrr.evidence.signing import ssh, timestamps
from agentrr.evidence.signing.programs import Refused
from agentrr.evidence.sources import SourceMatch, match_source
from agentrr.ingest.reader import Reader
from agentrr.store.cache import read_cache
from agentrr.store.check_cache import check_cache
from agentrr.store.references import RunFinder
from agentrr.workers import Progress, Workers, no_progress

_SIGNER_CODES = {*get_args(SignerCode)}
_TIME_CODES = {*get_args(TimeCode), "signature_invalid"}


class Trust(msgspec.Struct):
    """What the user trusts and demands, from outside the bundle."""

    root: str | None = None
    signers: Path | None = None
    signed_by: tuple[str, ...] = ()
    tsa_ca: Path | None = None
    allow_subset: bool = False

    def __post_init__(self) -> None:
        if self.root is not None:
            if not (found := re.fullmatch(r"\s*([0-9a-f]{64})\s*", self.root.lower())):
                message = "--root takes all 64 hex digits of a root, as `ingest` printed it"
                raise AgentrrError(message)
            self.root = found[1]
        # A pipe, as from <(command), would be empty for the second of several programs.
        for flag, path in (("--signers", self.signers), ("--tsa-ca", self.tsa_ca)):
            if path is not None and not path.is_file():
                raise AgentrrError(f"{flag} {path}: no such file")
        if self.tsa_ca is not None and b"CERTIFICATE-----" not in self.tsa_ca.read_bytes():
            raise AgentrrError(f"--tsa-ca {self.tsa_ca} holds no certificate in PEM")
        if self.signed_by and self.signers is None:
            raise AgentrrError("--signed-by needs --signers, which says whose key is whose")


class Timestamp(msgspec.Struct):
    file: str
    time: str | None  # as the token states it
    trusted: bool


class Signature(msgspec.Struct):
    file: str
    original: bool  # made over the whole bundle that this subset came from
    valid: bool | None  # whether it fits the seal; None where ssh-keygen is not installed
    key: str | None
    signers: list[str]  # empty unless the verifier's list allows the key
    timestamps: list[Timestamp]


class Audit(VerifyResult, kw_only=True):
    """Integrity, signer and time are each "ok", "failed" or, with no basis, "unchecked"."""

    integrity: str
    signer: str
    time: str
    signatures: list[Signature]
    reread: Reread | msgspec.UnsetType = msgspec.UNSET  # if asked for, and the bundle is intact


def audit(
    path: Path, trust: Trust, workers: Workers = None, progress: Progress = no_progress
) -> Audit:
    """Check one bundle's hashes, signatures and timestamps."""
    try:
        result = verify(path, trust.root, workers, progress)
    except NewerFormat as error:
        findings = [VerifyFinding("format_newer", str(error), MANIFEST)]
        result = VerifyResult(path=str(path), findings=findings)
    checker = _SignatureChecker(trust)
    if result.root is not None:
        try:
            checker.check(Bundle(path))
        except Damage as damage:
            checker.findings.append(damage.finding)
    findings = list(dict.fromkeys(result.findings + checker.findings))
    codes = {finding.code for finding in findings}
    # A good signature says nothing for content that is not what was sealed.
    is_damaged = bool(codes - _SIGNER_CODES - _TIME_CODES)
    if result.subset and not trust.allow_subset:
        total = result.counts.runs if result.counts else 0
        message = (
            f"{result.absent:,} of {total:,} runs are absent, and so are the sources; "
            "--allow-subset accepts that"
        )
        findings.append(VerifyFinding("runs_absent", message))
    result.ok, result.findings = not findings, findings
    return Audit(
        **msgspec.structs.asdict(result),
        integrity="unchecked" if "format_newer" in codes else _state(True, is_damaged),
        signer=_state(trust.signers is not None, is_damaged, codes & _SIGNER_CODES),
        time=_state(trust.tsa_ca is not None, is_damaged, codes & _TIME_CODES),
        signatures=checker.signatures,
    )


def _state(is_asked: bool, *failures: object) -> str:
    return "unchecked" if not is_asked else "failed" if any(failures) else "ok"


@dataclass
class _SignatureChecker:
    trust: Trust
    findings: list[VerifyFinding] = field(default_factory=list)
    signatures: list[Signature] = field(default_factory=list)

    def check(self, bundle: Bundle) -> None:
        current, *original = seals.signature_folders(bundle)
        for stored in (current, *original):
            self._check_folder(bundle, stored)
        if self.trust.signers is not None and not current.files:
            subset = "nobody has signed this choice of runs"
            message = subset if bundle.manifest.is_subset else "the bundle is not signed"
            self._note("signature_missing", message)
        names = {name for signature in self.signatures for name in signature.signers}
        for name in self.trust.signed_by:
            if name not in names:
                self._note("signature_missing", f"{name} has not signed")
        if self.trust.tsa_ca is not None and not any(s.timestamps for s in self.signatures):
            self._note("timestamp_missing", "no signature has a timestamp")

    def _note(self, code: Code, message: str, file: str | None = None) -> None:
        self.findings.append(VerifyFinding(code, message, file))

    def _check_folder(self, bundle: Bundle, stored: seals.SignatureFolder) -> None:
        if not stored.files:
            return
        place = f"{stored.folder}/{SEAL}"
        if finding := seals.seal_finding(bundle, stored):
            self.findings.append(finding)
        if not stored.signatures:
            self._note("signature_missing", "the seal's signatures were removed", place)
        paired = {reply for name in stored.signatures for reply in stored.replies(name)}
        for name in sorted(stored.files.keys() - paired - stored.signatures.keys() - {SEAL}):
            message = "the signature that this timestamp is for was removed"
            self._note("signature_missing", message, f"{stored.folder}/{name}")
        self.signatures += [self._signature(stored, name) for name in stored.signatures]

    def _signature(self, stored: seals.SignatureFolder, name: str) -> Signature:
        data, seal = stored.files[name], stored.files.get(SEAL, b"")
        checked = [self._timestamp(stored, data, reply) for reply in stored.replies(name)]
        place, valid, key, names = f"{stored.folder}/{name}", None, None, []
        if name != seals.signature_name(data):
            valid = False
        elif self.trust.signers is not None or shutil.which("ssh-keygen"):
            key = ssh.key_of(data, seal)
            valid = key is not None
        if valid is False:
            self._note("signature_invalid", "it was changed, or is not of this seal", place)
        elif self.trust.signers is not None:
            # Without a trusted time, all that is known is that it was signed by now.
            times = sorted(token.time for token in checked if token.trusted and token.time)
            when = datetime.fromisoformat(times[0]) if times else None
            try:
                names = ssh.signers_of(data, seal, self.trust.signers, when)
            except Refused as refusal:
                self._note("signer_unknown", f"signed with {key}, but {refusal}", place)
        return Signature(place, stored.folder == ORIGINAL, valid, key, names, checked)

    def _timestamp(self, stored: seals.SignatureFolder, signature: bytes, name: str) -> Timestamp:
        reply, authorities = stored.files[name], self.trust.tsa_ca
        token = Timestamp(f"{stored.folder}/{name}", None, trusted=False)
        is_named_right = name == seals.reply_name(signature, reply)
        try:
            if not is_named_right or not timestamps.is_about(reply, signature):
                raise Refused("it was changed, or is not for this signature")
            if authorities is not None or shutil.which("openssl"):
                if (when := timestamps.stated_time(reply)) is None:
                    raise Refused("it holds no token")
                token.time = when.strftime(timestamps.TIME_FORMAT)
                if authorities is not None:
                    timestamps.check(reply, signature, authorities, when)
                    token.trusted = True
        except Refused as refusal:
            self._note("timestamp_invalid", f"the timestamp is not good: {refusal}", token.file)
        return token


def require_intact(path: Path, workers: Workers = None) -> Audit:
    """Audit a bundle that is about to be signed or exported, and raise at any finding."""
    found = audit(path, Trust(allow_subset=True), workers)
    for finding in found.findings:
        if finding.code == "format_newer":
            raise AgentrrError(finding.message)
        with refusing_damage(path):
            raise Damage(finding)
    return found


class Verification(msgspec.Struct):
    ok: bool
    bundles: list[Audit]
    sources: list[SourceMatch]
    cache_was_wrong: bool  # the store's cache, which has then been rebuilt

    def __bool__(self) -> bool:
        return self.ok and not self.is_incomplete

    @property
    def newer_formats(self) -> list[str]:
        """A message for each bundle that this version cannot check."""
        findings = (finding for bundle in self.bundles for finding in bundle.findings)
        return [finding.message for finding in findings if finding.code == "format_newer"]

    @property
    def is_incomplete(self) -> bool:
        """Whether a bundle could not be checked, or a question about its sources has no answer."""
        all_intact = all(bundle.integrity == "ok" for bundle in self.bundles)
        has_unknown = any(source.state == "unknown" for source in self.sources)
        rereads = {bundle.reread.state for bundle in self.bundles if bundle.reread}
        has_unknown |= "readers_changed" in rereads or rereads == {"no_sources"}
        has_failed = not all_intact or "different" in rereads
        return bool(self.newer_formats) or (has_unknown and not has_failed)


def verify_bundles(
    finder: RunFinder,
    references: Sequence[str],
    trust: Trust,
    sources: Sequence[Path],
    open_workers: Callable[[Iterable[Path]], AbstractContextManager[Workers]],
    progress: Progress,
    readers: Sequence[Reader] | None = None,
) -> Verification:
    """With no references, the whole store. `open_workers` gets the paths that will be read.

    With `readers`, each intact bundle's sources are read again.
    """
    was_altered = read_cache(finder.store).was_altered  # now, since finding a run mends it
    given = [path for reference in references for path in finder.bundles(reference)]
    named = [part for path in dict.fromkeys(given) for part in bundles_in(path)]
    paths = named or finder.store.bundles()
    if not paths:
        raise AgentrrError(f"nothing to verify: the store {finder.store.path} holds no bundle")
    if trust.root is not None and len(paths) > 1:
        raise AgentrrError(
            f"--root is for one bundle, and there are {len(paths)}; name one, such as {paths[0]}"
        )
    with open_workers(BundleFiles(path).zip or path for path in paths) as workers:
        audits = [audit(path, trust, workers, progress) for path in paths]
    intact = [path for path, found in zip(paths, audits, strict=True) if found.integrity == "ok"]
    was_wrong = check_cache(finder.store, paths, set(paths) - set(intact), finder.join)
    for path, found in zip(paths, audits, strict=True):
        if readers is not None and found.integrity == "ok":
            # A cluster's workers do not see this machine's temporary folder.
            local = workers if isinstance(workers, int) else None
            _add_reread(found, reread(path, readers, local, progress))
    matches = [match_source(file, intact) for file in sources]
    ok = all(found.ok for found in audits) and all(match.state == "same" for match in matches)
    return Verification(ok, audits, matches, was_altered or was_wrong)


def _add_reread(found: Audit, result: Reread) -> None:
    found.reread = result
    if result.state == "different":
        message = "the stored sources, read again by the same readers, do not give the stored runs"
        found.findings.append(VerifyFinding("reread_mismatch", message))
        found.ok = False
