"""Hold a case's particulars fixed: give the good run the bad run's name, address and ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from agentrr.analysis.baseline.explain import OneRun
from agentrr.compare.causes.explain import Strength
from agentrr.compare.particulars import paired_by_shape
from agentrr.compare.runs import Comparison, compare
from agentrr.decision.identity import case_ids, is_identity
from agentrr.diff.fields import Change
from agentrr.errors import AgentrrError
from agentrr.model import History, Message, Part, Run, Span, unseen_links
from agentrr.text.structure import parse_payload

_Struct = TypeVar("_Struct", Run, Span, Part)


@dataclass(frozen=True)
class Suspicion:
    """What an experiment is to test."""

    comparison: Comparison  # its likely cause and that cause's rivals are the suspects
    good: Run  # run a with run b's particulars. Each of its spans has its original's `pos`
    particulars: list[Change]  # empty if the two runs are of one case
    is_from_baseline: bool = False  # then the other differences of the two runs are no suspects
    decision_path: str | None = None  # the part of the decision that the baseline explains

    @classmethod
    def of_pair(cls, comparison: Comparison) -> "Suspicion":
        if not (particulars := _particulars(comparison)):
            return cls(comparison, comparison.a, [])
        good = _renamed_run(comparison.a, _renamer(particulars))
        return cls(compare(good, comparison.b, comparison.options), good, particulars)

    @classmethod
    def of_one_run(cls, found: OneRun) -> "Suspicion":
        comparison = found.comparison
        if found.baseline is None:
            return cls.of_pair(comparison)
        if comparison.strength is Strength.NONE:
            raise AgentrrError(
                f"the store shows no cause to test for {comparison.b.title}; name a good run too"
            )
        particulars = _particulars(comparison)
        good = _renamed_run(comparison.a, _renamer(particulars)) if particulars else comparison.a
        return cls(comparison, good, particulars, True, found.baseline.judgement.aspect.path)

    @property
    def is_other_case(self) -> bool:
        return bool(self.particulars) or self.is_from_baseline

    def renamed(self, text: str) -> str:
        return _renamer(self.particulars)(text) if self.particulars else text

    def names_case(self, step: Span) -> bool:
        """Whether a step of the bad run is about its case, as the look-up of its order is."""
        text = f"{step.input} {step.output}"
        return any(re.search(_whole(str(change.b)), text) for change in self.particulars)


def _particulars(comparison: Comparison) -> list[Change]:
    """Beyond a comparison's: one customer's two orders are two cases as well."""
    named = (case_ids(run).named for run in (comparison.a, comparison.b))
    found: dict[str, Change] = {}
    for change in (*comparison.particulars, *_looked_up(comparison), *paired_by_shape(*named)):
        if all(str(change.b) != str(other.b) for other in found.values()):
            found.setdefault(str(change.a), change)
    return list(found.values())


def _looked_up(comparison: Comparison) -> Iterator[Change]:
    """The ids that each run's input gave, and the other's did not, and that a tool was asked."""
    inputs = comparison.a.input or "", comparison.b.input or ""
    for pair in comparison.pairs:
        if not (pair.a and pair.b and pair.a.kind == "tool"):
            continue
        a, b = (parse_payload(step.input or "{}") for step in (pair.a, pair.b))
        for key in (k for k in a if k in b) if isinstance(a, dict) and isinstance(b, dict) else ():
            places = [[bool(re.search(_whole(str(v[key])), t)) for t in inputs] for v in (a, b)]
            if is_identity(key, b[key]) and places == [[True, False], [False, True]]:
                yield Change((key,), a[key], b[key])


def _whole(value: str) -> str:
    """A pattern for the value where it is no part of a longer word or of a decimal number."""
    return rf"(?:(?<=\\[nt])|(?<![^\W_]))(?<!\d\.){re.escape(value)}(?![^\W_]|\.\d)"


def _renamer(particulars: Sequence[Change]) -> Callable[[str], str]:
    names = {str(change.a): str(change.b) for change in particulars}
    pattern = re.compile("|".join(map(_whole, sorted(names, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: names[found[0]], text)


def _renamed_run(run: Run, rename: Callable[[str], str]) -> Run:
    def renamed(item: _Struct, *fields: str) -> _Struct:
        texts = {name: rename(text) for name in fields if (text := getattr(item, name))}
        return msgspec.structs.replace(item, **texts)

    def parts(old: Sequence[Part]) -> tuple[Part, ...]:
        return tuple(renamed(part, "content") for part in old)

    links: dict[History, History] = {}
    copy = renamed(run, "input", "outcome")
    copy.spans = [renamed(span, "input", "output", "error") for span in run.spans]
    for span in copy.spans:
        for link in unseen_links(span.history, links):
            message = Message(link.message.role, parts(link.message.parts))
            links[link] = History(link.previous and links[link.previous], message, link.length)
        span.history = span.history and links[span.history]
        span.reply = span.reply and parts(span.reply)
        span.attributes = {
            k: rename(v) if isinstance(v, str) else v for k, v in span.attributes.items()
        }
        if span.kind == "llm":
            span.wire = None  # a stream may have an id in pieces
    return copy
