"""The tree of tool paths, for a terminal."""

import re

from agentrr.analysis.drift.summary import Drift
from agentrr.analysis.drift.tree import PathNode
from agentrr_cli.render import terminal
from agentrr_cli.render.figures import decisions_text
from agentrr_cli.render.terminal import Piece, Styled, plural

_MOST_STEPS = 8


def steps_text(node: PathNode, is_root: bool) -> str:
    steps = node.steps
    if len(steps) > _MOST_STEPS:
        steps = [*steps[:4], f"({len(steps) - 6:,} more)", *steps[-2:]]
    text = " → ".join(terminal.abridge(step, 100) for step in steps)
    if not text:
        return "(start)" if is_root else "(end)"
    return f"{text} → …" if node.other_branches and not node.children else text


def node_facts(node: PathNode, found: Drift) -> list[str]:
    facts = []
    if found.comparison:
        facts.append(f"{node.candidate_runs:,} candidate")
    if node.passed is not None:
        facts.append(f"{node.passed:,} passed")
    elif found.decision_fields:
        facts.append(decisions_text(node.decisions, node.runs, 2))
    return facts


def print_node(node: PathNode, found: Drift, stem: str = "", below: str = "") -> None:
    size = len(f"{found.runs:,}")
    facts = "; ".join(node_facts(node, found))
    pieces: list[Piece] = [steps_text(node, not stem)]
    if facts:
        pieces.append(Styled(f"  [{facts}]", "dim"))
    if node.split_tasks:
        pieces.append(Styled(f"  runs of {plural(node.split_tasks, 'task')} part here", "yellow"))
    guide = " " * (size + 4) + below + ("│  " if node.children else "   ")
    _print_branch(f"  {node.runs:{size},}  {stem}", guide, pieces)
    has_rest = bool(node.children and node.other_branches)
    if len(below) > terminal.width() // 2:
        below = "…" + below[4:]
    for child in node.children:
        is_last = child is node.children[-1] and not has_rest
        marks = ("└─ ", "   ") if is_last else ("├─ ", "│  ")
        print_node(child, found, below + marks[0], below + marks[1])
    if has_rest:
        rest = plural(node.other_branches, "other branch", "other branches")
        terminal.say(f"  {node.other_runs:{size},}  {below}└─ ", Styled(rest, "dim"))


def _print_branch(lead: str, guide: str, pieces: list[Piece]) -> None:
    """Wrapped by hand, so that the tree's lines go on down the left."""
    line: list[Piece] = [lead]
    used = terminal.cells(lead)
    for piece in pieces:
        text, style = Styled(piece, "plain") if isinstance(piece, str) else piece
        room = terminal.width() - terminal.cells(guide)
        fits = terminal.cells(text.strip()) <= room
        for word in [text] if fits else re.findall(r" *[^ ]+", text):
            if used + terminal.cells(word) > terminal.width() and len(line) > 1:
                terminal.say(*line)
                line, used, word = [guide], terminal.cells(guide), word.lstrip()
            word = terminal.abridge(word, terminal.width() - used)
            line.append(Styled(word, style))
            used += terminal.cells(word)
    terminal.say(*line)
