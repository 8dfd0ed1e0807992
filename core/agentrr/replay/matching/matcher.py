"""How what the agent asks differs from what was recorded, under the noise rules of `diff`."""

import time
from collections.abc import Iterator, Sequence

from agentrr.diff.canonical import fingerprint
from agentrr.diff.fields import Change, Differ
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.model import gaps
from agentrr.model.run import Message, Part, Run, Span, text_in
from agentrr.replay.matching.arguments import as_called
from agentrr.replay.matching.request_fields import (
    Pairer,
    Pairing,
    RequestField,
    spelled_calls,
    turns,
)
from agentrr.text.jsontext import dumps, loads
from agentrr.text.structure import parse_payload


class Matcher:
    def __init__(self, run: Run, ignores: Ignores, beside: Sequence[Run] = ()) -> None:
        noise, now = Noise.of(run), time.time_ns()
        # The agent's own times are the replay's, and those in what it is served are their run's.
        windows = [window for other in (run, *beside) for window in Noise.of(other).windows]
        spans = [span for other in dict.fromkeys((*beside, run)) for span in other.spans]
        own = Noise([*windows, (now, now)], spans, run.trace_id)
        self._differ = Differ(noise, own, ignores)
        self._pairer = Pairer(run)
        self._changes: dict[tuple[RequestField, bool, str | None], list[Change]] = {}
        self._asked_for = {
            step: call
            for step in run.steps
            if step.kind == "tool" and step.caller is not None
            for call in run.spans[step.caller].calls
            if call.id is not None and call.id == step.call_id
        }

    def request(self, recorded: Span, asked: Span, sent: Sequence[Message] = ()) -> Pairing:
        if recorded.kind == "llm":
            return self._pairer.pair(recorded, asked, sent or turns(asked))
        if recorded.kind == "other":
            return Pairing([RequestField(("input",), recorded.input, asked.input)])
        return self._arguments(recorded, asked)

    def alone(self, step: Span) -> Pairing:
        """The request of a step that has no counterpart."""
        if step.kind == "llm":
            return self.request(step, step)
        return Pairing([RequestField(("input",), step.input, step.input)])

    def _arguments(self, recorded: Span, asked: Span) -> Pairing:
        """Against what the model asked for, or else what the tool's own span says it got."""
        call: Part | None = self._asked_for.get(recorded)
        spellings = [text for text in (call and call.content, recorded.input) if text is not None]
        if not spellings:
            return Pairing(unchecked={"arguments"})
        given = loads(asked.input or "{}")
        pieces = [
            RequestField(
                ("input",), text or "{}", dumps(as_called(parse_payload(text or "{}"), given))
            )
            for text in spellings
        ]
        return Pairing([next((p for p in pieces if not self._differences(recorded, p)), pieces[0])])

    def answer(self, recorded: Span, given: Span) -> Pairing:
        if recorded.kind == "llm":
            sides = zip(_reply(recorded), _reply(given), strict=True)
            return Pairing(
                [RequestField((k,), *s) for k, s in zip(("output", "calls"), sides, strict=True)]
            )
        if recorded.kind == "other":
            return Pairing()
        if recorded.error is not None and given.error is not None:
            wrapped = recorded.error in given.error or given.error in recorded.error
            now = recorded.error if wrapped and given.error else given.error
            return Pairing([RequestField(("error",), recorded.error, now)])
        if recorded.output is None and recorded.error is None:
            return Pairing(unchecked={f"the result of {recorded.label}"})
        pieces = [RequestField(("output",), recorded.output, given.output)]
        if None in (recorded.output, given.output):
            pieces.append(RequestField(("error",), recorded.error, given.error))
        return Pairing(pieces)

    def changes(self, recorded: Span, pairing: Pairing) -> Iterator[Change]:
        for piece in pairing.pieces:
            if piece.recorded != piece.asked:
                yield from self._differences(recorded, piece)

    def fits(self, recorded: Span, pairing: Pairing) -> bool:
        differing = (p for p in reversed(pairing.pieces) if p.recorded != p.asked)
        return not any(self._differences(recorded, piece) for piece in differing)

    def _differences(self, recorded: Span, piece: RequestField) -> list[Change]:
        gap = gaps.CUT_OUTPUT if piece.keys == ("output",) else gaps.CUT_INPUT
        key = piece, gap in recorded.gaps, recorded.step if self._differ.ignores.rules else None
        if key not in self._changes:
            self._changes[key] = self._compared(Place((recorded.step,), piece.keys), piece, key[1])
        return self._changes[key]

    def _compared(self, place: Place, piece: RequestField, is_cut: bool) -> list[Change]:
        keys, before, now = piece
        if before is not None and now is not None:
            windows = self._differ.noise_b.windows
            windows[-1] = windows[-1][0], time.time_ns()
            return self._differ.payloads(before, now, place, (is_cut, False))
        if before == now or self._differ.ignores.hiding(place):
            return []
        a, b = (None if text is None else parse_payload(text) for text in (before, now))
        return [Change(keys, a, b, "dropped" if now is None else "added")]

    def content(self, recorded: Span, piece: RequestField) -> tuple[str | None, str | None]:
        """Each side with its noise taken out. What the trace cut or redacted stays so in both."""
        place, differ = Place((recorded.step,), piece.keys), self._differ
        before = fingerprint(piece.recorded, differ.noise_a, place, differ.ignores)
        if piece.recorded == piece.asked or not self._differences(recorded, piece):
            return before, before
        return before, dumps([piece.asked])


def _reply(step: Span) -> tuple[str, str]:
    parts = step.reply or ()
    calls = [part for part in parts if part.type == "tool_call"]
    return text_in(part for part in parts if part.content), spelled_calls(calls)
