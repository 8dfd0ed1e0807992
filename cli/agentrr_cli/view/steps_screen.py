"""What one run and two runs have in common: search, jumps to failures and writes, and blame."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from agentrr.decision.writes import ToolEffects
from agentrr.model import Span
from agentrr.query.matches import Match, matches_in
from agentrr.query.pattern import Pattern
from agentrr_cli.render.story import Entry
from agentrr_cli.render.story_text import totals
from agentrr_cli.render.terminal import Piece, Styled, abridge
from agentrr_cli.view.context import Context, Place, label_of
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Page, line
from agentrr_cli.view.source import OpenRun
from agentrr_cli.view.split_screen import SplitScreen

if TYPE_CHECKING:
    from agentrr.compare.provenance_passages import Mention


class StepsScreen(SplitScreen):
    """`stops` lists in order what the cursor can rest on: each run's place there, if it has one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "prompt", "search"),
        key("n", "match(1)"),
        key("N", "match(-1)"),
        key("f", "failure(1)", "failure"),
        key("F", "failure(-1)"),
        key("w", "write(1)", "write"),
        key("W", "write(-1)"),
        key("b", "blame(-1)", "blame"),
        key("r", "raw"),
    ]
    PROMPT = "Search: "

    def __init__(
        self,
        runs: Sequence[OpenRun],
        effects: ToolEffects,
        stories: Sequence[Sequence[Entry]],
        stops: list[tuple[Place | None, ...]],
    ) -> None:
        super().__init__()
        self.runs, self.effects, self.stops = runs, effects, stops
        self.entry_of = {entry.span: entry for story in stories for entry in story}
        self._totals = [list(totals(o.run, s, effects)) for o, s in zip(runs, stories, strict=True)]
        self.is_raw = False
        self._matches: dict[int, Match] = {}

    @property
    def stop(self) -> int:
        return self.rows.cursor

    def go_to(self, stop: int) -> None:
        self.rows.move_to(stop)

    def is_step(self, stop: int) -> bool:
        """False for a heading or a message, whose place is that of the step after it."""
        return True

    @cached_property
    def stop_of(self) -> dict[tuple[int, str], int]:
        """By the run's number and a label. A step's own stop is the last that has its place."""
        return {
            (side, label_of(place)): stop
            for stop, places in enumerate(self.stops)
            for side, place in enumerate(places)
            if isinstance(place, str) or (place is not None and place.step)
        }

    def page_title(self, row: int) -> str:
        places = (place for place in self.stops[self.stop] if place is not None)
        return " / ".join(dict.fromkeys(map(label_of, places)))

    def context(self, side: int, place: Place | None) -> Page:
        if place is None:
            return lambda width: [line(Styled("This run has no such step.", "dim"))]
        context = partial(Context, self.runs[side].run, raw=self.is_raw)
        if isinstance(place, Span):
            return lambda width: context(width).of_step(place)
        return lambda width: context(width).of_end(place, self._totals[side])

    def jump(
        self,
        direction: int,
        noun: str,
        found: Sequence[int],
        about: Callable[[int], Sequence[Piece]] = lambda stop: (),
        start: int | None = None,
    ) -> None:
        """To the next of the stops that were found, going round at the end."""
        if not found:
            self.say(Styled(f"No {noun}.", "yellow"))
            return
        start, ordered = self.stop if start is None else start, found[::direction]
        stop = next((stop for stop in ordered if (stop - start) * direction > 0), ordered[0])
        self.go_to(stop)
        count = f"{noun.capitalize()} {found.index(stop) + 1:,} of {len(found):,}  "
        self.say(Styled(count, "bold"), *about(stop))

    def _stops_where(self, test: Callable[[Entry], bool]) -> list[int]:
        steps = ([self.entry_of[p] for p in places if isinstance(p, Span)] for places in self.stops)
        found = (stop for stop, there in enumerate(steps) if any(map(test, there)))
        return list(filter(self.is_step, found))

    def action_failure(self, direction: int) -> None:
        found = self._stops_where(lambda entry: entry.failed)
        if any(opened.run.error is not None for opened in self.runs):
            found.append(len(self.stops) - 1)
        self.jump(direction, "failure", found)

    def action_write(self, direction: int) -> None:
        found = self._stops_where(lambda entry: entry.wrote)
        self.jump(direction, "write", found, self._if_guessed)

    def _if_guessed(self, stop: int) -> list[Piece]:
        tools = (p.title for p in self.stops[stop] if isinstance(p, Span) and p.kind == "tool")
        is_guess = any(map(self.effects.is_guess, tools))
        return [Styled("guessed from the tool's name", "dim")] if is_guess else []

    def submit(self, text: str) -> None:
        self.sought, self._matches = "", {}
        self.show_page()
        if text:
            self.in_background("Searching", partial(self._search, text), partial(self._found, text))

    def _search(self, text: str) -> dict[int, Match]:
        found: dict[int, Match] = {}
        for side, opened in enumerate(self.runs):
            for match in matches_in(opened.run, Pattern(text, ignore_case=True)):
                # What is in no step is shown with the run's own facts.
                is_last = match.span is None and match.field in ("outcome", "error")
                label = match.step or ("outcome" if is_last else "input")
                found.setdefault(self.stop_of[side, label], match)
        return dict(sorted(found.items()))

    def _found(self, text: str, matches: dict[int, Match]) -> None:
        self.sought, self._matches = text, matches
        self.jump(1, "match", list(matches), self._match_at, start=self.stop - 1)

    def _match_at(self, stop: int) -> list[Piece]:
        from agentrr_cli.render.found import place_of, snippet

        match = self._matches[stop]
        place = f"{place_of(match)}  "
        return [Styled(place, "cyan"), *snippet(match, self.size.width - len(place) - 24)]

    def action_match(self, direction: int) -> None:
        if self.sought:
            self.jump(direction, "match", list(self._matches), self._match_at)
        else:
            self.action_move(direction)

    def action_raw(self) -> None:
        self.is_raw = not self.is_raw
        self.say("Texts are shown as recorded." if self.is_raw else "JSON is shown a field a line.")
        self.show_page()

    def action_blame(self, side: int) -> None:
        """In that run, or in the other if it alone has the step."""
        from agentrr_cli.view.blame_screen import BlameScreen, values_at

        places = self.stops[self.stop]
        side = (side if places[side] is not None else side + 1) % len(places)
        opened, place, source = self.runs[side], places[side], self.app.source
        assert place is not None

        def screen() -> Callable[[], BlameScreen]:
            earlier = source.earlier_turns(opened)
            values = values_at(opened.run, earlier, place)
            go_to = partial(self._go_to_source, side)
            return partial(BlameScreen, opened.run, earlier, place, values, go_to)

        self.in_background("Reading its values", screen, lambda make: self.app.push_screen(make()))

    def _go_to_source(self, side: int, mention: "Mention") -> None:
        if mention.run is not self.runs[side].run:
            self.app.open_run(OpenRun(mention.run, self.runs[side].bundles), mention.step)
            return
        self.sought, self._matches = mention.match, {}
        self.go_to(self.stop_of[side, mention.step])
        self.say(Styled("Source  ", "bold"), abridge(mention.path, 200))
