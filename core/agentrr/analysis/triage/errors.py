"""Errors of tools, model calls and whole runs, grouped by message less its variable parts.

An error is grouped by its most telling line: the last of a Python traceback, the `message` of a
JSON error, and otherwise the first that is no warning or bare exit code. Numbers, ids, times, URLs,
paths, addresses, quoted text and the call's own arguments become `*`. An HTTP status is kept, so
429 and 503 stay apart.
"""

from agentrr.decision.failures import PAUSED_SQL
from agentrr.diff.vocabulary import ERROR_WORDS, UNINFORMATIVE_ERROR
from agentrr.query.views import literal

_LONGEST, _SEARCHED = 300, 4000
# An HTTP status is the one number that tells one failure from another.
_STATUS = (
    r"((?i:^\W*|\b(?:http[/\d.]*|status|status_code|code|error|returned|got)\W{1,4}))([45]\d\d)\b"
    r"|()\b([45]\d\d)( [A-Z][a-z])"
)
_STATUS_PLACEHOLDER = "chr(1)"
_VARIABLE = (
    (r"(?i)\b[a-z][a-z0-9+]*://[^\s\"')]+", "*"),
    (r"[\w.+-]+@[\w-]+(\.[\w-]+)+", "*"),
    (r"(^|[\s\"'(=])(~|\.{1,2}|[A-Z]:)?([/\\][\w.@+~-]+)+/?", r"\1*"),
    (r"[$#]?[\w-]*\d([\w-]|[.:,+/]\d)*", "*"),
)
_QUOTED = r"""(^|[\s(=:\[])('[^']*'|"[^"]*"|`[^`]*`)"""


def headline(error: str) -> str:
    """SQL for the line of an error that says what happened."""
    lines = rf"regexp_extract_all(left({error}, {_SEARCHED}), '\S[^\r\n]*')"
    informative = f"[line FOR line IN {lines} IF NOT regexp_matches(line, '{UNINFORMATIVE_ERROR}')]"
    line = rf"""CASE
        WHEN starts_with({error}, 'Traceback (most recent call last)')
            THEN regexp_extract(rtrim({error}, E' \r\n'), '[^\n]*$')
        WHEN regexp_matches({error}, '^\s*\{{') THEN coalesce(
            {error}->>'$.message', {error}->>'$.error.message',
            regexp_replace({error}, '\s+', ' ', 'g'))
        WHEN regexp_matches({lines}[1], '{UNINFORMATIVE_ERROR}') THEN coalesce(
            [line FOR line IN {informative} IF regexp_matches(line, '{ERROR_WORDS}')][1],
            {lines}[1])
        ELSE coalesce({lines}[1], '') END"""
    return rf"left(trim(regexp_replace({line}, '</?\w*error>', '', 'g')), {_LONGEST})"


def template(message: str, arguments: str | None = None) -> str:
    """SQL for a message with ids, numbers, paths, quotations and its call's arguments as `*`."""
    found = f"regexp_extract({message}, {literal(_STATUS)}, ['a', 'code', 'b', 'other', 'c'])"
    text = f"regexp_replace({message}, {literal(_STATUS)}, '\\1' || {_STATUS_PLACEHOLDER} || '\\5')"
    for pattern, replacement in _VARIABLE:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)}, 'g')"
    # In a message that holds a whole object, the quoted parts are all there is to it.
    text = f"""list_transform([{text}], lambda m: CASE WHEN contains(m, '{{') THEN m
        ELSE regexp_replace(m, {literal(_QUOTED)}, '\\1*', 'g') END)[1]"""
    if arguments:
        values = f"coalesce(try(json_extract_string({arguments}, '$.*')), [])"
        text = f"""list_reduce(list_filter({values}, lambda v: strlen(v) BETWEEN 4 AND 200),
            lambda m, v: replace(m, v, '*'), {text})"""
    text = rf"regexp_replace({text}, '\*([ ,]+\*)+', '*', 'g')"
    return f"replace({text}, {_STATUS_PLACEHOLDER}, {found}.code || {found}.other)"


TOOL_ERRORS = f"""
    WITH failed AS (
        SELECT *, {headline("failure")} AS example
        FROM work.calls SEMI JOIN work.chosen USING (run_id) WHERE failure IS NOT NULL
    ), worked AS (
        SELECT run_id, tool, max(seq) AS latest
        FROM work.calls SEMI JOIN failed USING (run_id, tool)
        WHERE failure IS NULL GROUP BY ALL
    )
    SELECT run_id, seq, step, 'tool_error' AS pattern, tool AS subject, example,
        {template("example", "failed_input")} AS detail, seq < coalesce(latest, 0) AS recovered
    FROM failed LEFT JOIN worked USING (run_id, tool)"""

MODEL_ERRORS = f"""
    SELECT run_id, seq, step, 'model_error' AS pattern, subject, example,
        {template("example")} AS detail
    FROM (
        SELECT run_id, seq, step, coalesce(model, response_model) AS subject,
            {headline("error")} AS example
        FROM stored.spans SEMI JOIN work.chosen USING (run_id)
        WHERE kind = 'llm' AND step IS NOT NULL AND error IS NOT NULL AND NOT {PAUSED_SQL})"""

# A run that paused may fail later, so only its error counts here, and not its gaps.
RUN_ERRORS = f"""
    SELECT run_id, 'run_error' AS pattern, example, {template("example")} AS detail
    FROM (
        SELECT run_id, {headline("error")} AS example
        FROM (SELECT run_id, error, '' AS gaps FROM work.chosen)
        WHERE error IS NOT NULL AND NOT {PAUSED_SQL})"""
