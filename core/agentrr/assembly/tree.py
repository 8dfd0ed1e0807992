"""The span tree. A span's parent may be missing, and parents may form a cycle."""

from collections.abc import Iterator, Sequence

from agentrr.model import Span, gaps


class Tree:
    def __init__(self, spans: Sequence[Span]) -> None:
        """Link spans that are in a fixed order, which decides where a cycle is opened."""
        self.parent: dict[Span, Span] = {}
        self.depth: dict[Span, int] = {}
        self.broken_links: list[tuple[Span, str]] = []  # each span with its gap
        self._spans = spans
        parents, depths = self.parent, self.depth
        by_id = {span.span_id: span for span in reversed(spans) if span.span_id is not None}
        for span in spans if len(by_id) < len(spans) else ():
            if span.span_id is not None and (first := by_id[span.span_id]) is not span:
                self.broken_links += [(first, gaps.DUPLICATE_ID), (span, gaps.DUPLICATE_ID)]
        unmeasured = []
        for span in spans:
            if span.parent_id not in by_id:
                depths[span] = 0
                if span.parent_id is not None and not span.derived:
                    self.broken_links.append((span, gaps.MISSING_PARENT))
                continue
            parents[span] = parent = by_id[span.parent_id]
            if parent in depths:
                depths[span] = depths[parent] + 1
            else:
                unmeasured.append(span)
        for span in unmeasured:
            self._measure(span)
        # Each span that has a parent, with it. A parent is measured before its children.
        self.downward = [(span, parents[span]) for span in depths if span in parents]

    def _measure(self, span: Span) -> None:
        path: dict[Span, None] = {}
        above: Span | None = span
        while above is not None and above not in self.depth:
            if above in path:
                del self.parent[above]
                self.broken_links.append((above, gaps.PARENT_CYCLE))
                return self._measure(span)
            path[above] = None
            above = self.parent.get(above)
        depth = -1 if above is None else self.depth[above]
        for below in reversed(path):
            self.depth[below] = depth = depth + 1

    def nearest(self, wanted: set[Span]) -> dict[Span, Span]:
        """For each span, its closest ancestor among `wanted`, if it has one."""
        found: dict[Span, Span] = {}
        for span, parent in self.downward if wanted else ():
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
