"""The agent's own code has the last word, and shows it only in what it prints."""

import re

from agentrr.decision.read import decision_of, outcome_decision
from agentrr.model.paths import FieldPath
from agentrr.model.run import Run
from agentrr.text.jsontext import text_of

_SIGN_OFF = re.compile(r"\W*(done|ok|finished|completed?|bye|success|end)?\W*", re.IGNORECASE)
_MOST_WORDS = 2


def last_line(printed: str) -> str:
    return printed.strip().rpartition("\n")[2].strip()


def printed_outcome(
    printed: str, parent: Run, path: FieldPath | None, reply: str | None
) -> str | None:
    """What it printed, if that has the parent's decision fields or is a verdict of its own."""
    wanted = decision_of(parent, path)
    keys = set(wanted.fields if wanted else ()) - {"outcome"}
    line = last_line(printed)
    for text in filter(None, (line, printed.strip())):
        found = decision_of(Run(trace_id="", spans=[], outcome=text), path)
        if found is not None and (found.fields if path else keys & found.fields.keys()):
            return text
    is_bare = len(line.split()) <= _MOST_WORDS and (outcome_decision(line) or {}).keys() == {
        "outcome"
    }
    if not is_bare or _SIGN_OFF.fullmatch(line):
        return None
    # "APPROVED" only repeats a reply of {"decision": "approve"}.
    said = (
        text_of(value).lower().rstrip(".") for value in (outcome_decision(reply) or {}).values()
    )
    return None if any(word in line.lower() for word in said) else line
