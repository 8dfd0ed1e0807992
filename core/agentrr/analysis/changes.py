"""Calls whose answer changed at some time: one answer for long, and another from then on.

Each field is followed by itself, so a score or a latency beside it does not hide the change. Nor do
a few stray answers, a gradual rollout or a later rollback. A search's queries are taken together if
they got the same answers. These are not reported:

- noise, fields in `[compare] ignore`, clocks, and a date that moved by a week or less;
- a field that changed more than three times, or a number that took three values;
- a tool or field named like `balance`, `stock` or `queue`, and tools that write, poll or run
  commands;
- a tool whose calls changed at more than three different moments, as records of orders do;
- a change just after a write that names the call's arguments, or that the store has three times at
  most.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

import msgspec

from agentrr.analysis.answers import (
    Answer,
    field_histories,
    is_clock,
    is_running,
    read_answer,
    restless_keys,
)
from agentrr.analysis.calls import CallRef, group_id, is_one_of
from agentrr.analysis.decision_runs import stored_effects
from agentrr.analysis.periods import SHORTEST_STREAK, Period, steady_periods
from agentrr.analysis.triage import names
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.model.paths import Pattern, format_path
from agentrr.query.database import Database
from agentrr.query.views import literal
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in

PATTERN, DETAIL = "changed_answer", "began to answer the same call differently"


class _Evidence(NamedTuple):
    """Sessions, since one conversation may watch one record change."""

    before: int
    after: int


_UNASKED, _FOR_ONE_RUN = _Evidence(10, SHORTEST_STREAK), _Evidence(SHORTEST_STREAK, 1)
_MOST_MOMENTS = 3  # a tool whose answers change at more moments serves records that change
_PROBED_CALLS, _PROBED_ANSWERS, _FEWEST_PROBED, _MOST_PROBED = 6, 1500, 16, 200
_LONGEST_ANSWER, _LONGEST_SHOWN = 20_000, 200
# Masked in SQL already, so that Python reads each answer once and not once for each request id.
_FRESH = (
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{0,16}[a-f][0-9a-f]{15,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+"
)


class FieldChange(msgspec.Struct, frozen=True):
    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class AnswerChange:
    tool: str
    arguments: str | None  # None for a search that gave these answers to several queries
    fields: list[FieldChange]  # the longest first
    last_old: CallRef
    old_calls: int
    new: list[CallRef]  # one a run, oldest first
    until_ns: int | None  # when the answer changed again
    is_reported: bool  # whether triage shows it
    written_by: CallRef | None = None  # a write of the agent's own that explains it

    @property
    def group_id(self) -> str:
        return group_id(PATTERN, self.tool, DETAIL)

    @property
    def window(self) -> tuple[int, int]:
        """The times between which it changed."""
        return self.last_old.start_ns or 0, self.new[0].start_ns or 0


class _Call(NamedTuple):
    ref: CallRef
    session: int
    arguments: int
    input: str | None
    answer: Answer


def changed_answers(
    database: Database,
    options: CompareOptions,
    run_id: str | None = None,
    effects: ToolEffects | None = None,
) -> list[AnswerChange]:
    """The changes in `work.calls`, the widest first. With a run, those whose new answer it got.

    Reading every answer would be slow. A sample of each tool's commonest calls is read first,
    and the rest only for a tool in which the sample shows a change.
    """
    effects = effects or stored_effects(database, options)
    _keep_series(database, effects, run_id)
    least = _FOR_ONE_RUN if run_id else _UNASKED
    samples = list(_read(database, options, _sample(database, run_id)))
    suspects = {tool for (tool, _), sample in samples if any(_transitions(sample, least.after))}
    restless = restless_keys(
        [call.answer for call in sample] for (tool, _), sample in samples if tool in suspects
    )
    by_tool: dict[str, list[AnswerChange]] = defaultdict(list)
    for (tool, is_pooled), calls in _read(database, options, is_one_of("tool", suspects), restless):
        by_tool[tool] += _changes(tool, is_pooled, calls, least)
    found = []
    for changes in by_tool.values():
        changes = [change for change in changes if change.arguments is None] or changes
        if _moments([change for change in changes if change.is_reported]) > _MOST_MOMENTS:
            continue
        for change in changes:
            if any(ref.run_id == run_id for ref in change.new) if run_id else change.is_reported:
                found.append(change)
    return sorted(_with_writes(database, effects, found), key=lambda c: (-len(c.new), c.window))


def _keep_series(database: Database, effects: ToolEffects, run_id: str | None) -> None:
    """`work.series`: each run's first call with given arguments, where the answers vary.

    A search also has one series of all its calls, since one question is put in many ways.
    """
    kinds = database.rows("SELECT tool, bool_or(kind = 'retrieval') FROM work.calls GROUP BY tool")
    steady = {
        tool: is_retrieval or bool(re.search("(?i)search|retriev", tool))
        for tool, is_retrieval in kinds
        if not (effects.writes(tool) or names.polls(tool) or names.runs_commands(tool))
        and not is_running(tool)
    }
    searches = is_one_of("tool", (tool for tool, is_search in steady.items() if is_search))
    is_own = f"run_id = {literal(run_id)}" if run_id else "false"
    database.keep(
        "series",
        f"""WITH answered AS (
            SELECT *, hash(tool, coalesce(arguments, 0)) AS series FROM work.calls
            WHERE answer IS NOT NULL AND start_ns IS NOT NULL AND {is_one_of("tool", steady)}
                AND arguments IS NOT NULL
        ), every AS (
            SELECT *, false AS is_pooled FROM answered
            UNION ALL SELECT * REPLACE (hash(tool) AS series), true FROM answered WHERE {searches}
        ), varying AS (
            SELECT series, bool_or({is_own}) AS is_own FROM every GROUP BY series, is_pooled
            HAVING min(answer) <> max(answer)
                AND (NOT is_pooled OR min(arguments) <> max(arguments))
                AND count(*) >= CASE WHEN is_own THEN {sum(_FOR_ONE_RUN)} ELSE {sum(_UNASKED)} END
        )
        SELECT run_id, seq, step, tool, start_ns, session, arguments, answer, series, is_pooled,
            is_own, row_number() OVER (PARTITION BY series ORDER BY start_ns, run_id) AS place,
            count(*) OVER (PARTITION BY series) AS size
        FROM (
            FROM every JOIN varying USING (series)
            QUALIFY seq = min(seq) OVER (PARTITION BY series, run_id))""",
    )


def _sample(database: Database, run_id: str | None) -> str:
    """A condition on `work.series`: evenly spaced calls, both ends, and those near the run's."""
    own = f"max(place) FILTER (run_id = {literal(run_id)})" if run_id else "NULL"
    probed = database.rows(f"""
        SELECT series, size, {own} FROM work.series WHERE is_own OR {run_id is None}
        GROUP BY tool, series, size, is_own
        QUALIFY is_own OR row_number() OVER (PARTITION BY tool ORDER BY size DESC, series)
                <= {_PROBED_CALLS // 2}
            OR row_number() OVER (PARTITION BY tool ORDER BY count(DISTINCT answer) / size, series)
                <= {_PROBED_CALLS // 2}""")
    each = max(_FEWEST_PROBED, min(_MOST_PROBED, _PROBED_ANSWERS // (len(probed) or 1)))
    keys = []
    for series, size, own_place in probed:
        places = set(range(1, size + 1, -(-size // each)))
        for middle in filter(None, (1, size, own_place)):
            places.update(range(middle - SHORTEST_STREAK, middle + SHORTEST_STREAK + 1))
        keys += [series ^ place for place in places if 0 < place <= size]
    return f"xor(series, place::UBIGINT) IN (SELECT unnest({keys}::UBIGINT[]))" if keys else "false"


def _read(
    database: Database, options: CompareOptions, chosen: str, restless: Sequence[str] = ()
) -> Iterator[tuple[tuple[str, bool], list[_Call]]]:
    if chosen == "false":
        return
    text = f"regexp_replace(left(output, {_LONGEST_ANSWER}), '{_FRESH}', '\u27e8masked\u27e9', 'g')"
    if restless:  # such as scores, which would make every answer a new one to read
        numbers = rf"""(["'](?:{"|".join(restless)})\\?["']:\s*)-?\d[\d.e+-]*"""
        text = rf"regexp_replace({text}, {literal(numbers)}, '\10', 'g')"
    rows = database.rows(f"""
        SELECT series, c.tool, is_pooled, run_id, c.step, c.start_ns, session, arguments, input,
            {text}
        FROM (FROM work.series WHERE {chosen}) c JOIN stored.spans USING (run_id, seq)
        ORDER BY c.tool, series, place""")
    read = cache(lambda text, tool: read_answer(text, tool, options.ignores))
    for (_, tool, is_pooled), calls in groupby(rows, itemgetter(0, 1, 2)):
        yield (
            (tool, is_pooled),
            [_Call(CallRef(*c[3:6]), c[6], c[7], c[8], read(c[9], tool)) for c in calls],
        )


class _Transition(NamedTuple):
    path: Pattern
    old: Period[frozenset[str]]
    new: Period[frozenset[str]]
    until: int | None  # where the next period starts


def _transitions(calls: Sequence[_Call], shortest_last: int) -> Iterator[_Transition]:
    """Each change of a field to a value that it has not held before."""
    for path, history in field_histories([call.answer for call in calls]):
        periods = steady_periods(history, shortest_last)
        values = [period.value for period in periods]
        # A number that moves again and again is a level or a count.
        if len(set(values)) > 2 and all(re.fullmatch(r"[-\d.]+", "".join(v)) for v in values):
            continue
        for at, (old, new) in enumerate(pairwise(periods), 1):
            is_new = new.value not in values[:at] and old.places[0] < new.places[0]
            if is_new and not is_clock(old.value, new.value):
                until = periods[at + 1].places[0] if at + 1 < len(periods) else None
                yield _Transition(path, old, new, until)


def _changes(
    tool: str, is_pooled: bool, calls: Sequence[_Call], least: _Evidence
) -> list[AnswerChange]:
    by_start: dict[int, list[_Transition]] = defaultdict(list)
    for transition in _transitions(calls, least.after):
        by_start[transition.new.places[0]].append(transition)
    found = []
    for start, transitions in by_start.items() if len(by_start) <= _MOST_MOMENTS else ():
        widest = max(transitions, key=lambda transition: len(transition.new.places))
        old = [calls[at] for at in widest.old.places if at < start]
        new = [calls[at] for at in widest.new.places]
        before, after = (len(set(map(attrgetter("session"), side))) for side in (old, new))
        is_same_call = not {call.arguments for call in old}.isdisjoint(c.arguments for c in new)
        if is_same_call and before >= least.before and after >= least.after:
            fields = [_field_change(t, old[-1].answer, new[0].answer) for t in transitions]
            change = AnswerChange(
                tool=tool,
                arguments=None if is_pooled else new[0].input or "",
                fields=sorted(fields, key=lambda field: -len(field.new or field.old or "")),
                last_old=old[-1].ref,
                old_calls=len(old),
                new=[call.ref for call in new],
                until_ns=None if widest.until is None else calls[widest.until].ref.start_ns,
                is_reported=before >= _UNASKED.before and after >= _UNASKED.after,
            )
            found.append(change)
    return found


def _field_change(transition: _Transition, before: Answer, after: Answer) -> FieldChange:
    """Whole values if they are short, and otherwise the clauses that differ."""
    path, old, new, _ = transition
    texts = [" | ".join(answer.get(path, ())) for answer in (before, after)]
    if max(map(len, texts)) > _LONGEST_SHOWN:
        clauses = old.value - new.value, new.value - old.value
        texts = [" ".join(sorted(c, key=t.find)) for c, t in zip(clauses, texts, strict=True)]
    return FieldChange(format_path(("output", *path)), texts[0] or None, texts[1] or None)


def _moments(changes: Sequence[AnswerChange]) -> int:
    """The fewest moments at which all these changes could have been made."""
    moments: list[int] = []
    for start, end in sorted((change.window for change in changes), key=itemgetter(1)):
        if not moments or start > moments[-1]:
            moments.append(end)
    return len(moments)


def _with_writes(
    database: Database, effects: ToolEffects, changes: list[AnswerChange]
) -> list[AnswerChange]:
    """A write just then explains a change, if it names what the call asks for or is a rare one."""
    if not changes:
        return []
    first = min(change.window[0] for change in changes)
    last = max(change.window[1] for change in changes)
    tools = database.rows(
        "SELECT DISTINCT coalesce(tool, name) FROM stored.spans WHERE kind = 'tool'"
    )
    writing = is_one_of("title", (tool for (tool,) in tools if effects.writes(tool)))
    writes = database.rows(f"""
        SELECT run_id, step, start_ns, title, input, count(*) OVER (PARTITION BY title)
        FROM (
            SELECT run_id, step, input, coalesce(tool, name) AS title,
                coalesce(s.start_ns, known.start_ns) AS start_ns
            FROM stored.spans s JOIN work.known USING (run_id)
            WHERE kind = 'tool' AND step IS NOT NULL AND error IS NULL)
        WHERE {writing} QUALIFY start_ns BETWEEN {first} AND {last} ORDER BY start_ns""")
    explained = []
    for change in changes:
        start, end = change.window
        asked = _values(change.arguments)
        write = next(
            (
                CallRef(run_id, step, at)
                for run_id, step, at, _, text, uses in writes
                if start <= at <= end and (uses <= _MOST_MOMENTS or set() < asked <= _values(text))
            ),
            None,
        )
        explained.append(
            replace(change, written_by=write, is_reported=change.is_reported and not write)
        )
    return explained


def _values(arguments: str | None) -> set[str]:
    value = parse_payload(arguments or "")
    return words_in(list(value.values()) if isinstance(value, dict) else value)
