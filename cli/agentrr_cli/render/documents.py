"""Runs and steps as `--json` gives them. Keys are only ever added."""

from agentrr.bundle.content import ContentHashes
from agentrr.model.run import Json, Part, Run, Span
from agentrr.text.jsontext import loads


def _part(part: Part) -> dict[str, Json]:
    names = ("type", "content", "id", "name", "error")
    return {name: getattr(part, name) for name in names}


def span_document(run: Run, span: Span, hashes: ContentHashes) -> dict[str, Json]:
    names = (
        *("step", "seq", "kind", "span_id", "parent_id", "agent", "derived", "start_ns", "end_ns"),
        *("model", "response_model", "fingerprint", "params", "finish_reason", "input_tokens"),
        *("output_tokens", "cached_tokens", "call_id", "input", "output", "error", "gaps"),
        "provenance",
    )
    return (
        {"name": span.title}
        | {name: getattr(span, name) for name in names}
        | {
            "reply": None if span.reply is None else [_part(part) for part in span.reply],
            "asked_by": None if span.caller is None else run.spans[span.caller].step,
            "seed": (span.params or {}).get("seed"),
            "hash": span.hash.hex() or None,
            "input_hash": hashes.input(span),
            "output_hash": hashes.output(span),
        }
    )


def step_document(run: Run, step: Span) -> dict[str, Json]:
    messages = step.history and [
        {"role": message.role, "parts": [_part(part) for part in message.parts]}
        for message in step.history.messages()
    ]
    return span_document(run, step, ContentHashes()) | {
        "run": run.run_id,
        "messages": messages,
        "tools": step.tools and loads(step.tools),
        "attributes": step.attributes,
    }


def run_document(run: Run) -> dict[str, Json]:
    names = (
        *("name", "trace_id", "session_id", "origin", "parent_run", "fork_point", "start_ns"),
        *("end_ns", "input", "outcome", "error", "attributes", "gaps"),
    )
    hashes = ContentHashes()
    spans = [span_document(run, span, hashes) for span in run.spans]
    return (
        {"id": run.run_id, "hash": run.hash.hex()}
        | {name: getattr(run, name) for name in names}
        | {"steps": [span for span in spans if span["step"]]}
        | {"spans": [span for span in spans if not span["derived"]]}
    )
