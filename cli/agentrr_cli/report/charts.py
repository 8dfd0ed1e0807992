"""Charts as inline SVG. Each mark has a title, and the page gives the same figures in words."""

from collections.abc import Sequence
from typing import NamedTuple

from agentrr.analysis.drift.tree import PathNode
from agentrr.analysis.triage.groups import TimeSlot
from agentrr_cli.render.figures import moment, percent
from agentrr_cli.render.path_tree import steps_text
from agentrr_cli.render.terminal import abridge, plural
from agentrr_cli.report.html_page import Html, tag

_WIDTH, _ROW = 960, 24
_LABELS, _FIGURES = 540, 130
_CHARACTER = 7.2  # a generous width for one, at the charts' font size


class Bar(NamedTuple):
    label: str
    share: float
    figure: str
    interval: tuple[float, float] | None = None


def _svg(title: str, height: float, marks: Sequence[Html]) -> Html:
    style = "display:block;width:100%;margin:.5rem 0;font-size:13px;fill:var(--ink)"
    box = f"0 0 {_WIDTH} {height:g}"
    return tag("svg", tag("title", title), *marks, viewBox=box, role="img", style=style)


def _box(x: float, y: float, width: float, height: float, colour: str, title: str) -> Html:
    sizes = {"x": x, "y": y, "width": width, "height": height}
    place = {name: f"{size:.1f}" for name, size in sizes.items()}
    return tag("rect", tag("title", title), style=f"fill:var(--{colour})", **place)


def _label(x: float, y: float, text: str, room: float, anchor: str = "start") -> Html:
    shown = abridge(text, int(room / _CHARACTER))
    return tag("text", shown, x=f"{x:.1f}", y=f"{y:.1f}", style=f"text-anchor:{anchor}")


def bar_chart(title: str, bars: Sequence[Bar], colour: str, top: float = 1) -> Html:
    """`top` is the share that fills the width."""
    room = _WIDTH - _LABELS - _FIGURES
    marks = []
    for row, bar in enumerate(bars):
        y, tooltip = row * _ROW, f"{bar.label}: {bar.figure}"
        width = max(room * bar.share / top, 1) if bar.share else 0
        marks += [
            _label(0, y + 16, bar.label, _LABELS),
            _box(_LABELS, y + 4, room, 16, "wash", tooltip),
            _box(_LABELS, y + 4, width, 16, colour, tooltip),
            _label(_WIDTH, y + 16, bar.figure, _FIGURES, "end"),
        ]
        if bar.interval:
            low, high = (room * end / top for end in bar.interval)
            marks.append(_box(_LABELS + low, y + 10.5, max(high - low, 1), 3, "ink", tooltip))
    return _svg(title, len(bars) * _ROW, marks)


def time_chart(slots: Sequence[TimeSlot]) -> Html:
    """A column for each time slot: its runs, with those that failed at the foot."""
    head, height, step = 22, 130, _WIDTH / len(slots)
    most = max(slot.runs for slot in slots)
    legend = f"Runs by start, at most {most:,} a column; red shows a failure"
    marks = [_label(0, 14, legend, _WIDTH)]
    for at, slot in enumerate(slots):
        tooltip = f"{moment(slot.start_ns)}: {slot.failed:,} of {plural(slot.runs, 'run')}"
        for count, colour in ((slot.runs, "line"), (slot.failed, "red")):
            if count:
                size = max(height * count / most, 1)
                marks.append(_box(at * step, head + height - size, step - 2, size, colour, tooltip))
    foot = head + height + 16
    marks.append(_label(0, foot, moment(slots[0].start_ns), _WIDTH / 2))
    marks.append(_label(_WIDTH, foot, f"{moment(slots[-1].end_ns)} UTC", _WIDTH / 2, "end"))
    return _svg("Runs and failures over time", foot + 6, marks)


def tree_chart(root: PathNode) -> Html:
    """Top to bottom. A branch is as wide as its share of the runs."""
    marks, deepest = [], 0
    pending = [(root, 0.0, 0)]
    for node, x, depth in pending:
        width, y = _WIDTH * node.runs / root.runs, depth * (_ROW + 4)
        steps = steps_text(node, node is root)
        tooltip = f"{steps}: {plural(node.runs, 'run')} ({percent(node.runs / root.runs)})"
        fill, line = ("warm", "amber") if node.split_tasks else ("wash", "bar")
        marks.append(_box(x, y, max(width - 2, 1), _ROW, fill, tooltip))
        marks.append(_box(x, y + _ROW - 2, max(width - 2, 1), 2, line, tooltip))
        if width > 6 * _CHARACTER:
            marks.append(_label(x + 4, y + 16, steps, width - 8))
        deepest = max(deepest, depth)
        for child in node.children:
            pending.append((child, x, depth + 1))
            x += _WIDTH * child.runs / root.runs
    return _svg("The tool paths, by their share of the runs", (deepest + 1) * (_ROW + 4), marks)
