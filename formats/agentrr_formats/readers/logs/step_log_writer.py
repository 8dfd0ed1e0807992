"""Write runs as a step log, which reads back as the same steps. docs/step-log.md describes it."""

from collections.abc import Iterable, Iterator

from agentrr.model import Json, Part, Run, Span
from agentrr.model.times import format_time
from agentrr.text.jsontext import dumps, is_json, loads, payload
from agentrr_formats.parsing.json_values import json_or_text
from agentrr_formats.readers.logs.step_log import ORIGIN, PROVENANCE

_AS_THEY_ARE = (
    *("agent", "call_id", "model", "response_model", "provider", "fingerprint", "region"),
    *("response_id", "finish_reason", "params", "error"),
)
_NULL = object()  # a recorded JSON null, which is not the same as nothing recorded


def step_log(runs: Iterable[Run]) -> Iterator[str]:
    """The lines, without their ends."""
    taken: set[str] = set()
    for run in runs:
        # Two runs may both have been `r1`, and in one file they would be read as one.
        run_id = f"{run.trace_id}-{run.run_id}" if run.trace_id in taken else run.trace_id
        taken.add(run_id)
        head = {"run_id": run_id, "session_id": run.session_id}
        origin = {} if run.origin == "exported" else {ORIGIN: run.origin}
        lines = [_line(span) for span in run.spans]
        last = run.spans[-1]
        if run.outcome is not None and (last.kind, last.output) != ("outcome", run.outcome):
            end = {"time": _time(run.end_ns), "output": _value(run.outcome), "attributes": {}}
            lines.append({"kind": "outcome", **end})
        lines[-1]["attributes"] = run.attributes | origin | lines[-1]["attributes"]
        for line in lines:
            yield dumps(_present(head | line))


def _line(span: Span) -> dict[str, Json]:
    line: dict[str, Json] = {
        "kind": span.kind,
        "name": span.title,
        "id": span.span_id,
        "parent": span.parent_id,
        "time": _time(span.start_ns),
        "end": _time(span.end_ns),
        **{name: getattr(span, name) for name in _AS_THEY_ARE},
        "input": _value(span.input),
        "output": _value(span.output),
        "input_hash": span.input_digest,
        "output_hash": span.output_digest,
    }
    if span.kind == "llm":
        messages = span.history.messages() if span.history else None
        line["input"] = messages and [_message(m.role, m.parts) for m in messages]
        line["output"] = None if span.reply is None else _message("assistant", span.reply)
        line["tools"] = span.tools and loads(span.tools)
        line["logprobs"] = span.logprobs and list(map(_token, loads(span.logprobs)))
        usage = {n: getattr(span, n) for n in ("input_tokens", "output_tokens", "cached_tokens")}
        line["usage"] = _present(usage) or None
    notes = {"agentrr.gaps": span.gaps or None, PROVENANCE: span.provenance}
    return line | {"attributes": span.attributes | _present(notes)}


def _present(fields: dict[str, Json]) -> dict[str, Json]:
    return {
        key: None if value is _NULL else value
        for key, value in fields.items()
        if value is not None and (key, value) != ("attributes", {})
    }


def _time(nanoseconds: int | None) -> str | None:
    return None if nanoseconds is None else format_time(nanoseconds)


def _value(text: str | None) -> Json:
    """As JSON where that reads back as the very same text, and otherwise as a string."""
    if text is None:
        return None
    value = json_or_text(text)
    is_scalar = not isinstance(value, dict | list | str)
    return _NULL if value is None else value if is_scalar or payload(value) == text else text


def _message(role: str, parts: Iterable[Part]) -> dict[str, Json]:
    return {"role": role, "parts": list(map(_part, parts))}


def _part(part: Part) -> Json:
    if part.type == "other" and part.content and is_json(part.content):
        return loads(part.content)
    if part.type == "missing":
        return _present({"type": "text", "remains": part.content})
    key = {"tool_call": "arguments", "tool_result": "result"}.get(part.type, "content")
    fields = {"type": part.type, "id": part.id, "name": part.name, key: part.content}
    return _present(fields | {"signature": part.signature, "is_error": part.error or None})


def _token(token: dict[str, Json]) -> dict[str, Json]:
    top = [{"token": text, "logprob": value} for text, value in token.get("top", {}).items()]
    return {"token": token.get("token"), "logprob": token.get("logprob"), "top_logprobs": top}
