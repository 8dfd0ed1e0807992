"""Runs and steps as `--json` gives them. Keys are only ever added."""

from collections.abc import Iterable

from agentrr.bundle.content import ContentHashes
from agentrr.model import Json, Part, Run, Span
from agentrr.text.jsontext import loads


def _fields(source: object, *names: str) -> dict[str, Json]:
    return {name: getattr(source, name) for name in names}


def _parts(parts: Iterable[Part]) -> list[Json]:
    return [_fields(part, "type", "content", "id", "name", "error") for part in parts]


def span_document(run: Run, span: Span, hashes: ContentHashes) -> dict[str, Json]:
    return {
        "name": span.title,
        **_fields(span, "step", "seq", "kind", "span_id", "parent_id", "agent", "derived"),
        **_fields(span, "start_ns", "end_ns", "model", "response_model", "fingerprint", "params"),
        **_fields(span, "finish_reason", "input_tokens", "output_tokens", "cached_tokens"),
        **_fields(span, "call_id", "input", "output", "error", "gaps", "provenance"),
        "reply": None if span.reply is None else _parts(span.reply),
        "asked_by": None if span.caller is None else run.spans[span.caller].step,
        "seed": (span.params or {}).get("seed"),
        "hash": span.hash.hex() or None,
        "input_hash": hashes.input(span),
        "output_hash": hashes.output(span),
    }


def step_document(run: Run, step: Span) -> dict[str, Json]:
    messages = step.history and [
        {"role": message.role, "parts": _parts(message.parts)}
        for message in step.history.messages()
    ]
    return span_document(run, step, ContentHashes()) | {
        "run": run.run_id,
        "messages": messages,
        "tools": step.tools and loads(step.tools),
        "attributes": step.attributes,
    }


def run_document(run: Run) -> dict[str, Json]:
    hashes = ContentHashes()
    spans = [span_document(run, span, hashes) for span in run.spans]
    return {
        "id": run.run_id,
        "hash": run.hash.hex(),
        **_fields(run, "name", "trace_id", "session_id", "origin", "parent_run", "fork_point"),
        **_fields(run, "start_ns", "end_ns", "input", "outcome", "error", "attributes", "gaps"),
        "steps": [span for span in spans if span["step"]],
        "spans": [span for span in spans if not span["derived"]],
    }
