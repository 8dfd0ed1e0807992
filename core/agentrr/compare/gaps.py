"""What a comparison could not see."""

from collections.abc import Iterator, Sequence

import msgspec

from agentrr.compare.differences import BY_THE_MODEL, Difference
from agentrr.compare.unread import differences_beside_steps, unread_differences
from agentrr.diff import vocabulary
from agentrr.diff.fields import ONE_SIDED, Differ
from agentrr.diff.level import Level
from agentrr.model import Run, Span, gaps
from agentrr.model.paths import format_path

UNREAD_DIFFERS, NOT_COMPARED = "unread_differs", "not_compared"
OF_ALL_CONTENT = (Level.EXACT, Level.CONTENT)


class Gap(msgspec.Struct):
    code: str
    message: str
    runs: list[str]  # "a", "b" or both
    steps: list[str] = []


def has_content(run: Run) -> bool:
    texts = [run.outcome, *(span.output_digest for span in run.spans if span.kind == "outcome")]
    for step in run.steps:
        texts += [step.input, step.output, step.input_digest, step.output_digest]
        parts = (*(step.reply or ()), *(step.history.message.parts if step.history else ()))
        texts += [part.content for part in parts]
    # What another tool redacted, or no reader understood, is compared as far as it can be.
    is_hidden = gaps.MARKERS in run.attributes or bool(run.unread)
    return is_hidden or any(text not in (None, gaps.REDACTION_MARK) for text in texts)


def find_gaps(a: Run, b: Run, differ: Differ, origins: Sequence[Difference]) -> list[Gap]:
    found: dict[str, Gap] = {}

    def note(code: str, message: str, runs: str, steps: Sequence[str | None]) -> None:
        gap = found.setdefault(code, Gap(code, message, []))
        gap.runs = sorted({*gap.runs, *runs})
        gap.steps += filter(None, steps)

    for name, run in (("a", a), ("b", b)):
        for code in run.gaps:
            steps = [step.step for step in run.steps if code in step.gaps]
            note(code, gaps.describe(code, a.unread | b.unread), name, steps)
        if derived := [step.step for step in run.steps if step.derived]:
            message = "tool calls have no spans, so their timing, order and status are unknown"
            note("no_tool_spans", message, name, derived)
        if hashed := [step.step for step in run.steps if _is_hash_only(step)]:
            note("hashes_only", "only hashes were recorded, not content", name, hashed)
    fields = [format_path(place.keys) for place, code in differ.unknown if code == ONE_SIDED]
    for place, code in differ.unknown:
        message = gaps.describe(code)
        if code == ONE_SIDED and code not in found:
            message = f"recorded in one run only: {', '.join(dict.fromkeys(fields))}"
        note(code, message, "" if code in found else "ab", place.labels[-1:])
    sampled = [o for o in origins if o.cause in BY_THE_MODEL and o.pair]
    calls = [o.pair for o in sampled if o.pair and o.pair.step.kind == "llm"]
    lacking = (name for p in calls for name in _unrecorded(p.a or p.step, p.b or p.step))
    if names := list(dict.fromkeys(lacking)):
        message = f"neither trace has {', '.join(names)}; a change there would look like sampling"
        note("unrecorded_request_fields", message, "ab", [pair.step.step for pair in calls])
    for gap in found.values():
        gap.steps = list(dict.fromkeys(gap.steps))
    return list(found.values())


def unseen_differences(a: Run, b: Run, level: Level, are_steps_alike: bool) -> Iterator[Gap]:
    """Content that differs and that no step shows."""
    if fields := unread_differences(a, b):
        message = f"what was not read differs, in {gaps.list_fields(fields)}"
        yield Gap(UNREAD_DIFFERS, message, ["a", "b"])
        return
    counts = are_steps_alike and level in OF_ALL_CONTENT
    if counts and (fields := differences_beside_steps(a, b, level)):
        message = f"content outside the steps differs, in {gaps.list_fields(fields)}"
        yield Gap(NOT_COMPARED, message, ["a", "b"])


def _unrecorded(a: Span, b: Span) -> Iterator[str]:
    params = (a.params or {}) | (b.params or {})
    yield from (name for name in (*vocabulary.SAMPLING_PARAMS, "tool_choice") if name not in params)
    fields = {"history": "messages", "tools": "tools", "response_model": "the model version"}
    yield from (name for f, name in fields.items() if getattr(a, f) is getattr(b, f) is None)


def _is_hash_only(step: Span) -> bool:
    has_digest = step.input_digest is not None or step.output_digest is not None
    return has_digest and step.output is None and step.reply is None
