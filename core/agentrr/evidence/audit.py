"""Integrity, signer and time, each judged apart. Trust comes only from outside the bundle."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec

from agentrr.bundle.findings import Code, Damage, VerifyFinding
from agentrr.bundle.manifest import NewerFormat
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import MANIFEST, ORIGINAL, SEAL, SIGNATURES
from agentrr.bundle.verify import VerifyResult, verify
from agentrr.errors import AgentrrError
from agentrr.evidence.signing import ssh, timestamps
from agentrr.evidence.signing.programs import Refused, is_installed
from agentrr.evidence.signing.seal import (
    Sealing,
    read_sealing,
    reply_name,
    seal_of,
    signature_name,
    statement,
)
from agentrr.workers import Progress, Workers, no_progress

_SIGNER_CODES = {"signature_missing", "signature_invalid", "signer_unknown"}
_TIME_CODES = {"timestamp_missing", "timestamp_invalid", "signature_invalid"}


@dataclass(frozen=True)
class Trust:
    """What the verifier brings along."""

    root: str | None = None
    signers: Path | None = None
    signed_by: tuple[str, ...] = ()
    tsa_ca: Path | None = None
    allow_subset: bool = False

    def __post_init__(self) -> None:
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


class Signature(msgspec.Struct, kw_only=True):
    file: str
    original: bool  # made over the whole bundle that this subset came from
    valid: bool | None  # whether it fits the seal; None where ssh-keygen is not installed
    key: str | None
    signers: list[str]  # empty unless the verifier's list allows the key
    timestamps: list[Timestamp]


class Audit(VerifyResult, kw_only=True):
    """Each of the three is "ok", "failed" or, where nothing was given to check by, "unchecked"."""

    integrity: str
    signer: str
    time: str
    signatures: list[Signature]


def audit(
    path: Path, trust: Trust, workers: Workers = None, progress: Progress = no_progress
) -> Audit:
    try:
        verdict = verify(path, trust.root, workers, progress)
    except NewerFormat as error:
        findings = [VerifyFinding("format_newer", str(error), MANIFEST)]
        verdict = VerifyResult(path=str(path), ok=False, root=None, counts=None, findings=findings)
    examiner = _Examiner(trust)
    if verdict.root is not None:
        try:
            examiner.examine(Bundle(path))
        except Damage as damage:
            examiner.findings.append(damage.finding)
    findings = list(dict.fromkeys(verdict.findings + examiner.findings))
    codes = {finding.code for finding in findings}
    # A good signature says nothing for content that is not what was sealed.
    is_damaged = bool(codes - _SIGNER_CODES - _TIME_CODES)
    if verdict.subset and not trust.allow_subset:
        total = verdict.counts.runs if verdict.counts else 0
        message = (
            f"{verdict.absent:,} of {total:,} runs are absent, and so are the sources; "
            "--allow-subset accepts that"
        )
        findings.append(VerifyFinding("runs_absent", message))
    verdict.ok, verdict.findings = not findings, findings
    return Audit(
        **msgspec.structs.asdict(verdict),
        integrity="unchecked" if "format_newer" in codes else _state(True, is_damaged),
        signer=_state(trust.signers is not None, is_damaged, codes & _SIGNER_CODES),
        time=_state(trust.tsa_ca is not None, is_damaged, codes & _TIME_CODES),
        signatures=examiner.signatures,
    )


def _state(is_asked: bool, *faults: object) -> str:
    return "unchecked" if not is_asked else "failed" if any(faults) else "ok"


@dataclass
class _Examiner:
    trust: Trust
    findings: list[VerifyFinding] = field(default_factory=list)
    signatures: list[Signature] = field(default_factory=list)

    def examine(self, bundle: Bundle) -> None:
        own = read_sealing(bundle.files, SIGNATURES)
        self._examine(own, re.escape(seal_of(bundle)))
        if bundle.manifest.is_subset:
            seal = re.escape(statement(bundle.manifest, 0)) + rb"[0-9a-f]{64}\n"
            self._examine(read_sealing(bundle.files, ORIGINAL), seal)
        if self.trust.signers is not None and not own.files:
            what = "nobody has signed this choice of runs" if bundle.manifest.is_subset else None
            self._note("signature_missing", what or "the bundle is not signed")
        names = {name for signature in self.signatures for name in signature.signers}
        for name in self.trust.signed_by:
            if name not in names:
                self._note("signature_missing", f"{name} has not signed")
        if self.trust.tsa_ca is not None and not any(s.timestamps for s in self.signatures):
            self._note("timestamp_missing", "no signature has a timestamp")

    def _note(self, code: Code, message: str, file: str | None = None) -> None:
        self.findings.append(VerifyFinding(code, message, file))

    def _examine(self, sealing: Sealing, true_seal: bytes) -> None:
        if not sealing.files:
            return
        place = f"{sealing.folder}/{SEAL}"
        if sealing.seal is None:
            self._note("file_missing", "the file is missing", place)
        elif not re.fullmatch(true_seal, sealing.seal):
            self._note("seal_mismatch", "this is not the bundle that was sealed", place)
        if not sealing.signatures:
            self._note("signature_missing", "the seal's signatures were removed", place)
        paired = {reply for name in sealing.signatures for reply in sealing.replies(name)}
        for name in sorted(sealing.files.keys() - paired - sealing.signatures.keys() - {SEAL}):
            message = "the signature that this timestamp is for was removed"
            self._note("signature_missing", message, f"{sealing.folder}/{name}")
        self.signatures += [self._signature(sealing, name) for name in sealing.signatures]

    def _signature(self, sealing: Sealing, name: str) -> Signature:
        data, seal, place = sealing.files[name], sealing.seal or b"", f"{sealing.folder}/{name}"
        stamps = [self._timestamp(sealing, data, reply) for reply in sealing.replies(name)]
        valid, key, names = None, None, []
        if name != signature_name(data):
            valid = False
        elif self.trust.signers is not None or is_installed("ssh-keygen"):
            key = ssh.key_of(data, seal)
            valid = key is not None
        if valid is False:
            self._note("signature_invalid", "it was changed, or is not of this seal", place)
        elif self.trust.signers is not None:
            # Without a trusted time, all that is known is that it was signed by now.
            times = sorted(stamp.time for stamp in stamps if stamp.trusted and stamp.time)
            when = datetime.fromisoformat(times[0]) if times else None
            try:
                names = ssh.signers_of(data, seal, self.trust.signers, when)
            except Refused as refusal:
                self._note("signer_unknown", f"signed with {key}, but {refusal}", place)
        return Signature(
            file=place,
            original=sealing.folder == ORIGINAL,
            valid=valid,
            key=key,
            signers=names,
            timestamps=stamps,
        )

    def _timestamp(self, sealing: Sealing, signature: bytes, name: str) -> Timestamp:
        reply, authorities = sealing.files[name], self.trust.tsa_ca
        stamp = Timestamp(f"{sealing.folder}/{name}", None, trusted=False)
        try:
            if name != reply_name(signature, reply) or not timestamps.is_about(reply, signature):
                raise Refused("it was changed, or is not for this signature")
            if authorities is not None or is_installed("openssl"):
                if (when := timestamps.stated_time(reply)) is None:
                    raise Refused("it holds no token")
                stamp.time = f"{when:%Y-%m-%dT%H:%M:%SZ}"
                if authorities is not None:
                    timestamps.check(reply, signature, authorities, when)
                    stamp.trusted = True
        except Refused as refusal:
            self._note("timestamp_invalid", f"the timestamp is not good: {refusal}", stamp.file)
        return stamp


def require_intact(path: Path, workers: Workers = None) -> Audit:
    """For whoever is about to vouch for a bundle, or to pass it on."""
    found = audit(path, Trust(allow_subset=True), workers)
    for finding in found.findings:
        if finding.code == "format_newer":
            raise AgentrrError(finding.message)
        raise AgentrrError(
            f"bundle {path} is damaged: {finding}. `agentrr verify` lists all the damage"
        )
    return found
