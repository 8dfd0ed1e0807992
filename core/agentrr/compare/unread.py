"""Whether two runs differ in content that no step shows, and so no comparison of steps sees."""

from collections import defaultdict
from collections.abc import Iterator

from agentrr.diff.level import Level
from agentrr.diff.requests import same_recorder
from agentrr.ingest.unread.account import field_name
from agentrr.ingest.unread.content import content_in
from agentrr.ingest.unread.shown import UNANSWERED_MESSAGE, shown_by, texts_of
from agentrr.model import History, Run


def unread_differences(a: Run, b: Run) -> list[str]:
    """The fields that ingest left unread in both runs, and whose content is not the same."""
    return [name for name, digest in a.unread.items() if b.unread.get(name, digest) != digest]


def differences_beside_steps(a: Run, b: Run, level: Level) -> list[str]:
    """The attributes and the spans round the steps whose content is not the same.

    These mostly repeat the steps, with a framework's own ids, so a difference is only a gap.
    """
    if (a.hash and a.hash == b.hash) or not same_recorder(a.spans[0], b.spans[0]):
        return []
    first, second = _beside_steps(a, level), _beside_steps(b, level)
    return [name for name in first if second.get(name, first[name]) != first[name]]


def _beside_steps(run: Run, level: Level) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    shown = shown_by([run])
    for name, text in _content(run, level):
        found[name] += [text] if level is Level.EXACT or not shown.holds(text) else []
    return {name: sorted(texts) for name, texts in found.items()}


def _content(run: Run, level: Level) -> Iterator[tuple[str, str]]:
    seen: set[History] = set()
    for name, whole in (("the run's input", run.input), ("the run's outcome", run.outcome)):
        yield from [(name, whole)] if whole else ()
    for span in run.spans:
        for path, text in content_in({"attributes": span.attributes, "events": span.events}):
            yield field_name(path), text
        if span.step is None:
            name = f"the span {span.name}"
            for text in filter(None, texts_of(span, seen)):
                if level is Level.EXACT or span.name == UNANSWERED_MESSAGE:
                    yield name, text
                else:
                    yield from ((name, each) for _, each in content_in({"input": text}))
