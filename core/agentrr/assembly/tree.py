"""The span tree. A claimed parent is only a claim: it may be missing, or form a cycle."""

from collections.abc import Iterator, Sequence

from agentrr import gaps
from agentrr.model import Span


class Tree:
    def __init__(self, spans: Sequence[Span]) -> None:
        """Link spans that are in a fixed order, which decides where a cycle is opened."""
        self.parent: dict[Span, Span] = {}
        self.depth: dict[Span, int] = {}
        self.faults: list[tuple[Span, str]] = []
        self._spans = spans
        by_id: dict[str, Span] = {}
        for span in spans:
            if span.span_id is not None:
                first = by_id.setdefault(span.span_id, span)
                if first is not span:
                    self.faults += [(first, gaps.DUPLICATE_ID), (span, gaps.DUPLICATE_ID)]
        for span in spans:
            if span.parent_id in by_id:
                self.parent[span] = by_id[span.parent_id]
            elif span.parent_id is not None and not span.derived:
                self.faults.append((span, gaps.MISSING_PARENT))
        for span in spans:
            parent = self.parent.get(span)
            if parent in self.depth:
                self.depth[span] = self.depth[parent] + 1
            else:
                self._measure(span)
        self.downward = sorted(self.parent, key=self.depth.__getitem__)  # all that have a parent

    def _measure(self, span: Span) -> None:
        path: dict[Span, None] = {}
        above: Span | None = span
        while above is not None and above not in self.depth:
            if above in path:
                del self.parent[above]
                self.faults.append((above, gaps.PARENT_CYCLE))
                return self._measure(span)
            path[above] = None
            above = self.parent.get(above)
        depth = -1 if above is None else self.depth[above]
        for below in reversed(path):
            self.depth[below] = depth = depth + 1

    def nearest(self, wanted: set[Span]) -> dict[Span, Span]:
        """For each span, its closest ancestor among `wanted`, if it has one."""
        found: dict[Span, Span] = {}
        for span in self.downward if wanted else ():
            parent = self.parent[span]
            if parent in wanted:
                found[span] = parent
            elif parent in found:
                found[span] = found[parent]
        return found

    def walk(self) -> Iterator[Span]:
        """Depth first, each parent before its children."""
        children: dict[Span | None, list[Span]] = {}
        for span in self._spans:
            children.setdefault(self.parent.get(span), []).append(span)
        pending = children.get(None, [])[::-1]
        while pending:
            span = pending.pop()
            yield span
            pending += children.get(span, [])[::-1]
