"""Readers of logs with an application's own keys, as JSON, `key=value` lines or CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, Self

import msgspec
from blake3 import blake3

from agentrr.errors import AgentrrError
from agentrr.ingest.envelope import Envelope
from agentrr.ingest.reader import Chunk, ReaderSetup, Record, Refuse, Reject
from agentrr.model import Draft, Json, is_global_id
from agentrr.model.paths import format_path, select
from agentrr.text.decoding import Buffer, utf8_text
from agentrr.text.jsontext import dump_bytes, dumps, loads, payload
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.parsing.csv_rows import columns_in, rows
from agentrr_formats.parsing.dates import read_time
from agentrr_formats.parsing.envelopes.find import find_envelope
from agentrr_formats.parsing.framing import Document, is_line_framed, read_each, samples
from agentrr_formats.parsing.json_values import as_str, objects
from agentrr_formats.readers.logs.entries import LogEntry, Step
from agentrr_formats.readers.logs.join_call_result import join_calls_and_results
from agentrr_formats.readers.logs.key_value import read_pairs, typed
from agentrr_formats.readers.logs.log_sample import LogSample
from agentrr_formats.readers.logs.mapping import Mapping, parse_mapping
from agentrr_formats.readers.logs.step_log import draft_of, read_step

_SAMPLE_BYTES, _FIRST_LOOK, _MOST_SAMPLED = 2**20, 300, 20_000
_LINE = re.compile(rb"[^\r\n\0]++|\0++")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["\'}]|\[\s*[\[\]{"])')
_NO_RUN = ""


class _Parsed(msgspec.Struct):
    offset: int
    value: dict[str, Json]
    data: bytes | None = None  # its JSON, if that is at hand


@dataclass(frozen=True)
class _AppLog:
    mapping: Mapping = field(default_factory=Mapping)
    family: str = "app-log"

    name: ClassVar[str]
    description: ClassVar[str]
    version: ClassVar[int] = 2
    is_generic: ClassVar[bool] = True
    wants_line_times: ClassVar[bool] = True

    def find_envelope(self, head: bytes, guess: bool) -> Envelope | None:
        return find_envelope(head, guess, self.mapping.every_path)

    def _parse(self, data: Buffer) -> Iterator[_Parsed | Reject]:
        raise NotImplementedError

    def by_line(self, head: bytes) -> bool:
        return False

    def _first_records(self, head: bytes) -> Iterator[dict[str, Json] | None]:
        """The first records, with None for each stretch that is not one."""
        for item in self._parse(head[:_SAMPLE_BYTES]):
            yield item.value if isinstance(item, _Parsed) and len(item.value) > 1 else None

    def _why_no_records(self, head: bytes) -> str | None:
        """Why a file that begins in this form has no record."""
        return None

    def _log_sample(self, head: bytes) -> LogSample | None:
        """None if the file is not in this form. An agent's lines may be few among many others."""
        seen: list[dict[str, Json] | None] = []
        stream, sample = self._first_records(head), None
        for size in (_FIRST_LOOK, None):
            if (sample and sample.is_understood) or not (more := list(islice(stream, size))):
                break
            seen += more
            records = [inner for record in seen if record for inner in self._unnested(record)]
            sample = LogSample(records[:_MOST_SAMPLED], self.mapping)
        is_dense = 10 * sum(map(bool, seen)) > len(seen)
        return sample if is_dense or (sample and sample.is_understood and sample.has_runs) else None

    def with_mapping(self, text: str) -> Self:
        return replace(self, mapping=parse_mapping(text), family="mapped-log")

    def score(self, head: bytes) -> float:
        """Just above zero for a file that it cannot read but can say something about."""
        sample, is_mapped = self._log_sample(head), bool(self.mapping.paths or self.mapping.by_kind)
        if sample is None or not sample.is_understood:
            if sample:
                return 0.01
            return 0.005 if self._why_no_records(head) else 0
        return 0.95 if is_mapped else 0.5

    def configure(self, head: bytes) -> ReaderSetup:
        sample = self._log_sample(head)
        if sample is None:
            raise AgentrrError(self._why_no_records(head) or f"not {self.description}")
        mapping, notes = sample.resolve(self.description, is_whole=len(head) < _SAMPLE_BYTES)
        return ReaderSetup(replace(self, mapping=mapping), tuple(notes))

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        paths = self.mapping.paths.get("run_id", ())
        for item in self._parse(chunk.data):
            if isinstance(item, Reject):
                yield item
                continue
            for value in self._unnested(item.value):
                data = item.data if item.data and value is item.value else dump_bytes(value)
                ids = (v for path in paths for _, v in select(value, path) if type(v) in (str, int))
                run_id = next(filter(None, map(as_str, ids)), _NO_RUN)
                if paths and run_id == _NO_RUN:
                    yield Reject(item.offset, len(data), f"no run id in {format_path(paths[0])}")
                else:
                    yield Record(run_id, is_global_id(run_id), self.name, data, item.offset)

    def _unnested(self, record: dict[str, Json]) -> list[dict[str, Json]]:
        """A record may list its steps. They get its ids, and it comes last, with its outcome."""
        record = self.mapping.opened(record)
        if "records" not in self.mapping.paths and list not in map(type, record.values()):
            return [record]
        entry = LogEntry(record, self.mapping)
        inner = objects(entry.take("records"))
        if not inner:
            return [record]
        id_keys = [keys[0] for f in ("run_id", "session_id") for keys, _ in entry.found.get(f, ())]
        ids = {str(key): record[str(key)] for key in id_keys}
        return [*(ids | self.mapping.opened(each) for each in inner), entry.rest()]

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        entries, steps, seen = [], [], set()
        logged: list[bytes] = []  # for each step, when its line's envelope says it was logged
        content = blake3()
        for record in records:
            try:
                entry = LogEntry(loads(record.data), self.mapping)
                text = dumps(entry.record)
                if not (entry.has("id") and text in seen):  # without an id, it happened twice
                    steps += [(entry.kind_event, step) for step in self._steps(entry)]
                    logged += [record.context] * (len(steps) - len(logged))
                    entries.append(entry)
                    content.update(text.encode())
                if "id" in entry.found:
                    seen.add(text)
            except ValueError as error:
                refuse(record, str(error))
        if all(logged) and all(step.get("time") is None for _, step in steps):
            for (_, step), time in zip(steps, logged, strict=True):
                step["time"] = int(time)
        trace, run_id = Trace(), records[0].trace_id
        spans = [read_step(step, trace) for step in join_calls_and_results(steps)]
        state = None
        for span in (span for span in spans if span.kind == "state"):
            span.input, state = state if span.input is None else span.input, span.output
        draft = draft_of(run_id or content.hexdigest(8), spans, trace)
        draft.name = draft.name if run_id else None
        draft.input = next((payload(e.run_input) for e in entries if e.run_input is not None), None)
        acts = [span.kind for span in spans if span.kind not in ("other", "agent", "guardrail")]
        if "outcome" not in acts and acts[-1:] == ["state"]:
            draft.outcome = state
        return [draft]

    def _steps(self, entry: LogEntry) -> list[Step]:
        steps = entry.steps()
        for step in steps:
            for key in ("time", "end"):
                if step.get(key) is not None:
                    step[key] = read_time(step[key], self.mapping.time_format)
        entry.take("run_id")
        entry.take("session_id")
        if entry.kind and entry.event:
            entry.take("kind")
        rest = entry.rest()
        return [step | {"attributes": rest} for step in steps]


class JsonLog(_AppLog):
    name, description = "json-log", "JSON"

    def by_line(self, head: bytes) -> bool:
        return is_line_framed(head)

    def _first_records(self, head: bytes) -> Iterator[dict[str, Json] | None]:
        """One large or broken document is judged by as much of it as can be read."""
        is_empty = True
        for record in super()._first_records(head):
            is_empty = is_empty and record is None
            yield record
        yield from objects(samples(head)) if is_empty else ()

    def _why_no_records(self, head: bytes) -> str | None:
        if not _JSON_START.match(head):
            return None
        item = next(self._parse(head), None)
        if not isinstance(item, Reject):
            return "JSON with no record in it"
        line = head.count(b"\n", 0, item.offset) + 1
        return f"no record can be read; from line {line}: {item.reason}"

    def _parse(self, data: Buffer) -> Iterator[_Parsed | Reject]:
        return read_each(data, _parsed_object)


def _parsed_object(document: Document) -> _Parsed:
    if not isinstance(value := loads(document.data), dict):
        raise ValueError("a record must be a JSON object")
    return _Parsed(document.offset, value, document.data)


class KeyValueLog(_AppLog):
    name, description = "key-value", "key=value lines"

    def by_line(self, head: bytes) -> bool:
        return True

    def _parse(self, data: Buffer) -> Iterator[_Parsed | Reject]:
        for line in _LINE.finditer(data):
            try:
                text = utf8_text(line[0]).strip("\ufeff \t")
                if text[:1] == "\0":
                    raise ValueError(f"{len(text):,} NUL byte(s); what was written here is lost")
                pairs = {} if text.startswith(('{"', '[{"', '"')) else read_pairs(text)
                if pairs:
                    yield _Parsed(line.start(), pairs)
                elif text:
                    raise ValueError("no key=value pair")
            except ValueError as error:
                yield Reject(line.start(), len(line[0]), str(error))


class CsvLog(_AppLog):
    name, description = "csv-log", "a table"

    def _first_records(self, head: bytes) -> Iterator[dict[str, Json] | None]:
        return super()._first_records(head) if columns_in(head) else iter(())

    def _why_no_records(self, head: bytes) -> str | None:
        is_bare = columns_in(head) and next(rows(head), None) is None
        return "a table's header, with no rows" if is_bare else None

    def _parse(self, data: Buffer) -> Iterator[_Parsed | Reject]:
        for row in rows(data):
            if isinstance(row, Reject):
                yield row
            else:
                yield _Parsed(row.offset, {key: typed(cell) for key, cell in row.cells.items()})
