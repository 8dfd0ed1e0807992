"""How what the agent asks differs from what was recorded, under the noise rules of `diff`."""

import time
from collections.abc import Iterator, Sequence
from decimal import Decimal

from agentrr.diff.canonical import fingerprint
from agentrr.diff.fields import Change, Differ
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.diff.requests import turns
from agentrr.model import Json, Message, Part, Run, Span, gaps, text_in
from agentrr.model.times import ISO_TIME, parse_time
from agentrr.replay.matching.recorded_calls import is_node
from agentrr.replay.matching.request_fields import (
    PairedFields,
    RequestField,
    RequestPairer,
    calls_json,
)
from agentrr.text.jsontext import dumps, loads, parsed
from agentrr.text.structure import parse_payload


class Matcher:
    def __init__(self, run: Run, ignores: Ignores, other_runs: Sequence[Run] = ()) -> None:
        noise, now = Noise.of(run), time.time_ns()
        # The agent's own times are the replay's, and those in what it is served are their run's.
        windows = [window for other in (run, *other_runs) for window in Noise.of(other).windows]
        spans = [span for other in dict.fromkeys((*other_runs, run)) for span in other.spans]
        replay_noise = Noise([*windows, (now, now)], spans, run.trace_id)
        self._differ = Differ(noise, replay_noise, ignores)
        self._pairer = RequestPairer(run)
        self._changes: dict[tuple[RequestField, bool, str | None], list[Change]] = {}
        self._model_call_of = {
            step: call
            for step in run.steps
            if step.kind == "tool" and step.caller is not None
            for call in run.spans[step.caller].calls
            if call.id is not None and call.id == step.call_id
        }

    def request(self, recorded: Span, asked: Span, sent: Sequence[Message] = ()) -> PairedFields:
        if recorded.kind == "llm":
            return self._pairer.pair(recorded, asked, sent or turns(asked))
        if is_node(recorded):
            return PairedFields(unchecked={f"the input of {recorded.title}"})
        if recorded.kind == "other":
            return PairedFields([RequestField(("input",), recorded.input, asked.input)])
        return self._arguments(recorded, asked)

    def unpaired(self, step: Span) -> PairedFields:
        """A step's request paired with itself, to hash a step that has no counterpart."""
        if step.kind == "llm":
            return self.request(step, step)
        return PairedFields([RequestField(("input",), step.input, step.input)])

    def _arguments(self, recorded: Span, asked: Span) -> PairedFields:
        """Pair with the arguments in the model's call, or else with those in the tool's span."""
        call: Part | None = self._model_call_of.get(recorded)
        recorded_texts = [
            text for text in (call and call.content, recorded.input) if text is not None
        ]
        if not recorded_texts:
            return PairedFields(unchecked={"arguments"})
        if asked.kind != "tool":  # it was matched, and then took the recorded retrieval's input
            return PairedFields([RequestField(("input",), recorded.input, asked.input)])
        actual = loads(asked.input or "{}")
        fields = [
            RequestField(
                ("input",),
                text or "{}",
                dumps(normalize_arguments(parse_payload(text or "{}"), actual)),
            )
            for text in recorded_texts
        ]
        return PairedFields(
            [next((p for p in fields if not self._differences(recorded, p)), fields[0])]
        )

    def answer(self, recorded: Span, actual: Span) -> PairedFields:
        if recorded.kind == "llm":
            sides = zip(_reply(recorded), _reply(actual), strict=True)
            return PairedFields(
                [RequestField((k,), *s) for k, s in zip(("output", "calls"), sides, strict=True)]
            )
        if recorded.kind == "other":
            return PairedFields()
        if recorded.error is not None and actual.error is not None:
            wrapped = recorded.error in actual.error or actual.error in recorded.error
            now = recorded.error if wrapped and actual.error else actual.error
            return PairedFields([RequestField(("error",), recorded.error, now)])
        if recorded.output is None and recorded.error is None:
            return PairedFields(unchecked={f"the result of {recorded.label}"})
        fields = [RequestField(("output",), recorded.output, actual.output)]
        if None in (recorded.output, actual.output):
            fields.append(RequestField(("error",), recorded.error, actual.error))
        return PairedFields(fields)

    def changes(self, recorded: Span, pairing: PairedFields) -> Iterator[Change]:
        for field in pairing.fields:
            if field.recorded != field.asked:
                yield from self._differences(recorded, field)

    def fits(self, recorded: Span, pairing: PairedFields) -> bool:
        differing = (p for p in reversed(pairing.fields) if p.recorded != p.asked)
        return not any(self._differences(recorded, field) for field in differing)

    def _differences(self, recorded: Span, field: RequestField) -> list[Change]:
        gap = gaps.CUT_OUTPUT if field.keys == ("output",) else gaps.CUT_INPUT
        key = field, gap in recorded.gaps, recorded.step if self._differ.ignores.rules else None
        if key not in self._changes:
            self._changes[key] = self._compared(Place((recorded.step,), field.keys), field, key[1])
        return self._changes[key]

    def _compared(self, place: Place, field: RequestField, is_cut: bool) -> list[Change]:
        keys, before, now = field
        if before is not None and now is not None:
            windows = self._differ.noise_b.windows
            windows[-1] = windows[-1][0], time.time_ns()
            return self._differ.payloads(before, now, place, (is_cut, False))
        if before == now or self._differ.ignores.hiding(place):
            return []
        a, b = (None if text is None else parse_payload(text) for text in (before, now))
        return [Change(keys, a, b, "dropped" if now is None else "added")]

    def content(self, recorded: Span, field: RequestField) -> tuple[str | None, str | None]:
        """Both texts without noise, to hash. They are equal if the field has no differences."""
        place, differ = Place((recorded.step,), field.keys), self._differ
        before = fingerprint(field.recorded, differ.noise_a, place, differ.ignores)
        if field.recorded == field.asked or not self._differences(recorded, field):
            return before, before
        return before, dumps([field.asked])


def _reply(step: Span) -> tuple[str, str]:
    parts = step.reply or ()
    calls = [part for part in parts if part.type == "tool_call"]
    return text_in(part for part in parts if part.content), calls_json(calls)


def normalize_arguments(recorded: Json, actual: dict[str, Json]) -> Json:
    """`actual`, without what a framework or a default added, and with type conversions undone."""
    if not isinstance(recorded, dict):  # one argument, recorded without its name
        values = [_unconverted(recorded, value) for value in actual.values()]
        return recorded if recorded in values else values[0] if values else actual
    if recorded and actual.keys().isdisjoint(recorded):
        # One parameter takes all the arguments, or the parameters go by other names.
        whole = (v for v in map(parsed, actual.values()) if isinstance(v, dict))
        renamed = dict(zip(recorded, actual.values(), strict=False))
        actual = next((v for v in whole if not v.keys().isdisjoint(recorded)), renamed)
    return _unconverted(recorded, actual)


def _unconverted(recorded: Json, actual: Json) -> Json:
    if isinstance(recorded, str) and isinstance(actual, dict | list):
        inner = parsed(recorded)
        is_same = not isinstance(inner, str) and _unconverted(inner, actual) == inner
        return recorded if is_same else actual
    if isinstance(recorded, dict) and isinstance(actual, dict):
        return {key: _unconverted(recorded[key], actual[key]) for key in recorded if key in actual}
    if isinstance(recorded, list) and isinstance(actual, list) and len(recorded) == len(actual):
        return [_unconverted(one, other) for one, other in zip(recorded, actual, strict=True)]
    return recorded if _is_converted(recorded, actual) else actual


def _is_converted(recorded: Json, actual: Json) -> bool:
    """Validation turns "5" into 5, a number into a Decimal, and text into a time."""
    try:
        if isinstance(recorded, str) and isinstance(actual, str):
            are_times = ISO_TIME.fullmatch(recorded) and ISO_TIME.fullmatch(actual)
            return bool(are_times) and parse_time(recorded) == parse_time(actual)
        if isinstance(recorded, str) and isinstance(actual, bool):
            return recorded.lower() == dumps(actual)
        is_one_text = isinstance(recorded, str) or isinstance(actual, str)
        return is_one_text and Decimal(str(recorded)) == Decimal(str(actual))
    except (ValueError, ArithmeticError):
        return False
