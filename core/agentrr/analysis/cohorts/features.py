"""A run's features, under the labels of its steps and in the order in which they came about."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentrr.analysis.cohorts.flatten import Feature, Flattener, Texts, Values, summary
from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.differences import Cause
from agentrr.decision.failures import failed, failure_of
from agentrr.diff import requests
from agentrr.diff.ignores import Ignores
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions
from agentrr.model import History, Json, Run, Span, calls_in, gaps, unseen_links
from agentrr.model.paths import Keys

PRESENT: Keys = ()  # the path of the feature that says whether a step ran
NO_ERROR = "no error"

_ROLES: dict[str, Cause] = {"system": "prompt", "user": "input"}
_CAUSES: dict[str, tuple[Cause, Cause]] = {
    "state": ("state", "state"),
    "guardrail": ("guardrail", "guardrail"),
}


class Cell(NamedTuple):
    """Where a bundle keeps a payload: the run's input, a span's input or output, or a message."""

    place: Literal["run", "input", "output", "message"]
    pos: int


@dataclass
class RunFeatures:
    values: Values  # their order is the run's
    texts: Texts
    cells: dict[Feature, Cell]  # for each source that is a payload
    relabelled: dict[str, str]  # a step's own label, if it is another
    lacks_content: bool


def source_of(feature: Feature) -> Feature:
    """The payload, message or setting that a feature is part of."""
    step, cause, keys = feature
    return step, cause, keys[: 2 if step.startswith("llm#") and keys[:1] == ("input",) else 1]


def default_of(feature: Feature) -> str | None:
    """What it means for a run to lack this feature, if anything."""
    step, _, keys = feature
    if keys == PRESENT:
        return "not called"
    return NO_ERROR if step.startswith("llm#") and keys == ("error",) else None


def features_of(run: Run, options: CompareOptions) -> RunFeatures:
    """The final answer is left out: the groups were made by it, so it explains nothing."""
    indexed = IndexedRun(run, options)
    reader = _RunReader(indexed, options.ignores)
    if run.input is not None:
        reader.payload(("input", "input", ("input",)), run.input, Cell("run", 0))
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
            reader.forget("tool_result", label)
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
    if options.level in (Level.ACTIONS, Level.DECISION):
        reader.forget("input")
        reader.forget("context")
    return RunFeatures(reader.values, reader.texts, reader.cells, relabelled, lacks)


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


class _RunReader(Flattener):
    def __init__(self, indexed: IndexedRun, ignores: Ignores) -> None:
        super().__init__(indexed.noise, ignores)
        self.cells: dict[Feature, Cell] = {}
        self._indexed = indexed
        self._settings: dict[tuple[str | None, str], Json] = {}
        self._seen: set[object] = set()
        self._rows: dict[History, int] = {}  # a bundle lists messages in the order of first use
        for span in indexed.run.spans:
            for link in unseen_links(span.history, self._rows):
                self._rows[link] = len(self._rows)

    def forget(self, cause: Cause, label: str | None = None) -> None:
        for features in (self.values, self.texts, self.cells):
            for feature in [f for f in features if f[1] == cause and label in (None, f[0])]:
                del features[feature]

    def payload(self, source: Feature, text: str, cell: Cell) -> None:
        if self.cells.setdefault(source, cell) is cell:
            self.add_payload(source, text)

    def other_step(self, step: Span, label: str) -> None:
        input_cause, output_cause = _CAUSES.get(step.kind, ("tool_args", "tool_result"))
        self.values.setdefault((label, "control_flow", PRESENT), "called")
        if step.input is not None and gaps.CUT_INPUT not in step.gaps:
            self.payload((label, input_cause, ("input",)), step.input, Cell("input", step.pos))
        failure: Cause = "tool_error" if output_cause == "tool_result" else output_cause
        self.add_value((label, failure, ("error",)), failure_of(step) or NO_ERROR)
        if not failed(step) and step.output is not None and gaps.CUT_OUTPUT not in step.gaps:
            self.payload((label, output_cause, ("output",)), step.output, Cell("output", step.pos))
        elif step.output_digest is not None:
            self.add_value((label, output_cause, ("output_hash",)), step.output_digest)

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
                if name == "tools":
                    value = {k: summary(v) for k, v in requests.tools_by_name(value).items()}
                self.add_value((label, cause, (name,)), value)
        link, fresh = step.history, []
        while link is not None and link not in self._seen:
            self._seen.add(link)
            if link not in self._indexed.message_source and link.message not in self._seen:
                self._seen.add(link.message)
                fresh.append(link)
            link = link.previous
        for link in reversed(fresh):
            source = label, _ROLES.get(link.message.role, "context"), ("input", link.length - 1)
            self.payload(source, link.message.text, Cell("message", self._rows[link]))
        if failed(step):
            self.add_value((label, "tool_error", ("error",)), step.error)
        if step.reply is not None and not is_final and step.calls:
            names = sorted(str(call.name) for call in calls_in(step.reply))
            self.values.setdefault((label, "sampling", ("calls",)), summary(", ".join(names)))
