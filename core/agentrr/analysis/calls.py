"""A narrow table of every tool call in a store, so that each payload is scanned once."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from agentrr.bundle.escape import escape
from agentrr.decision.failures import FAILURE_SQL, PAUSED_SQL
from agentrr.model import Run, gaps
from agentrr.query.database import Database
from agentrr.query.scope import Scope
from agentrr.query.views import literal
from agentrr.text.jsontext import to_bytes

ID_DIGITS = 8


class CallRef(NamedTuple):
    run_id: str
    step: str
    start_ns: int | None  # the step's start, or else its run's


def group_id(pattern: str, subject: str | None, detail: str | None) -> str:
    """The id of one of triage's groups, which is the same in any store."""
    text = escape(subject or "") + "\0" + escape(detail or "")
    return f"{pattern}:{hashlib.md5(to_bytes(text), usedforsecurity=False).hexdigest()[:ID_DIGITS]}"


# The same, over columns of these names.
GROUP_ID_SQL = f"pattern || ':' || md5(concat(subject, chr(0), detail))[:{ID_DIGITS}]"


def has_gap(*codes: str) -> str:
    """SQL for whether a row's `gaps` has any of the codes."""
    return f"""coalesce(regexp_matches(gaps, '"({"|".join(codes)})"'), false)"""


def is_one_of(column: str, texts: Iterable[str]) -> str:
    """SQL for whether a column has one of these texts, which may come from a trace."""
    listed = ", ".join(literal(escape(text)).replace("\0", "' || chr(0) || '") for text in texts)
    return f"{column} IN ({listed})" if listed else "false"


OUTPUT_LOST = has_gap(gaps.CUT_OUTPUT, gaps.REDACTED, gaps.NO_OUTPUT)
INPUT_LOST = has_gap(gaps.CUT_INPUT, gaps.REDACTED, gaps.NO_INPUT)
# A bare "exit code 1" leaves the reason to the output.
_WITH_OUTPUT = "CASE WHEN strlen(error) < 20 THEN concat(chr(10), left(output, 2000)) ELSE '' END"


def keep_known_runs(database: Database, scope: Scope) -> None:
    """`work.known`: what is usual is learnt from all of these, whichever runs are asked about."""
    origins = scope.origin_filter()
    database.keep("known", f"SELECT run_id, session_id, start_ns FROM runs WHERE {origins}")


def calls_select(tools: str = "true", more_columns: str = "") -> str:
    """The SELECT behind `work.calls`: a row a tool or retrieval step of `work.known`.

    A call that paused for approval is left out: it did nothing, and is made again on resuming.
    """
    return f"""
        SELECT run_id, seq, step, kind, title AS tool, agent, caller, failure,
            coalesce(s.start_ns, known.start_ns) AS start_ns,
            hash(coalesce(session_id, run_id)) AS session,
            CASE WHEN coalesce(input, input_digest) IS NOT NULL AND NOT {INPUT_LOST}
                THEN hash(coalesce(try(json_normalize(input)), input, input_digest))
            END AS arguments,
            CASE WHEN failure IS NULL AND output IS NOT NULL AND NOT {OUTPUT_LOST}
                THEN hash(output) END AS answer,
            {more_columns}
        FROM (
            SELECT *, coalesce(tool, name) AS title,
                coalesce(error || {_WITH_OUTPUT}, {FAILURE_SQL}) AS failure
            FROM stored.spans
            WHERE kind IN ('tool', 'retrieval') AND step IS NOT NULL AND NOT {PAUSED_SQL}
                AND {tools}
        ) s JOIN work.known USING (run_id)"""


def keep_calls(database: Database, run: Run | None = None) -> None:
    """Make `work.calls`, without forks. With a run, only for the tools that it called."""
    keep_known_runs(database, Scope())
    tools = is_one_of("title", {step.title for step in run.steps}) if run else "true"
    database.keep("calls", calls_select(tools))
