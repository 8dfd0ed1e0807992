"""A run as what it was given (its fields) and what it made of that (its decision)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import TypeAlias

from agentrr.analysis.answers import Answer, read_answer
from agentrr.analysis.baseline.results import extremes, is_repeat, steady_texts
from agentrr.analysis.cohorts.features import features_of
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.differences import INPUT, Cause
from agentrr.decision.identity import IDENTIFIER, case_ids, is_identity
from agentrr.decision.writes import ToolEffects
from agentrr.diff import vocabulary
from agentrr.diff.options import CompareOptions
from agentrr.model import Json, Run
from agentrr.text.jsontext import loads

SAYS = "says"  # the first key of a field that tells whether a text holds a phrase
LATER = "later"  # its last key, if users say that only once a tool has answered
_MOST_PHRASES, _LONGEST_TEXT = 100, 50_000
FEW_VALUES = 8
# What the model or the application chose to do. It may follow from the decision.
_CHOSEN = ("tool_args", "control_flow", "sampling")
_PARTICULAR = re.compile(rf"{IDENTIFIER}|\d{{4}}-\d\d-\d\d\S*|\d\d?:\d\d\S*")
_FIGURE = re.compile(r"-?(0|[1-9][0-9]{0,11})(\.[0-9]{1,6})?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")

# For each field, the value that each case has, by the case's number. Case 0 is the run in question.
Column: TypeAlias = dict[int, Json]
Table: TypeAlias = dict[Feature, Column]


@dataclass(frozen=True, eq=False)
class Case:
    run: Run
    values: dict[Feature, Json]
    arguments: dict[str, tuple[Json, ...]]  # of each call, by its label
    phrases: dict[tuple[str, Cause], frozenset[str]]  # of each system prompt, and of the user
    identifiers: tuple[str, ...]  # those that say whose case it was
    answers: dict[str, Answer]  # of each look-up, by its label

    @property
    def session(self) -> str:
        return self.run.session_id or self.run.run_id

    def was_asked_for(self, value: Json) -> bool:
        """Whether the user said it."""
        words = [word for line in _sentences(str(value)) for word in line]
        return bool(words) and self.phrases[INPUT, "input"].issuperset(words)


def case_of(run: Run, options: CompareOptions) -> Case:
    effects = ToolEffects.of(options.tools, run)
    writes = {step.label for step in run.steps if effects.is_write(step)}
    values: dict[Feature, Json] = {}
    arguments: dict[str, tuple[Json, ...]] = defaultdict(tuple)
    features = features_of(run, options)
    for feature, value in features.values.items():
        step, cause, keys = feature
        if cause == "tool_args":
            arguments[step] += (value,)
        # A write's result follows from the decision. Its failure may lead to another.
        is_effect = cause in _CHOSEN or (step in writes and keys != ("error",))
        if not is_effect and not is_identity(keys[-1], value):
            values[feature] = value
    steps = {step.label: step for step in run.steps}
    answers = {}
    for label in dict.fromkeys(step for step, cause, _ in values if cause == "tool_result"):
        call = steps.get(features.relabelled.get(label, label))
        if call and call.output and len(call.output) <= _LONGEST_TEXT:
            answers[label] = read_answer(call.output, call.title, options.ignores)
            values |= extremes(label, answers[label])
    phrases: dict[tuple[str, Cause], frozenset[str]] = {
        (step, "prompt"): _word_pairs(text) for step, text in system_prompts(run).items()
    }
    phrases[INPUT, "input"] = frozenset(word for line in _sentences(_said(run)) for word in line)
    return Case(run, values, dict(arguments), phrases, case_ids(run).named, answers)


def system_prompts(run: Run) -> dict[str, str]:
    """Each agent's system prompt, by the label of its first model call."""
    first = {step.agent: step for step in reversed(run.steps) if step.history}
    texts = {
        step.label: "\n".join(m.text for m in step.history.messages() if m.role == "system")
        for step in sorted(first.values(), key=lambda step: step.pos)
        if step.history
    }
    return {label: text for label, text in texts.items() if text}


def table_of(cases: Sequence[Case]) -> Table:
    """The fields of case 0 that have another value in some case, in its order, phrases last."""
    table: Table = {}
    for feature in cases[0].values:
        column = {at: c.values[feature] for at, c in enumerate(cases) if feature in c.values}
        if all(isinstance(value, str) and _FIGURE.fullmatch(value) for value in column.values()):
            column = {at: loads(value) for at, value in column.items()}  # as money often is
        if is_repeat(feature, column, table):
            continue
        distinct = len(set(column.values()))
        # Of a prompt, only a figure that is filled in for each case. Phrases cover its template.
        if feature[1] != "prompt" or (is_number(column[0]) and distinct > FEW_VALUES):
            table |= {feature: column} if distinct > 1 else {}
    in_order = sorted(range(len(cases)), key=lambda at: cases[at].run.start_ns or 0)
    for label in cases[0].answers:
        answers = {at: cases[at].answers[label] for at in in_order if label in cases[at].answers}
        table |= steady_texts(label, answers, table)
    for place in cases[0].phrases:
        table |= _phrase_columns(cases, place)
    said = ("\n".join(user_turns(case.run, only_opening=True)) or _said(case.run) for case in cases)
    opening = {word for text in said for line in _sentences(text) for word in line}
    for step, cause, keys in list(table):
        if cause == "input" and keys[0] == SAYS and keys[1] not in opening:
            table[step, cause, (*keys, LATER)] = table.pop((step, cause, keys))
    return table


def subjects_of(cases: Sequence[Case]) -> list[object]:
    """Whose case each was. Several tries at one customer's case are one piece of evidence."""
    counts = Counter(case.identifiers for case in cases)
    most = max(len(cases) // 4, FEW_VALUES)  # one that more runs have is nobody's own
    return [
        c.identifiers if c.identifiers and counts[c.identifiers] <= most else c.session
        for c in cases
    ]


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def phrase_of(feature: Feature) -> str | None:
    keys = feature[2]
    return str(keys[1]) if keys[0] == SAYS else None


def _phrase_columns(cases: Sequence[Case], place: tuple[str, Cause]) -> Table:
    """Phrases that the same cases hold make one field, named by one that case 0 has if it can."""
    by_text: dict[frozenset[str], list[int]] = defaultdict(list)
    for at, case in enumerate(cases):
        if place in case.phrases:
            by_text[case.phrases[place]].append(at)
    everyone = frozenset(at for numbers in by_text.values() for at in numbers)
    own = cases[0].phrases[place]
    counts = Counter(phrase for text in by_text for phrase in text)
    # Where each run has a text of its own, a phrase that only one holds is somebody's name.
    fewest = 1 if 4 * len(by_text) <= len(everyone) or len(by_text) == 2 else 2
    found: dict[frozenset[int], str] = {}
    for phrase in sorted(counts, key=lambda phrase: (phrase not in own, -len(phrase), phrase)):
        if fewest <= counts[phrase] < len(by_text):
            texts = (text for text in by_text if (phrase in text) == (phrase in own))
            found.setdefault(frozenset(at for text in texts for at in by_text[text]), phrase)
    telling = sorted(found, key=lambda alike: abs(2 * len(alike) - len(everyone)))
    kept = {*telling[:_MOST_PHRASES], *sorted(found, key=len)[:FEW_VALUES]}
    return {
        (*place, (SAYS, phrase)): {at: (at in alike) == (phrase in own) for at in everyone}
        for alike, phrase in found.items()
        if alike in kept
    }


def user_turns(run: Run, only_opening: bool = False) -> list[str]:
    """With `only_opening`, those before any tool's result."""
    histories = [step.history for step in run.steps if step.history]
    longest = max(histories, key=lambda history: history.length, default=None)
    messages = longest.messages() if longest else []
    wanted = takewhile(lambda m: not (only_opening and m.role == "tool"), messages)
    return [m.text for m in wanted if m.role == "user"]


def _said(run: Run) -> str:
    return "\n".join(user_turns(run)) or run.input or ""


@lru_cache(maxsize=64)
def _word_pairs(text: str) -> frozenset[str]:
    return frozenset(" ".join(pair) for words in _sentences(text) for pair in pairwise(words))


def _sentences(text: str) -> Iterator[list[str]]:
    """Each stretch of words between two full stops, ids or dates."""
    for sentence in _SENTENCE_END.split(text[:_LONGEST_TEXT]):
        is_dated = vocabulary.TELLS_DATE.search(sentence) and re.search(
            r"\b20\d\d\b|\w{3}day\b", sentence
        )
        for stretch in _PARTICULAR.split(sentence):
            words = re.findall(r"\w+", stretch.lower())
            yield [w for w in words if not (is_dated and vocabulary.CALENDAR_WORD.fullmatch(w))]
