"""Propose the rules by which one feature could mark bad runs, from the counts in `work.counts`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agentrr.analysis.cohorts.fields import value_from
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.analysis.cohorts.phrases import SAMPLE, best_phrases
from agentrr.diff.vocabulary import ID_WORDS
from agentrr.model import Json
from agentrr.query.database import Database
from agentrr.text.jsontext import text_of
from agentrr.text.words import name_words

RuleKind: TypeAlias = Literal["departs", "is", "or less", "or more", "has", "lacks"]

_MOST_VALUES = 12


@dataclass(frozen=True)
class Rule:
    feature: int
    kind: RuleKind
    operand: Json = None  # the value, the threshold or the phrase
    value: int | None = None  # of the operand, as the tables have it
    number: float | None = None
    tries: int = 1  # how many rules were tried to find this one
    choices: int = 1  # for a phrase, how many it was chosen from. Other fields need not pay for it

    def __str__(self) -> str:
        if self.kind == "departs":
            return "differs from every good run of its task"
        if self.is_phrase:
            return f'{self.kind} "{self.operand}"'
        return f"is {text_of(self.operand)}" + ("" if self.kind == "is" else f" {self.kind}")

    @property
    def is_phrase(self) -> bool:
        return self.kind in ("has", "lacks")

    @property
    def obscurity(self) -> int:
        """Of rules that fit equally well, a short value reads best, and then a phrase."""
        if self.kind == "departs":
            return 3
        if self.is_phrase:
            return 1
        return 2 if "… (" in str(self) or "#" in str(self) else 0


# Adds `text` to the rows of `chosen`.
TEXT_OF = """
    JOIN (SELECT value, any_value(text) AS text FROM work.fields SEMI JOIN chosen USING (value)
        GROUP BY value) USING (value)"""

_COMMON_VALUES = f"""
    WITH chosen AS (
        SELECT feature, value, number, sum(bad) AS bad, min(first_bad) AS first_bad
        FROM work.counts ANTI JOIN work.texts USING (feature) WHERE bad > 0
        GROUP BY feature, value, number HAVING sum(bad) > 1
        QUALIFY row_number() OVER (PARTITION BY feature ORDER BY sum(bad) DESC, min(first_bad))
            <= {_MOST_VALUES})
    SELECT feature, value, number, text FROM chosen {TEXT_OF} ORDER BY bad DESC, first_bad"""

# Whole numbers that rise from run to run, as tickets do, only tell the time.
_SERIALS = """
    SELECT feature FROM (
        SELECT feature,
            whole > lag(whole IGNORE NULLS) OVER (PARTITION BY feature ORDER BY run) AS rises
        FROM (
            SELECT feature, run, CASE WHEN number = floor(number) THEN number END AS whole
            FROM work.tested SEMI JOIN (FROM work.counts WHERE number IS NOT NULL) USING (feature)
            WHERE list_contains(?::INT[], feature)))
    GROUP BY feature HAVING count(*) FILTER (rises) >= 0.75 * count(*)"""

# The cut at which the share of bad runs most exceeds that of good ones, from below and from above.
_THRESHOLDS = f"""
    WITH numbers AS (
        SELECT feature, number, min(value) AS value, sum(good) AS good, sum(bad) AS bad
        FROM work.counts WHERE number IS NOT NULL GROUP BY ALL
    ), cuts AS (
        SELECT feature, (value, number) AS below, lead((value, number)) OVER rising AS above,
            sum(bad) OVER rising * sum(good) OVER whole
                - sum(good) OVER rising * sum(bad) OVER whole AS gain, number
        FROM numbers
        WINDOW whole AS (PARTITION BY feature), rising AS (PARTITION BY feature ORDER BY number)
        QUALIFY above IS NOT NULL AND sum(good) OVER whole > 0 AND sum(bad) OVER whole > 0
    ), best AS (
        SELECT feature, count(*) AS tries, unnest(['or less', 'or more']) AS kind,
            unnest([arg_min(below, (-gain, number)), arg_min(above, (gain, number))]) AS cut
        FROM cuts GROUP BY feature HAVING count(*) > 1
    ), chosen AS (SELECT feature, kind, tries, cut[1] AS value, cut[2] AS number FROM best)
    SELECT feature, kind, tries, value, number, text FROM chosen {TEXT_OF} ORDER BY kind"""

_SAMPLES = f"""
    WITH chosen AS (
        SELECT feature, is_bad, unnest(arg_min({{run: run, value: value}}, hash(run), {SAMPLE}),
            recursive := true)
        FROM work.tested SEMI JOIN work.texts USING (feature) GROUP BY feature, is_bad)
    SELECT feature, list(text ORDER BY run) FILTER (NOT is_bad),
        list(text ORDER BY run) FILTER (is_bad)
    FROM chosen {TEXT_OF} GROUP BY feature"""


def propose(database: Database, features: Sequence[Feature]) -> Iterator[Rule]:
    """The rules that name a value, the plainest first."""
    for feature, value, number, text in database.rows(_COMMON_VALUES):
        yield Rule(feature, "is", value_from(text, number), value)
    suspects = [number for number, feature in enumerate(features) if _may_be_serial(feature)]
    serials = {feature for (feature,) in database.rows(_SERIALS, [suspects])}
    for feature, kind, tries, value, number, text in database.rows(_THRESHOLDS):
        if feature not in serials:
            yield Rule(feature, kind, value_from(text, number), value, number, tries)
    for feature, good, bad in database.rows(_SAMPLES):
        for phrase in best_phrases(good, bad):
            verb: RuleKind = "has" if phrase.is_in_bad else "lacks"
            yield Rule(feature, verb, phrase.words, choices=phrase.tries)


def _may_be_serial(feature: Feature) -> bool:
    _, cause, keys = feature
    return cause in ("input", "prompt") or (
        bool(keys) and name_words(str(keys[-1]))[-1] in ID_WORDS
    )
