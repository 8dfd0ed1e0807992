"""What `verify` found."""

from agentrr.bundle.verify import Verdict
from agentrr_cli import terminal
from agentrr_cli.terminal import Styled, plural

_UNANCHORED = (
    "Self-consistent means that every hash follows from the rows and the source bytes. It does not "
    "prove that nothing was changed, since whoever can edit a bundle can redo its hashes: check "
    "it with --root against a root that was kept elsewhere. Nor can any check show that the "
    "original log was true or complete."
)


def print_verdicts(verdicts: list[Verdict], anchored: bool) -> None:
    for verdict in verdicts:
        if not verdict.ok:
            state = Styled(f"FAILED, {plural(len(verdict.findings), 'finding')}", "red")
        else:
            state = Styled(
                "intact, with the given root" if anchored else "self-consistent", "green"
            )
        terminal.say(f"{verdict.path}: ", state)
        if verdict.ok and verdict.counts:
            terminal.say(
                f"  {plural(verdict.counts.runs, 'run')}, {plural(verdict.counts.spans, 'span')}"
            )
            terminal.say(f"  root {verdict.root}")
        for finding in verdict.findings:
            terminal.wrap(Styled(finding.code, "red"), f"  {finding}", lead="  ", hang=4)
    if not anchored and any(verdict.ok for verdict in verdicts):
        terminal.say()
        terminal.wrap(_UNANCHORED)
