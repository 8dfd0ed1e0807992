"""A step as a row of the tree."""

from agentrr.decision.failures import failed
from agentrr.decision.writes import ToolEffects
from agentrr.model import Run
from agentrr_cli.render.terminal import Styled
from agentrr_cli.view.context import Place
from agentrr_cli.view.lines import Line, line


def place_line(run: Run, place: Place, effects: ToolEffects, width: int) -> Line:
    if isinstance(place, str):
        return line(Styled(place, "bold"))
    mark = "  failed" if failed(place) else "  write" if effects.is_write(place) else ""
    return line(Styled(place.label, "bold"), Styled(mark, "red"))
