"""A step's values, each with where it came from, as `blame` says it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from textual.binding import BindingType

from agentrr.compare.provenance import Provenance, provenance
from agentrr.compare.provenance_passages import Mention, Passages, Role, full_path, leaves
from agentrr.errors import AgentrrError
from agentrr.model import Run, Span
from agentrr.text.jsontext import text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.provenance import print_provenance
from agentrr_cli.render.terminal import Styled, abridge, cells
from agentrr_cli.view.context import Place, label_of
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, fitted, line, printed
from agentrr_cli.view.split_screen import SplitScreen

_ROLES: tuple[Role, ...] = ("arguments", "reply", "result")
_TYPED = "typed"


class Value(NamedTuple):
    run: Run
    earlier: list[Run]  # the turns of its session before it
    path: str | None  # None for a value that the user typed
    text: str

    def follow(self) -> Provenance | str:
        """Where it came from, or why that cannot be said."""
        try:
            return provenance(self.run, self.path, None if self.path else self.text, self.earlier)
        except AgentrrError as error:
            return str(error)


def values_at(run: Run, earlier: list[Run], place: Place) -> list[Value]:
    """What a step wrote or returned, field by field."""
    of_step = Passages([run]).of_step
    if isinstance(place, Span):
        passages = [of_step[place, role] for role in _ROLES if (place, role) in of_step]
    else:
        passages = [of_step[run, place]]
    return [
        Value(run, earlier, full_path(passage.label, keys), text_of(leaf))
        for passage in passages
        for base, value in passage.values.items()
        for keys, leaf in leaves(value, base)
        if leaf is not None and text_of(leaf).strip()
    ]


class BlameScreen(SplitScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "enter", "go to the source", "enter"),
        key("slash", "prompt", "another value"),
        key("escape", "back", "back"),
    ]
    PROMPT = "Follow the value: "

    def __init__(
        self,
        run: Run,
        earlier: list[Run],
        place: Place,
        values: list[Value],
        go_to: Callable[[Mention], None],
    ) -> None:
        super().__init__()
        self._run, self._earlier, self._label = run, earlier, label_of(place)
        self._values, self._go_to = values, go_to
        self._found: dict[int, Provenance | str] = {}
        self._widest = max([len(_TYPED), *(cells(self._field_name(value)) for value in values)])

    def _field_name(self, value: Value) -> str:
        return (value.path or _TYPED).removeprefix(self._label).removeprefix(".") or self._label

    def on_mount(self) -> None:
        self.rows.reset(len(self._values))

    def heading(self, width: int) -> Iterator[Line]:
        title = f"Where the values of {abridge(self._label, 60)} came from"
        yield line(Styled(title, "bold"), f"  {abridge(self._run.title, 60)}")

    def draw_row(self, row: int, width: int) -> Line:
        value = self._values[row]
        name = fitted(
            line(Styled(self._field_name(value), "cyan")), min(self._widest + 1, width // 2)
        )
        return name + line(" ", abridge(" ".join(value.text[: 4 * width].split()), width))

    def page(self, row: int) -> Page:
        if not self._values:
            return lambda width: [line("No content was recorded here. / follows any other value.")]
        found = self._found.get(row)
        if found is None:
            self.in_background("Following it", self._values[row].follow, partial(self._keep, row))
            return lambda width: ()
        if isinstance(found, str):
            return lambda width: printed(width, terminal.wrap, Styled(found, "yellow"))
        return lambda width: printed(width, print_provenance, found, self._run)

    def _keep(self, row: int, found: Provenance | str) -> None:
        self._found[row] = found
        self.show_page()

    def submit(self, text: str) -> None:
        if text.strip():
            self._values.append(Value(self._run, self._earlier, None, text))
            self.rows.reset(len(self._values), len(self._values) - 1)

    def choose(self) -> None:
        if isinstance(found := self._found.get(self.rows.cursor), Provenance):
            self.app.pop_screen()
            self._go_to(found.likeliest.mention)
