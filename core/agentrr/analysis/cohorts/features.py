"""Flatten a run into features: small named values, in the order in which they came about."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeAlias

from blake3 import blake3

from agentrr.analysis.cohorts.phrases import Sentences, sentences_of
from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.differences import Cause
from agentrr.decision.failures import failed, failure_of
from agentrr.diff import requests, vocabulary
from agentrr.diff.canonical import canonical
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions
from agentrr.diff.vocabulary import DATE_WORD
from agentrr.model import Json, Run, Span, calls_in, gaps
from agentrr.model.paths import Keys
from agentrr.text.jsontext import dumps, to_bytes
from agentrr.text.structure import parse_payload

Feature: TypeAlias = tuple[str, Cause, Keys]  # step, cause, path
PRESENT: Keys = ()  # the path of the feature that says whether a step ran
NO_ERROR = "no error"
PHRASES = "phrases"  # the last key of a feature that is a whole text

_LONGEST, _DEEPEST, _MOST_ITEMS, _MOST_KEYS = 72, 6, 3, 64
_MOST_NUMBERS, _LONGEST_PROSE = 4, 200
_FIGURE = re.compile(r"(?<![\w-])(?=[\w-]{0,80}\d)[\w-]++(?:\.\d+)?")
_DATE = re.compile(DATE_WORD.pattern, re.IGNORECASE)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,6})?")
_CAUSES: dict[str, tuple[Cause, Cause]] = {
    "state": ("state", "state"),
    "guardrail": ("guardrail", "guardrail"),
}


@dataclass
class RunFeatures:
    run_id: str
    values: dict[Feature, Json]  # each a hashable summary; their order is the run's
    lacks_content: bool
    texts: dict[Feature, Sentences] = field(default_factory=dict)
    relabelled: dict[str, str] = field(default_factory=dict)  # the run's own label, if another


def source_of(feature: Feature) -> Feature:
    """The payload, message or setting that a feature is part of."""
    step, cause, keys = feature
    return step, cause, keys[: 2 if step.startswith("llm#") and keys[:1] == ("input",) else 1]


def field_of(feature: Feature) -> Feature:
    """The field whose wording, numbers or phrases a feature is. For any other, itself."""
    step, cause, keys = feature
    if keys[-2:-1] == ("numbers",):
        return step, cause, keys[:-2]
    return (step, cause, keys[:-1]) if keys[-1:] in (("wording",), (PHRASES,)) else feature


def features_of(run: Run, options: CompareOptions, with_texts: bool = False) -> RunFeatures:
    """The final answer is left out: the groups were made by it, so it explains nothing."""
    indexed = IndexedRun(run, options)
    reader = _FeatureReader(indexed, options.ignores)
    if run.input is not None:
        reader.payload("input", "input", ("input",), run.input)
    final = indexed.answering_call
    uses: Counter[str] = Counter()
    failing: dict[tuple[str, object], str] = {}
    relabelled: dict[str, str] = {}
    last: tuple[object, str] | None = None
    for step in _by_ending(indexed):
        if step.kind == "llm":
            reader.model_call(step, is_final=step is final)
            continue
        # A retry takes the label of the attempt that failed, as it would have had without it.
        stem, call = f"{step.kind}:{step.title}", (step.title, step.input)
        label = failing.pop(call, None)
        if (
            label is None
            and last is not None
            and last[0] == call
            and not indexed.effects.is_write(step)
        ):
            label = last[1]  # a poll: its last result is the one that counts
            reader.forget(label, "tool_result")
        if label is None:
            uses[stem] += 1
            label = stem if uses[stem] == 1 else f"{stem}#{uses[stem]}"
        if failed(step):
            failing[call] = label
        if label != step.label:
            relabelled[label] = step.label
        reader.other_step(step, label)
        last = call, label
    lacks = not {gaps.NO_INPUT, gaps.NO_OUTPUT, gaps.CUT_OUTPUT, gaps.REDACTED}.isdisjoint(run.gaps)
    values, texts = reader.values, reader.texts if with_texts else {}
    if options.level in (Level.ACTIONS, Level.DECISION):
        values = {f: v for f, v in values.items() if f[1] not in ("input", "context")}
        texts = {f: v for f, v in texts.items() if f[1] not in ("input", "context")}
    sentences = {feature: sentences_of("\n".join(parts)) for feature, parts in texts.items()}
    return RunFeatures(run.run_id, values, lacks, sentences, relabelled)


def _by_ending(indexed: IndexedRun) -> Iterator[Span]:
    """The steps in the order in which they ended, so a tool follows the steps inside it."""
    if not indexed.parent_tool:
        yield from indexed.steps
        return
    ends = {step: (step.pos, 0) for step in indexed.steps}
    for step in reversed(indexed.nesting):
        tool, (pos, depth) = indexed.parent_tool[step], ends[step]
        ends[tool] = max(ends[tool], (pos, depth + 1))
    yield from sorted(indexed.steps, key=ends.__getitem__)


class _FeatureReader:
    def __init__(self, indexed: IndexedRun, ignores: Ignores) -> None:
        self.values: dict[Feature, Json] = {}
        self.texts: dict[Feature, list[str]] = defaultdict(list)
        self._indexed, self._ignores = indexed, ignores
        self._settings: dict[tuple[str | None, str], Json] = {}
        self._seen: set[object] = set()

    def forget(self, label: str, cause: Cause) -> None:
        for features in (self.values, self.texts):
            for feature in [f for f in features if f[:2] == (label, cause)]:
                del features[feature]

    def payload(self, label: str, cause: Cause, keys: Keys, text: str) -> None:
        if gaps.REDACTION_MARK not in text:
            self._value(label, cause, keys, parse_payload(text))

    def _value(self, label: str, cause: Cause, keys: Keys, value: Json) -> None:
        place = Place((label,), keys)
        if not self._ignores.hiding(place):
            value = canonical(value, self._indexed.noise, place, self._ignores)
            if cause == "prompt" and isinstance(value, str):
                value = vocabulary.TODAY.sub(
                    lambda match: _DATE.sub("\u27e8date\u27e9", match[0]), value
                )
            self._flatten(label, cause, keys, value)
            self._collect_texts(label, cause, keys, value)

    def _collect_texts(self, label: str, cause: Cause, keys: Keys, value: Json) -> None:
        """The rows of a list count as one text, so a phrase is found wherever its row stands."""
        if isinstance(value, str):
            if " " in value or not value.isascii():
                self.texts[label, cause, (*keys, PHRASES)].append(value)
        elif len(keys) < _DEEPEST and isinstance(value, dict) and len(value) <= _MOST_KEYS:
            for key, item in value.items():
                self._collect_texts(label, cause, (*keys, key), item)
        elif len(keys) < _DEEPEST and isinstance(value, list):
            for item in value:
                self._collect_texts(label, cause, (*keys, "any"), item)

    def _flatten(self, label: str, cause: Cause, keys: Keys, value: Json) -> None:
        values, feature = self.values, (label, cause, keys)
        if len(keys) < _DEEPEST and isinstance(value, dict) and 0 < len(value) <= _MOST_KEYS:
            values.setdefault(feature, _summary("{" + ", ".join(value) + "}"))
            for key, item in value.items():
                self._flatten(label, cause, (*keys, key), item)
        elif len(keys) < _DEEPEST and isinstance(value, list) and value:
            values.setdefault(feature, f"[{len(value)} item{'s' if len(value) > 1 else ''}]")
            for at, item in enumerate(value[:_MOST_ITEMS]):
                self._flatten(label, cause, (*keys, at), item)
            if len(value) > _MOST_ITEMS:
                values.setdefault((label, cause, (*keys, "rest")), _summary(value[_MOST_ITEMS:]))
            self._across(label, cause, keys, value)
        else:
            values.setdefault(feature, _summary(value))
            if isinstance(value, str) and " " in value[:_LONGEST_PROSE] and _FIGURE.search(value):
                # Each run's own ids and figures would hide what the texts have in common.
                values.setdefault(
                    (label, cause, (*keys, "wording")), _summary(_FIGURE.sub("#", value))
                )
                numbers = (m[0] for m in _FIGURE.finditer(value) if _NUMBER.fullmatch(m[0]))
                for at, number in enumerate(islice(numbers, _MOST_NUMBERS)):
                    values.setdefault((label, cause, (*keys, "numbers", at)), parse_payload(number))

    def _across(self, label: str, cause: Cause, keys: Keys, items: list[Json]) -> None:
        """The few values that a field takes in a list's rows, wherever a row stands."""
        seen: dict[str, set[str]] = defaultdict(set)
        for item in items if len(items) > _MOST_ITEMS else ():
            for key, value in item.items() if isinstance(item, dict) else ():
                if len(seen[key]) <= _MOST_ITEMS:
                    seen[key].add(str(_summary(value)))
        for key, values in seen.items():
            if len(values) <= _MOST_ITEMS:
                self.values.setdefault(
                    (label, cause, (*keys, "any", key)), ", ".join(sorted(values))
                )

    def other_step(self, step: Span, label: str) -> None:
        input_cause, output_cause = _CAUSES.get(step.kind, ("tool_args", "tool_result"))
        self.values.setdefault((label, "control_flow", PRESENT), "called")
        if step.input is not None and gaps.CUT_INPUT not in step.gaps:
            self.payload(label, input_cause, ("input",), step.input)
        failure: Cause = "tool_error" if output_cause == "tool_result" else output_cause
        self._value(label, failure, ("error",), failure_of(step) or NO_ERROR)
        if not failed(step) and step.output is not None and gaps.CUT_OUTPUT not in step.gaps:
            self.payload(label, output_cause, ("output",), step.output)
        elif step.output_digest is not None:
            self._value(label, output_cause, ("output_hash",), step.output_digest)

    def model_call(self, step: Span, is_final: bool) -> None:
        """Settings count where they first appear or change, not again in every request."""
        label = step.label
        settings: list[tuple[Cause, str, Json]] = [
            *(("model_version", name, getattr(step, name)) for name in requests.MODEL_FIELDS),
            ("params", "params", step.params and requests.normal_params(step.params)),
            ("tools", "tools", step.tools),
        ]
        for cause, name, value in settings:
            if value is not None and self._settings.get((step.agent, name)) != value:
                self._settings[step.agent, name] = value
                self._value(
                    label,
                    cause,
                    (name,),
                    value
                    if name != "tools"
                    else {k: _summary(v) for k, v in requests.tools_by_name(value).items()},
                )
        link, fresh = step.history, []
        while link is not None and link not in self._seen:
            self._seen.add(link)
            if link not in self._indexed.message_source and link.message not in self._seen:
                self._seen.add(link.message)
                fresh.append(link)
            link = link.previous
        for link in reversed(fresh):
            cause = _ROLES.get(link.message.role, "context")
            self.payload(label, cause, ("input", link.length - 1), link.message.text)
        if failed(step):
            self._value(label, "tool_error", ("error",), step.error)
        if step.reply is not None and not is_final and step.calls:
            names = sorted(str(call.name) for call in calls_in(step.reply))
            self.values.setdefault((label, "sampling", ("calls",)), _summary(", ".join(names)))


_ROLES: dict[str, Cause] = {"system": "prompt", "user": "input"}


def _summary(value: Json) -> Json:
    """Short enough to keep for a million runs, and equal only if the values are."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == value:
        return value
    text = value if isinstance(value, str) else dumps(value)
    if len(text) <= _LONGEST:
        return text
    return f"{text[:40]}… ({blake3(to_bytes(text)).hexdigest(8)})"
