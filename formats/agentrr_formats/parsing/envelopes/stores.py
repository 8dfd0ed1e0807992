"""Each log store's spelling of an entry, and of a page of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from agentrr.model import Json
from agentrr.text.jsontext import parsed
from agentrr_formats.parsing.json_values import first, member, objects

Entry: TypeAlias = dict[str, Json]

# Where a page holds its entries, or further pages.
PAGE_KEYS = (
    *("events", "logEvents", "results", "entries", "data"),
    *("result", "streams", "values", "hits"),
)
_TIME_KEYS = ("timestamp", "@timestamp", "time", "ts", "date", "asctime")
_TEXT_KEYS = ("message", "msg", "log", "line", "text", "body", "content", "@message")
# All that a logger adds to a line, if the entry has no fields of the program's own.
_ABOUT_LINE = {
    *("level", "levelname", "severity", "logger", "name", "host", "service"),
    *("stream", "logStreamName", *_TIME_KEYS),
}
_DOCKER = {"log", "stream", "time", "attrs"}


@dataclass(frozen=True)
class LogStore:
    name: str
    texts: tuple[str, ...]  # where the line is
    marks: tuple[str, ...]  # an entry has one of these keys as well
    times: tuple[str, ...] = _TIME_KEYS
    streams: tuple[str, ...] = ()  # these together say who printed it
    ids: tuple[str, ...] = ()
    parses: bool = False  # a line of JSON may be there as an object
    complete: Callable[[Json, Entry], Json] | None = None  # undoes what the store did to a line

    def holds(self, entry: Entry) -> bool:
        if entry.keys().isdisjoint(self.marks):
            return False
        return isinstance(first(entry, *self.texts), str | dict if self.parses else str)


def _with_trace(line: Json, entry: Entry) -> Json:
    """Cloud Logging moves the trace id out of the program's JSON."""
    if not isinstance(line, dict) or not isinstance(trace := entry.get("trace"), str):
        return line
    return {"trace": trace.rpartition("/")[2]} | line


def _with_attributes(line: Json, entry: Entry) -> Json:
    """Datadog parses a line of JSON, and keeps its message apart."""
    fields = member(entry, "attributes")
    message = entry.get("message")
    return fields | ({"message": message} if message else {}) if fields else line


STORES = [
    LogStore(
        "a container's JSON log",
        ("log",),
        ("stream", "kubernetes", "container_id"),
        streams=("stream", "source", "kubernetes", "container_id"),
    ),
    LogStore(
        "CloudWatch's events",
        ("message",),
        ("ingestionTime", "logStreamName", "logStream"),
        streams=("logStreamName", "logStream"),
        ids=("eventId", "id"),
    ),
    LogStore(
        "CloudWatch Logs Insights' results",
        ("@message",),
        ("@timestamp", "@ptr", "@logStream"),
        streams=("@logStream",),
        ids=("@ptr",),
        parses=True,
    ),
    LogStore(
        "Cloud Logging's entries",
        ("jsonPayload", "textPayload"),
        ("insertId", "logName", "receiveTimestamp", "timestamp"),
        streams=("logName", "resource"),
        ids=("insertId",),
        parses=True,
        complete=_with_trace,
    ),
    LogStore("Loki's entries", ("line",), ("labels", "fields"), streams=("labels",)),
    LogStore("Elasticsearch's hits", ("_source",), ("_index", "_id"), ids=("_id",), parses=True),
    LogStore("Splunk's results", ("_raw",), ("_time",), ("_time",), ("host", "source")),
    LogStore(
        "Datadog's logs",
        ("message", "attributes"),
        ("datadog_id",),
        streams=("host", "service"),
        ids=("datadog_id",),
        parses=True,
        complete=_with_attributes,
    ),
    LogStore(
        "Azure Monitor's container log",
        ("LogMessage", "LogEntry"),
        ("TimeGenerated",),
        ("TimeGenerated",),
        ("ContainerId", "ContainerID", "LogSource"),
        parses=True,
    ),
    LogStore(
        "the systemd journal",
        ("MESSAGE",),
        ("__REALTIME_TIMESTAMP",),
        ("__REALTIME_TIMESTAMP",),
        ("CONTAINER_ID", "_PID", "PRIORITY"),
        ("__CURSOR",),
    ),
]


class _AnyLogger(LogStore):
    def holds(self, entry: Entry) -> bool:
        """Text is taken out only where that leaves no field of the program's own behind."""
        return is_bare(entry) or holds_json(entry)


def is_bare(entry: Entry) -> bool:
    return len(entry.keys() - _ABOUT_LINE) == 1 and isinstance(first(entry, *_TEXT_KEYS), str)


def holds_json(entry: Entry) -> bool:
    line = first(entry, *_TEXT_KEYS)
    is_line = isinstance(line, str) or "message" in entry  # elsewhere an object is a field
    return is_line and isinstance(parsed(line), dict)


def _with_outer_fields(line: Json, entry: Entry) -> Json:
    """A logger may have added the run's id beside the message."""
    if not isinstance(fields := parsed(line), dict):
        return line
    outer = {k: v for k, v in entry.items() if v is not line and k not in _ABOUT_LINE}
    return outer | fields if outer else line


ANY_LOGGER = _AnyLogger(
    "a logger's records",
    _TEXT_KEYS,
    (),
    streams=("stream", "logStreamName", "host"),
    complete=_with_outer_fields,
)


_KEYS = {
    key.lower(): key
    for store in (*STORES, ANY_LOGGER)
    for key in (*store.texts, *store.marks, *store.times, *store.streams, *store.ids)
}


def in_usual_case(cells: dict[str, str]) -> Entry:
    """A table's header may have been put in capitals."""
    return {_KEYS.get(column.lower(), column): cell for column, cell in cells.items()}


def as_entry(value: Json, page: Entry) -> Entry | None:
    """A flat object for any spelling of an entry. `page` is the object that lists it."""
    match value:
        case {"type": "log", "id": str(id_), "attributes": {"timestamp": _} as fields}:
            return {**fields, "datadog_id": id_}
        case dict():
            return value | {"logStream": page.get("logStream")} if "logEvents" in page else value
        case [str(time), str(line), *_] if "stream" in page:
            return {"timestamp": time, "line": line, "labels": page["stream"]}
        case [{"field": _, "value": _}, *_]:
            return {str(cell.get("field")): cell.get("value") for cell in objects(value)}
    return None


def time_in(entry: Entry, store: LogStore) -> Json:
    return first(member(entry, "_source") or entry, *store.times)


def is_marked_partial(entry: Entry, text: str) -> bool:
    """Fluent Bit passes on the runtime's mark. In Docker's own file it is the lack of a newline."""
    if "P" in (entry.get("_p"), entry.get("logtag")) or entry.get("CONTAINER_PARTIAL_MESSAGE"):
        return entry.get("CONTAINER_PARTIAL_LAST") != "true"
    if entry.get("partial_message") == "true":
        return entry.get("partial_last") != "true"
    return {"log", "stream", "time"} <= entry.keys() <= _DOCKER and not text.endswith("\n")


def is_partial(page: Entry, entries: int) -> bool:
    """Whether the last answer, after this many entries, shows in a store's own way that more exist.

    Ingest looks for the usual cursors itself.
    """
    total = member(member(page, "hits"), "total").get("value")
    return bool(
        member(member(page, "meta"), "page").get("after")
        or ("results" in page and page.get("status") in ("Running", "Scheduled", "Timeout"))
        or (isinstance(total, int) and total > entries)
    )
