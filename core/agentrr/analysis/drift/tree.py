"""The tool paths that runs took, as a tree that forks where they part."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import msgspec

from agentrr.analysis.drift.agreement import DecisionCount, decision_counts
from agentrr.analysis.drift.buckets import RunBucket, ToolPath, total_runs

_MOST_DECISIONS = 5


class PathNode(msgspec.Struct):
    steps: list[str]  # what all its runs did next; empty for those that ended at the fork
    runs: int
    decisions: list[DecisionCount]  # the most common
    passed: int | None
    candidate_runs: int
    split_tasks: int = 0  # tasks whose own runs part after these steps
    children: "list[PathNode]" = []
    other_runs: int = 0  # runs on branches that are not among the children
    other_branches: int = 0


_Branch = dict[ToolPath, list[RunBucket]]


def path_tree(buckets: Sequence[RunBucket], size: int) -> PathNode | None:
    """About `size` branches. Forks within a task come first, and then the busiest."""
    paths: _Branch = defaultdict(list)
    for bucket in buckets:
        if bucket.path is not None:
            paths[bucket.path].append(bucket)
    if not paths:
        return None
    forks: list[tuple[int, int, int, PathNode, list[_Branch], int]] = []
    order = count()

    def grow(branch: _Branch, start: int) -> PathNode:
        first, last = min(branch), max(branch)
        end = start
        while end < len(first) and first[end] == last[end]:
            end += 1
        node = _node(first[start:end], branch)
        if len(branch) > 1:
            branches = _sub_branches(branch, end)
            node.split_tasks = _split_tasks(branches)
            node.other_runs, node.other_branches = node.runs, len(branches)
            heapq.heappush(forks, (-node.split_tasks, -node.runs, next(order), node, branches, end))
        return node

    root, room, widest = grow(paths, 0), size, max(size // 3, 2)
    while forks and room > 1:
        *_, node, branches, depth = heapq.heappop(forks)
        # One branch takes no more room than the line that would stand for it.
        most = min(widest, room)
        shown = branches if len(branches) <= most + 1 else branches[:most]
        node.children = [grow(child, depth) for child in shown]
        node.other_runs -= sum(child.runs for child in node.children)
        node.other_branches -= len(shown)
        room -= len(shown)
    return root


def _sub_branches(branch: _Branch, depth: int) -> list[_Branch]:
    """The paths by their next batch of calls, busiest first."""
    branches: dict[ToolPath, _Branch] = defaultdict(dict)
    for path, buckets in sorted(branch.items()):
        branches[path[depth : depth + 1]][path] = buckets
    return sorted(branches.values(), key=lambda child: -total_runs(_buckets(child)))


def _buckets(branch: _Branch) -> list[RunBucket]:
    return [bucket for buckets in branch.values() for bucket in buckets]


def _split_tasks(branches: list[_Branch]) -> int:
    seen: set[int | None] = set()
    split: set[int | None] = set()
    for child in branches:
        tasks = {bucket.task for bucket in _buckets(child)}
        split |= tasks & seen
        seen |= tasks
    return len(split - {None})


def _node(steps: ToolPath, branch: _Branch) -> PathNode:
    buckets = _buckets(branch)
    has_result = any(bucket.passed is not None for bucket in buckets)
    return PathNode(
        steps=list(steps),
        runs=total_runs(buckets),
        decisions=decision_counts(buckets)[:_MOST_DECISIONS],
        passed=total_runs(b for b in buckets if b.passed) if has_result else None,
        candidate_runs=total_runs(b for b in buckets if b.candidate),
    )
