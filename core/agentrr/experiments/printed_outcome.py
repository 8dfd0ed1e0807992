"""Read an outcome from the agent's standard output, since its code may overrule the model."""

from agentrr.decision.outcome import outcome_decision
from agentrr.decision.read import decision_of
from agentrr.diff.vocabulary import SIGN_OFF
from agentrr.model.paths import FieldPath
from agentrr.model.run import Run
from agentrr.text.jsontext import text_of

_MOST_WORDS = 2


def last_line(stdout: str) -> str:
    return stdout.strip().rpartition("\n")[2].strip()


def printed_outcome(
    stdout: str, parent: Run, path: FieldPath | None, reply: str | None
) -> str | None:
    """What it printed, if that has the parent's decision fields or is a short outcome itself."""
    wanted = decision_of(parent, path)
    keys = set(wanted.fields if wanted else ()) - {"outcome"}
    line = last_line(stdout)
    for text in filter(None, (line, stdout.strip())):
        found = decision_of(Run(trace_id="", spans=[], outcome=text), path)
        if found is not None and (found.fields if path else keys & found.fields.keys()):
            return text
    is_bare = (outcome_decision(line) or {}).keys() == {"outcome"}
    if len(line.split()) > _MOST_WORDS or not is_bare or SIGN_OFF.fullmatch(line):
        return None
    # "APPROVED" only repeats a reply of {"decision": "approve"}.
    values = (outcome_decision(reply) or {}).values()
    return None if any(text_of(v).lower().rstrip(".") in line.lower() for v in values) else line
