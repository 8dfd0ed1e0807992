"""Braintrust's spans: rows of logs and experiments, and what its SDKs send."""

from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.platforms import kind_named
from agentrr_formats.conventions.raw_span import Observed, RawSpan
from agentrr_formats.messages import pydantic_ai
from agentrr_formats.messages.bodies import is_response
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, objects, structure
from agentrr_formats.readers.platforms.row_versions import merged_rows, spans_of
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys, row_record

# A call's metadata has its request's fields among whatever else the program logged.
_REQUEST_FIELDS = (
    *("model", "tools", "tool_choice", "parallel_tool_calls", "response_format", "text", "n"),
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "logit_bias"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "previous_response_id"),
    *("frequency_penalty", "presence_penalty", "reasoning", "reasoning_effort", "thinking"),
    *("instructions", "system"),
)
_SESSIONS = ("session_id", "sessionId", "conversation_id", "thread_id")


class Braintrust(RowReader):
    name = family = "braintrust"
    row_name = "a Braintrust span"
    holders = ("events",)

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        own = ("spanattributes", "spanparents", "xactid", "logid", "experimentid", "ismerge")
        return {"rootspanid", "spanid"} <= names and not names.isdisjoint(own)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        fields = fold_keys(row)
        fields["updatedat"] = fields.get("xactid", "")  # a fetch may give several versions
        for key in ("metrics", "metadata", "spanattributes"):
            fields[key] = object_in(fields.get(key))
        yield row_record(fields, self.name, "Braintrust span", "rootspanid")

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        rows = merged_rows(records, self.name)
        scoring = _scoring([row for _, row in rows])
        spans = spans_of(rows, lambda row: _span(row, as_str(row.get("spanid")) in scoring), refuse)
        stated = [as_str(first(span.attributes, *_SESSIONS)) for span in spans]
        scores = {k: v for _, row in rows for k, v in object_in(row.get("scores")).items()}
        draft = draft_of(records[0].trace_id, spans)
        draft.session_id = next(filter(None, stated), draft.session_id)
        draft.attributes = {"scores": scores} if scores else {}
        return [draft]


def _parent(row: Row) -> str | None:
    parents = structure(row.get("spanparents"))
    return as_str(parents[0]) if isinstance(parents, list) and parents else None


def _scoring(rows: list[Row]) -> set[str | None]:
    """The ids of scorers' spans and of all below them. A judge's calls are not the agent's."""
    children: dict[str | None, list[Row]] = {}
    for row in rows:
        children.setdefault(_parent(row), []).append(row)
    found = [row for row in rows if _is_scorer(row["spanattributes"])]
    for row in found:
        found += children.pop(as_str(row.get("spanid")) or "", ())
    return {as_str(row.get("spanid")) for row in found}


def _is_scorer(facts: Row) -> bool:
    return facts.get("type") in ("score", "classifier", "facet") or facts.get("purpose") == "scorer"


def _span(row: Row, is_scoring: bool) -> RawSpan:
    metrics, metadata, facts = row["metrics"], row["metadata"], row["spanattributes"]
    observed = Observed(
        kind="other" if is_scoring else kind_named(facts.get("type")),
        input=row.get("input"),
        output=row.get("output"),
        cost=None if is_scoring else first(metrics, "total_cost", "cost", "estimated_cost"),
    )
    if observed.kind == "llm":
        _describe_call(observed, metadata, metrics)
        observed.model = row.get("model")
        metadata.pop("gen_ai.operation.name", None)  # one of the program's own would hide the call
    extras = {key: structure(row.get(key)) for key in ("tags", "expected")}
    return RawSpan(
        span_id=as_str(row.get("spanid")),
        parent_id=_parent(row),
        name=text_of(facts.get("name") or row.get("name", "")),
        start_ns=time_of(metrics.get("start") or row.get("created")),
        end_ns=time_of(metrics.get("end")),
        failed=bool(row.get("error")),
        status_message=as_str(row.get("error")),
        attributes=metadata | {key: value for key, value in extras.items() if value},
        observed=observed,
    )


def _describe_call(observed: Observed, metadata: Row, metrics: Row) -> None:
    request = {
        key: holder.pop(key)
        for holder in (member(metadata, "params"), member(metadata, "invocation_params"), metadata)
        for key in _REQUEST_FIELDS
        if key in holder
    }
    asked, answer = parsed(observed.input), parsed(observed.output)
    if isinstance(asked, list) or (isinstance(asked, str) and asked[:1] not in "[{"):
        observed.input = request | {"messages": _system_first(asked, metadata.get("provider"))}
    observed.params = request
    observed.output = _response(answer) or observed.output
    observed.provider = metadata.get("provider")
    observed.usage = {
        "input": metrics.get("prompt_tokens"),
        "output": metrics.get("completion_tokens"),
        "cached_tokens": metrics.get("prompt_cached_tokens"),
    }


def _response(answer: Json) -> Row | None:
    """A response's body, where a wrapper logged a part of one, or a framework's result round it."""
    if any("message" in choice and "role" not in choice for choice in objects(answer)):
        return {"choices": answer}
    if pydantic_ai.is_message(inner := member(answer, "response")):
        return inner | {"kind": "response"}
    if not isinstance(answer, dict) or len(steps := objects(answer.get("steps"))) > 1:
        return None
    result = (steps[0] if steps else {}) | answer  # the Vercel AI SDK's
    if "finishReason" not in result or is_response(answer):
        return None
    listed = objects(result.get("responseMessages") or member(result, "response").get("messages"))
    thought = [{"type": "reasoning", "text": text} for text in [result.get("reasoning")] if text]
    loose = [*thought, *filter(None, [result.get("text")]), *objects(result.get("toolCalls"))]
    content = (listed[0].get("content") if listed else result.get("content")) or loose
    message = {"role": "assistant", "content": content}
    facts = {"finishReason": result["finishReason"], "usage": result.get("usage")}
    return facts | {"message": message} if content else None


def _system_first(messages: Json, provider: Json) -> Json:
    """The wrapper for Anthropic appends the system prompt to the messages."""
    is_appended = provider == "anthropic" and isinstance(messages, list) and objects(messages[-1:])
    if is_appended and messages[-1].get("role") == "system":
        return [messages[-1], *messages[:-1]]
    return messages
