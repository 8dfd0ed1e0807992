"""LangSmith's runs: as the SDKs send them in two halves, and as the API and exports give them.

The halves merge by id, in any order. `dotted_order` or `parent_run_ids` supplies a missing parent
or trace id. The session is a run's `thread_id`, or its metadata's `thread_id`, `session_id` or
`conversation_id`. LangChain keeps a call's arguments parsed, so their whitespace is lost.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.platforms import kind_named
from agentrr_formats.conventions.raw_span import Observed, RawSpan
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, objects, structure
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys, row_record

# One level of `dotted_order`: when a run started, then its id.
_LEVEL = re.compile(r"(\d{8}T\d{6})(\d*)Z([^.]+)")
_THREADS = ("thread_id", "session_id", "conversation_id")
_STATED = {"ls_temperature": "temperature", "ls_max_tokens": "max_tokens", "ls_stop": "stop"}


class LangSmith(RowReader):
    name = family = "langsmith"
    row_name = "a LangSmith run"

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        if "dottedorder" in names or {"runtype", "id", "inputs"} <= names:
            return True
        has_ids = "traceid" in names and not names.isdisjoint(("id", "runid"))
        has_parent = not names.isdisjoint(("parentrunid", "parentrunids"))
        return has_ids and has_parent and not names.isdisjoint(("runtype", "outputs"))

    def records_in_row(self, row: Row) -> Iterator[Record]:
        pending: list[tuple[Row, Row]] = [({}, row)]
        while pending:
            inherited, run = pending.pop()
            fields = parse_times(inherited | fold_keys(run), "starttime", "endtime")
            children = objects(fields.pop("childruns", None))
            _place(fields)
            yield row_record(fields, self.name, "LangSmith run")
            above = {"traceid": fields["traceid"], "parentrunid": fields["id"]}
            pending += [(above, child) for child in children]

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        spans = spans_of(merged_rows(records, self.name), _span, refuse)
        threads = (as_str(first(span.attributes, *_THREADS)) for span in spans)
        thread = next(filter(None, threads), None)
        draft = draft_of(records[0].trace_id, spans)
        draft.session_id = thread or draft.session_id
        return [draft]


def _place(fields: Row) -> None:
    """Fill in from `dotted_order` what the row leaves out. It also has the exact start."""
    levels = _LEVEL.findall(str(fields.get("dottedorder", "")))
    path = [level[2] for level in levels]
    fields["id"] = as_str(first(fields, "id", "runid")) or (path[-1] if path else None)
    if fields["id"] is None:
        raise ValueError("a LangSmith run with no id")
    ancestors = structure(fields.get("parentrunids"))  # from the root down
    path = path or [*map(as_str, ancestors if isinstance(ancestors, list) else ()), fields["id"]]
    if len(path) > 1 and not fields.get("parentrunid"):
        fields["parentrunid"] = path[-2]
    is_root = not fields.get("parentrunid") and "runtype" in fields
    trace_id = as_str(fields.get("traceid")) or ((levels or len(path) > 1 or is_root) and path[0])
    if not trace_id:
        raise ValueError("a LangSmith run with neither trace_id nor dotted_order")
    fields["traceid"] = trace_id
    if levels:
        exact, stated = time_of(f"{levels[-1][0]}.{levels[-1][1] or 0}"), fields.get("starttime")
        # JavaScript has milliseconds only, and counts in the digits after them to keep the order.
        if stated is None or (exact is not None and stated == exact - exact % 10**6):
            fields["starttime"] = exact


def _span(row: Row) -> RawSpan:
    extra = object_in(row.get("extra"))
    metadata = object_in(row.get("metadata")) | member(extra, "metadata")
    if row.get("threadid"):
        metadata.setdefault("thread_id", row["threadid"])
    kind = kind_named(row.get("runtype"))
    observed = Observed(
        kind=kind,
        input=_bare(structure(row.get("inputs")), "input"),
        # The first half of a run has empty outputs, as has one whose outputs are hidden.
        output=_bare(structure(row.get("outputs")) or None, "output", "outputs"),
        call_id=extra.get("tool_call_id"),
        cost=row.get("totalcost"),
    )
    if kind == "llm":
        observed.input = observed.input or None
        observed.model = metadata.get("ls_model_name")
        observed.provider = metadata.get("ls_provider")
        observed.params = {name: metadata.get(key) for key, name in _STATED.items()}
        observed.params |= member(extra, "invocation_params")
        counted = {"input": row.get("prompttokens"), "output": row.get("completiontokens")}
        counted["input_token_details"] = member(object_in(row.get("prompttokendetails")), "raw")
        observed.usage = metadata.get("usage_metadata") or counted
    error = as_str(row.get("error"))
    feedback = object_in(row.get("feedbackstats"))
    status = str(row.get("status")).lower()
    facts = {"tags": structure(row.get("tags")), "project": row.get("sessionname")}
    facts["status"] = status if status in ("pending", "interrupted", "cancelled") else None
    facts["feedback"] = {k: v.get("avg") for k, v in feedback.items() if isinstance(v, dict)}
    return RawSpan(
        span_id=row["id"],
        parent_id=as_str(row.get("parentrunid")),
        name=text_of(row.get("name", "")),
        start_ns=row.get("starttime"),
        end_ns=row.get("endtime"),
        failed=error is not None or status == "error",
        status_message=error,
        attributes=metadata | {key: value for key, value in facts.items() if value},
        observed=observed,
    )


def _bare(value: Json, *envelopes: str) -> Json:
    """Inputs and outputs must be objects, so any other value is put in one."""
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in envelopes:
        return next(iter(value.values()))
    return value
