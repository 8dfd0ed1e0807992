"""What `verify` found. The report words a bundle's state with the same functions."""

from collections.abc import Sequence

from agentrr.evidence.audit import Audit, Signature, Trust
from agentrr.evidence.reread import Reread
from agentrr.evidence.sources import SourceMatch
from agentrr.model import short_id
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled, plural

_SELF_CONSISTENT_NOTE = (
    "Self-consistent means that every hash follows from the rows and the source bytes. It does not "
    "prove that nothing was changed, since whoever can edit a bundle can redo its hashes: check "
    "it with --signers, or with --root against a root that was kept elsewhere."
)
LIMIT = "No check can show that the original log was true or complete."
_SHOWN = 50


def headline(audit: Audit, trust: Trust) -> Styled:
    if audit.integrity == "unchecked":
        return Styled("not checked", "yellow")
    if not audit.ok:
        return Styled(f"FAILED, {plural(len(audit.findings), 'finding')}", "red")
    state = "self-consistent"
    if trust.root:
        state = "intact, with the given root"
    if trust.signers:
        state = "intact, and signed by a trusted key"
    absent = f"; {plural(audit.absent, 'run')} absent" if audit.subset else ""
    return Styled(state + absent, "green")


def facts(audit: Audit) -> list[tuple[str, Styled]]:
    """Integrity, signer and time, each apart, under a label that is empty where it repeats."""
    rows = [("Integrity", _integrity(audit))]
    if audit.derived_from:
        how = {"reread": "the sources read again"}.get(audit.derivation or "", audit.derivation)
        rows.append(("Derived", Styled(f"{how}, from root {audit.derived_from}", "yellow")))
    if audit.from_roots:
        roots = f"{plural(len(audit.from_roots), 'root')}, which --json lists"
        rows.append(
            ("Derived", Styled(f"{audit.derivation}, by its own word, from {roots}", "yellow"))
        )
    if audit.original_runs is not None and audit.counts:
        made = f"from {audit.counts.runs:,} of its {plural(audit.original_runs, 'run')}"
        rows.append(("", Styled(f"{made}; that is the exporter's word, not a proof", "yellow")))
    signers = [_signer(audit, signature) for signature in audit.signatures]
    if audit.subset:
        for original, what in ((True, "the whole bundle"), (False, "this choice of runs")):
            if not any(signature.original == original for signature in audit.signatures):
                signers.append(Styled(f"nobody signed {what}", "yellow"))
    times = [line for signature in audit.signatures for line in _times(audit, signature)]
    signers = signers or [Styled("not signed", "yellow")]
    times = times or [Styled("no timestamp", "yellow")]
    for label, lines in (("Signer", signers), ("Time", times)):
        rows += [("" if at else label, line) for at, line in enumerate(lines)]
    return rows


def _integrity(audit: Audit) -> Styled:
    if audit.integrity != "ok" or audit.counts is None:
        return Styled("FAILED", "red")
    runs, spans = audit.counts.runs, audit.counts.spans
    if audit.subset:
        held = f"{runs - audit.absent:,} of {plural(runs, 'run')} proved to be under the root"
        return Styled(f"{held}; {audit.absent:,} absent", "yellow")
    return Styled(f"every hash holds: {plural(runs, 'run')}, {plural(spans, 'span')}", "plain")


def _role(audit: Audit, signature: Signature) -> str:
    role = "whole bundle: " if signature.original else "this subset: "
    return role if audit.subset else ""


def _signer(audit: Audit, signature: Signature) -> Styled:
    role = _role(audit, signature)
    if signature.valid is None:
        return Styled(f"{role}a signature, not checked: ssh-keygen is not installed", "yellow")
    if not signature.valid:
        return Styled(f"{role}{signature.file} is NOT VALID", "red")
    if audit.integrity != "ok":
        return Styled(f"{role}{signature.key} signed a seal, but NOT this content", "red")
    if signature.signers:
        return Styled(f"{role}{', '.join(signature.signers)}, with {signature.key}", "plain")
    if audit.signer == "unchecked":
        return Styled(f"{role}{signature.key}; whose it is needs --signers", "yellow")
    return Styled(f"{role}{signature.key} is NOT TRUSTED", "red")


def _times(audit: Audit, signature: Signature) -> list[Styled]:
    role, lines = _role(audit, signature), []
    if len(audit.signatures) > 1 and not audit.subset:
        role = f"{', '.join(signature.signers) or signature.file}: "
    for token in signature.timestamps:
        if token.trusted:
            lines.append(Styled(f"{role}signed by {token.time}, says a trusted authority", "plain"))
        elif any(finding.file == token.file for finding in audit.findings):
            lines.append(Styled(f"{role}{token.file} is NOT TRUSTED", "red"))
        else:
            claim = f"{token.time or 'a time'} is claimed; checking it needs --tsa-ca"
            lines.append(Styled(role + claim, "yellow"))
    return lines


def _reread(result: Reread) -> list[Styled]:
    if result.state == "no_sources":
        return [Styled("not done: this bundle holds no source bytes", "yellow")]
    if result.state == "same":
        lines = [Styled("the stored sources give exactly the stored runs", "plain")]
    else:
        first = f", such as {short_id(result.first_only_stored[0])}" if result.only_stored else ""
        text = (
            f"the sources do not give {plural(result.only_stored, 'stored run')}{first}; "
            f"they give {plural(result.only_in_sources, 'other')}"
        )
        text += f" ({result.error})" if result.error else ""
        is_proof = result.state == "different"
        lines = [Styled(text, "red") if is_proof else Styled(f"cannot tell: {text}", "yellow")]
    if result.readers:
        changes = (f"{r.name} {r.stored or 'unused'} → {r.now or 'unused'}" for r in result.readers)
        lines.append(Styled(f"the readers have changed since: {', '.join(changes)}", "yellow"))
    if result.state == "readers_changed":
        lines.append(Styled("for an answer, use the agentrr that made the bundle", "yellow"))
    return lines


def _source(match: SourceMatch) -> Styled:
    where = f"{match.name} in {match.bundle}"
    if match.state == "same":
        return Styled(f"the same bytes as {where}", "green")
    if match.state == "grown":
        start = f"its first {plural(match.size or 0, 'byte')} are {where}"
        return Styled(f"NOT the same: {start}, and more follows", "red")
    if match.state == "unknown":
        return Styled("cannot tell: no intact bundle here lists its sources", "yellow")
    return Styled("NOT among the sources that the intact bundles list", "red")


def print_audits(audits: Sequence[Audit], matches: Sequence[SourceMatch], trust: Trust) -> None:
    for audit in audits:
        terminal.wrap(f"{audit.path}: ", headline(audit, trust), hang=2)
        if audit.integrity == "unchecked":
            continue
        for label, line in facts(audit):
            terminal.field(f"  {label}", line, column=13)
        if audit.integrity == "ok":
            terminal.field("  Root", audit.root or "", column=13)
        for at, line in enumerate(_reread(audit.reread) if audit.reread else ()):
            terminal.field("" if at else "  Reread", line, column=13)
        for finding in audit.findings[:_SHOWN]:
            terminal.wrap(Styled(finding.code, "red"), f"  {finding}", lead="  ", hang=4)
        if len(audit.findings) > _SHOWN:
            terminal.say(f"  and {len(audit.findings) - _SHOWN:,} more; --json lists all")
    for match in matches:
        terminal.wrap(f"{match.file}: ", _source(match), hang=2)
    if any(audit.ok for audit in audits):
        terminal.say()
        terminal.wrap(LIMIT if trust.root or trust.signers else f"{_SELF_CONSISTENT_NOTE} {LIMIT}")
