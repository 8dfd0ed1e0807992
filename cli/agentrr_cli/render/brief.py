"""`show --json --brief`: documents whose size has a bound, for a reader with little room."""

from collections.abc import Sequence

from agentrr.model import Json, Run, Span
from agentrr.text.escapes import with_characters
from agentrr_cli.render.documents import step_document
from agentrr_cli.render.step import tool_names
from agentrr_cli.render.story import Entry, Repeat
from agentrr_cli.render.summary import said, summary_of

ROWS, MESSAGES = 40, 6
_SUMMARY_TEXT, _STEP_TEXT = 240, 2000  # characters
_MOST_ITEMS, _DEEPEST = 40, 6
_MOST_HEARD = 3


def story_document(
    run: Run, entries: Sequence[Entry], rows: Sequence[Entry | Repeat], next_step: str | None
) -> Json:
    failures = [entry.span.label for entry in entries if entry.failed]
    writes = [entry.span.label for entry in entries if entry.wrote]
    about = {
        "id": run.run_id,
        **{key: getattr(run, key) for key in ("name", "session_id", "origin", "start_ns")},
        **{key: getattr(run, key) for key in ("input", "outcome", "error", "gaps")},
        "counts": {"steps": len(run.steps), "failed": len(failures), "writes": len(writes)},
        "failed": failures[:_MOST_ITEMS],
        "writes": writes[:_MOST_ITEMS],
    }
    story = [_cut(_row(row), _SUMMARY_TEXT) for row in rows]
    return _cut(about, _STEP_TEXT) | {"story": story, "next": next_step}


def _row(row: Entry | Repeat) -> dict[str, Json]:
    if isinstance(row, Repeat):
        return {"repeats": row.length, "times": row.times, "until": row.entries[-1].span.label}
    span, heard = row.span, row.heard[-_MOST_HEARD:]
    fields = {
        "agent": span.agent,
        "depth": row.depth,
        "heard": [{"role": message.role, "text": said(message.parts)} for message in heard],
        **summary_of(span)._asdict(),
        "write": row.is_write,
        "gaps": span.gaps,
        "provenance": span.provenance,
    }
    return {"step" if span.step else "span": span.label} | {k: v for k, v in fields.items() if v}


def brief_step_document(run: Run, step: Span, limit: int) -> Json:
    document = step_document(run, step)
    messages = document.pop("messages") or []
    del document["attributes"]
    document["tools"] = step.tools and tool_names(step)
    kept = [_cut(message, _STEP_TEXT) for message in messages[-limit:]]
    left_out = len(messages) - len(kept)
    return _cut(document, _STEP_TEXT) | {"messages": kept or None, "messages_left_out": left_out}


def _cut(value: Json, limit: int, depth: int = 0) -> Json:
    """Whatever is cut ends by saying so."""
    if isinstance(value, str):
        return with_characters(value[:limit]) + ("…[cut]" if len(value) > limit else "")
    if not isinstance(value, dict | list | tuple):
        return value
    if depth == _DEEPEST:
        return "…[cut]"
    if isinstance(value, dict):
        fields = list(value.items())
        kept = {key[:limit]: _cut(item, limit, depth + 1) for key, item in fields[:_MOST_ITEMS]}
        return kept | ({"…": "…[cut]"} if fields[_MOST_ITEMS:] else {})
    items = [_cut(item, limit, depth + 1) for item in value[:_MOST_ITEMS]]
    return items + (["…[cut]"] if value[_MOST_ITEMS:] else [])
