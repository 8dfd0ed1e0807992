"""A step's full context, as lines. What is newest comes first, and nothing is abridged."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agentrr.decision.failures import failed, failure_of
from agentrr.model import History, Part, Run, Span
from agentrr.text.escapes import with_characters
from agentrr.text.jsontext import dumps
from agentrr_cli.render import terminal
from agentrr_cli.render.payload import unfolded
from agentrr_cli.render.run import print_heading
from agentrr_cli.render.step import BLOB_LIMIT, part_heading, print_step_facts
from agentrr_cli.render.terminal import Piece, Style, Styled, plural
from agentrr_cli.view.lines import Line, line, printed

Place: TypeAlias = Span | Literal["input", "outcome"]

_CHUNK = 20_000  # characters of one line that are wrapped at a time
_TAB = 4


def label_of(place: Place) -> str:
    return place.label if isinstance(place, Span) else place


@dataclass(frozen=True)
class Context:
    run: Run
    width: int
    raw: bool  # JSON and attachments exactly as recorded

    def of_step(self, step: Span) -> Iterator[Line]:
        return self._model_call(step) if step.kind == "llm" else self._call(step)

    def of_end(self, place: str, totals: Iterable[tuple[str, list[Piece]]]) -> Iterator[Line]:
        """The run's input or its outcome, and then its facts."""
        if place == "outcome" and self.run.error is not None:
            yield from self._section("Error", self.run.error, "red")
        text = self.run.input if place == "input" else self.run.outcome
        yield from self._section(place.capitalize(), text)
        yield line()
        yield from printed(self.width, print_heading, self.run, with_ends=False)
        for label, pieces in totals:
            yield from printed(self.width, terminal.field, label, *pieces)
        yield from self._recorded("Attributes", self.run.attributes and dumps(self.run.attributes))

    def _call(self, step: Span) -> Iterator[Line]:
        yield from self._error(step)
        yield from self._section("Input", step.input)
        is_refusal = step.error is None and failed(step)
        if step.error is None or step.output != step.error:
            yield from self._section("Output", step.output, "red" if is_refusal else "plain")
        yield from self._facts(step)
        yield from self._recorded("Attributes", step.attributes and dumps(step.attributes))

    def _model_call(self, step: Span) -> Iterator[Line]:
        yield from self._error(step)
        if step.reply:
            yield line(Styled("What it answered", "bold"))
            yield from self.parts(step.reply, 2)
        else:
            yield from self._section("What it answered", None if step.reply is None else "")
        yield line()
        link = step.history
        if link is None:
            yield from self._section("What it was given", None)
        else:
            count = Styled(f"  {plural(link.length, 'message')}, newest first", "dim")
            yield from self._wrapped(0, Styled("What it was given", "bold"), count)
        while link is not None and link.message.role != "assistant":
            yield from self._message(link)
            link = link.previous
        # Here, so that they are in reach however long the conversation is.
        yield from self._facts(step)
        if link is not None:
            yield from (line(), line(Styled("What it was given before that", "bold")))
        while link is not None:
            yield from self._message(link)
            link = link.previous
        yield from self._recorded("Tool definitions", step.tools)
        yield from self._recorded("Attributes", step.attributes and dumps(step.attributes))

    def _error(self, step: Span) -> Iterator[Line]:
        if step.error is not None:
            text = ": ".join(filter(None, [step.error_type, step.error]))
            is_pause = failure_of(step) is None
            yield from self._section(*(("Paused", text) if is_pause else ("Error", text, "red")))

    def _facts(self, step: Span) -> list[Line]:
        return [line(), *printed(self.width, print_step_facts, self.run, step, False)]

    def _recorded(self, title: str, text: object) -> Iterator[Line]:
        if text:
            yield line()
            yield from self._section(title, str(text))

    def _message(self, link: History) -> Iterator[Line]:
        number = Styled(f"  input[{link.length - 1}]", "dim")
        yield from self._wrapped(2, Styled(link.message.role, "bold"), number)
        yield from self.parts(link.message.parts, 4)

    def parts(self, parts: Iterable[Part], indent: int) -> Iterator[Line]:
        for part in parts:
            if part.type == "text":
                yield from self._text(part.content, indent)
                continue
            yield from self._wrapped(indent, Styled(part_heading(part), "cyan"))
            text = part.content
            if part.type == "other" and text and len(text) > BLOB_LIMIT and not self.raw:
                yield from self._wrapped(indent + 2, text[:BLOB_LIMIT])
                more = f"… {len(text) - BLOB_LIMIT:,} more characters; r shows all"
                yield from self._wrapped(indent + 2, Styled(more, "dim"))
            elif text is not None or part.type != "missing":
                yield from self._text(text, indent + 2, "red" if part.error else "plain")

    def _section(self, title: str, text: str | None, style: Style = "plain") -> Iterator[Line]:
        yield line(Styled(title, "bold"))
        yield from self._text(text, 2, style)

    def _text(self, text: str | None, indent: int, style: Style = "plain") -> Iterator[Line]:
        if not text:
            yield line(" " * indent, Styled("(not recorded)" if text is None else "(empty)", "dim"))
            return
        for whole in (text if self.raw else with_characters(unfolded(text)).expandtabs(_TAB)).split(
            "\n"
        ):
            # A wrapped line goes on below its own start, so that fields and code keep their shape.
            own = min(len(whole) - len(whole.lstrip(" ")), self.width // 3)
            for start in range(own, max(len(whole), own + 1), _CHUNK):
                yield from self._wrapped(indent + own, Styled(whole[start : start + _CHUNK], style))

    def _wrapped(self, indent: int, *pieces: Piece) -> list[Line]:
        return printed(self.width, terminal.wrap, *pieces, lead=" " * indent)
