"""The tool paths that runs took, as a tree that forks where they part."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import msgspec

from agentrr.analysis.drift.agreement import DecisionCount, outcomes
from agentrr.analysis.drift.trials import ToolPath, TrialCount

_MOST_OUTCOMES = 5


class Node(msgspec.Struct):
    steps: list[str]  # what all its runs did next; empty for those that ended at the fork
    runs: int
    decisions: list[DecisionCount]  # the most common
    passed: int | None
    candidate_runs: int
    split_tasks: int = 0  # tasks whose own runs part after these steps
    children: "list[Node]" = []
    other_runs: int = 0  # runs on branches that are not among the children
    other_branches: int = 0


_Branch = dict[ToolPath, list[TrialCount]]


def path_tree(cells: Sequence[TrialCount], size: int) -> Node | None:
    """About `size` branches. Forks within a task come first, and then the busiest."""
    paths: _Branch = defaultdict(list)
    for cell in cells:
        if cell.path is not None:
            paths[cell.path].append(cell)
    if not paths:
        return None
    forks: list[tuple[int, int, int, Node, list[_Branch], int]] = []
    order = count()

    def grow(branch: _Branch, start: int) -> Node:
        first, last = min(branch), max(branch)
        end = start
        while end < len(first) and first[end] == last[end]:
            end += 1
        node = _node(first[start:end], branch)
        if len(branch) > 1:
            ways = _ways(branch, end)
            node.split_tasks = _split_tasks(ways)
            node.other_runs, node.other_branches = node.runs, len(ways)
            heapq.heappush(forks, (-node.split_tasks, -node.runs, next(order), node, ways, end))
        return node

    root, room, widest = grow(paths, 0), size, max(size // 3, 2)
    while forks and room > 1:
        *_, node, ways, depth = heapq.heappop(forks)
        # One branch takes no more room than the line that would stand for it.
        shown = ways if len(ways) <= min(widest, room) + 1 else ways[: min(widest, room)]
        node.children = [grow(way, depth) for way in shown]
        node.other_runs -= sum(child.runs for child in node.children)
        node.other_branches -= len(shown)
        room -= len(shown)
    return root


def _ways(branch: _Branch, depth: int) -> list[_Branch]:
    """The paths by their next stage, busiest first."""
    ways: dict[ToolPath, _Branch] = defaultdict(dict)
    for path, cells in sorted(branch.items()):
        ways[path[depth : depth + 1]][path] = cells
    return sorted(ways.values(), key=lambda way: -sum(cell.runs for cell in _cells(way)))


def _cells(branch: _Branch) -> list[TrialCount]:
    return [cell for cells in branch.values() for cell in cells]


def _split_tasks(ways: list[_Branch]) -> int:
    seen: set[int | None] = set()
    split: set[int | None] = set()
    for way in ways:
        tasks = {cell.task for cell in _cells(way)}
        split |= tasks & seen
        seen |= tasks
    return len(split - {None})


def _node(steps: ToolPath, branch: _Branch) -> Node:
    cells = _cells(branch)
    judged = any(cell.passed is not None for cell in cells)
    return Node(
        steps=list(steps),
        runs=sum(cell.runs for cell in cells),
        decisions=outcomes(cells)[:_MOST_OUTCOMES],
        passed=sum(cell.runs for cell in cells if cell.passed) if judged else None,
        candidate_runs=sum(cell.runs for cell in cells if cell.candidate),
    )
