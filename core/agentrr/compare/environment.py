"""What is shown beside a finding: the settings both runs share, their environments, the odds."""

import math
from collections.abc import Sequence

import msgspec

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import BY_THE_MODEL, Difference
from agentrr.diff import vocabulary
from agentrr.model import Json, Run, gaps
from agentrr.text.jsontext import loads, text_of


class EnvironmentChange(msgspec.Struct):
    key: str
    a: Json
    b: Json


class TokenOdds(msgspec.Struct):
    """Where two replies part, and how likely the model of one run found each token."""

    run: str
    chosen: str
    chosen_probability: float
    other: str
    other_probability: float | None  # None if it was not among the recorded alternatives


def shared_settings(pairs: Sequence[StepPair], differences: Sequence[Difference]) -> list[str]:
    """Only what both runs recorded at the first model call, and that never differs."""
    calls = (pair for pair in pairs if pair.is_in_both and pair.step.kind == "llm")
    pair = next(calls, None)
    if pair is None or pair.a is None or pair.b is None:
        return []
    a, b = pair.a, pair.b
    paths = {change.path[:2] for difference in differences for change in difference.changes}
    changed = {str(path[0]) for path in paths} | {".".join(map(str, path)) for path in paths}
    causes = {difference.cause for difference in differences}
    is_whole = set(a.gaps + b.gaps).isdisjoint((gaps.CUT_INPUT, gaps.DROPPED, gaps.REDACTED))
    inherited = (c for d in differences if d.pair is pair and d.cause is None for c in d.changes)
    same = []
    if is_whole and a.history and b.history and all(c.path[0] != "input" for c in inherited):
        roles = [{message.role for message in own.messages()} for own in (a.history, b.history)]
        for name, role in (("input", "user"), ("prompt", "system")):
            if role in roles[0] & roles[1] and name not in causes:
                same.append(name)
    if a.tools and b.tools and is_whole and "tools" not in changed:
        same.append("tools")
    for name in ("response_model", "model"):
        if getattr(a, name) and getattr(b, name):
            if getattr(a, name) == getattr(b, name) and name not in changed:
                same.append(f"model {getattr(a, name)}")
            break
    first, second = a.params or {}, b.params or {}
    for key in ("temperature", "top_p", "seed"):
        if key in first and first[key] == second.get(key) and f"params.{key}" not in changed:
            same.append(f"{key} {text_of(first[key]).removesuffix('.0')}")
    return same


def environment(a: Run, b: Run) -> list[EnvironmentChange]:
    first, second = _environment(a), _environment(b)
    changed = (key for key in first if key in second and first[key] != second[key])
    return [EnvironmentChange(key, first[key], second[key]) for key in changed]


def _environment(run: Run) -> dict[str, Json]:
    values = dict(run.attributes)
    for step in run.steps:
        values |= {key: value for key, value in step.attributes.items() if key not in values}
    found = {key: value for key, value in values.items() if vocabulary.ENVIRONMENT_KEY.search(key)}
    if scopes := sorted({step.scope for step in run.steps if step.scope and step.kind == "llm"}):
        found["instrumentation"] = ", ".join(scopes)
    return found


def token_odds(origin: Difference) -> TokenOdds | None:
    """From log probabilities: at the first token that differs."""
    a, b = (origin.pair.a, origin.pair.b) if origin.pair else (None, None)
    if origin.cause not in BY_THE_MODEL or not (a and b and a.logprobs and b.logprobs):
        return None
    pairs = zip(loads(a.logprobs), loads(b.logprobs), strict=False)
    parting = next(((x, y) for x, y in pairs if x["token"] != y["token"]), None)
    if parting is None:
        return None
    x, y = parting
    in_b = x["token"] in y["top"] or y["token"] not in x["top"]
    name, own, other = ("b", y, x) if in_b else ("a", x, y)
    chosen = _probability(own["logprob"])
    if chosen is None:
        return None
    rival = _probability(own["top"].get(other["token"]))
    return TokenOdds(name, str(own["token"]), chosen, str(other["token"]), rival)


def _probability(logprob: Json) -> float | None:
    return math.exp(min(logprob, 0)) if isinstance(logprob, int | float) else None
