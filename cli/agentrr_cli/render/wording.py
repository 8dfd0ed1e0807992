"""The sentences that describe a comparison. finding.py puts them in order."""

from collections import Counter
from collections.abc import Sequence

from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import BY_THE_MODEL, OUTCOME, Difference
from agentrr.compare.environment import token_odds
from agentrr.compare.gaps import NOT_COMPARED, Gap
from agentrr.compare.runs import Comparison
from agentrr.diff.fields import Change
from agentrr.diff.level import Level
from agentrr.model.gaps import UNREAD
from agentrr.text.jsontext import text_of
from agentrr_cli.render.changes import spelled
from agentrr_cli.render.terminal import abridge, plural

_LEVEL_SCOPES = {Level.ACTIONS: " in their actions", Level.DECISION: " in their decision"}


def abridged_list(names: Sequence[str], limit: int = 6) -> str:
    """At most `limit` entries, of which the last may be a count of the rest."""
    if len(names) <= limit:
        return ", ".join(names)
    return f"{', '.join(names[: limit - 1])} and {len(names) - limit + 1:,} more"


def headline(comparison: Comparison) -> str:
    a, b = comparison.titles
    decision = comparison.decision
    if decision.changed and decision.by_writes and comparison.writes:
        write = comparison.writes[0]
        tool = abridge(write.step.title, 60)
        if write.a and write.b:
            return f"{a} and {b} called {tool} with other arguments."
        side = int(write.b is not None)
        did, other = (b, a) if side else (a, b)
        made = (decision.b, decision.a)[side]
        if made and any(step.title == write.step.title for step in made.steps):
            return f"{did} made a call of {tool} that {other} did not."
        calls = (comparison.b, comparison.a)[side].steps
        tried = any(step.title == write.step.title for step in calls)
        ending = f"which did not succeed in {other}" if tried else f"and {other} did not"
        return f"{did} called {tool}, {ending}."
    if decision.changed:
        stated = [c for c in decision.changes if c.path[0] == "decision"] or decision.changes
        if len(stated) == 1 and stated[0].op == "changed":
            first, second = (abridge(spelled(value), 60) for value in (stated[0].a, stated[0].b))
            field = str(stated[0].path[0])
            if field in ("decision", "outcome"):
                return f"{a} decided {first}, {b} decided {second}."
            return f"{field} is {first} in {a} and {second} in {b}."
        return f"{a} and {b} decided differently."
    if comparison.differs_unread and not comparison.differences:
        return f"{a} and {b} differ in content that was not read."
    if comparison.differs:
        if decision.changed is None:
            return f"{a} and {b} differ; whether the decision did is not known."
        return f"{a} and {b} differ, but the decision held."
    scope = _LEVEL_SCOPES.get(comparison.options.level, "")
    if any(gap.code in (UNREAD, NOT_COMPARED) for gap in comparison.gaps):
        return f"The steps of {a} and {b} match{scope}, but some of their content is in no step."
    if comparison.gaps:
        return f"{a} and {b} do not differ{scope}, as far as they were recorded."
    return f"{a} and {b} do not differ{scope}."


def fork_warnings(comparison: Comparison) -> list[str]:
    runs = zip((comparison.a, comparison.b), comparison.titles, strict=True)
    return [fork_warning(title) for run, title in runs if run.origin == "forked"]


def fork_warning(title: str) -> str:
    return f"{title} is a fork, not production evidence."


def decision_line(comparison: Comparison) -> str:
    """What was taken as the decision, and what became of it."""
    decision, path = comparison.decision, comparison.options.decision
    if decision.changed is None:
        return f"not known: {decision.why_unknown}"
    if decision.by_writes and (comparison.writes or not decision.changed):
        return _writes_line(comparison)
    basis = "as chosen" if path else "the outcome's short fields"
    if decision.changed:
        return f"{abridged_list([old_and_new(change) for change in decision.changes], 4)} ({basis})"
    fields = decision.b.fields if decision.b else {}
    if not fields:
        return "the outcome is the same prose in both"
    listed = [f"{key}: {abridge(spelled(value), 40)}" for key, value in fields.items()]
    return f"{abridged_list(listed, 4)} in both ({basis})"


def _writes_line(comparison: Comparison) -> str:
    decision = comparison.decision
    sides = [[s.title for s in side.steps] if side else [] for side in (decision.a, decision.b)]
    a, b = (counted_list(side) or "no write" for side in sides)
    what = f"{a} → {b}" if a != b else f"{a}, with other arguments" if decision.changed else ""
    guessed = (
        ", guessed from their names"
        if any(map(comparison.effects.is_guess, sides[0] + sides[1]))
        else ""
    )
    return f"{what or f'{b} alike in both'} (the writes that succeeded{guessed})"


def counted_list(names: Sequence[str], limit: int = 4) -> str:
    counts = Counter(abridge(name, 60) for name in names)
    return abridged_list(
        [name if n == 1 else f"{name} ({n:,})" for name, n in counts.items()], limit
    )


def whose_label(comparison: Comparison, labels: tuple[str | None, str | None]) -> str:
    """What follows a step's label, unless both runs have the step under that label."""
    (a, b), (title_a, title_b) = labels, comparison.titles
    if a and b:
        return "" if a == b else f" in {title_b} ({abridge(a, 120)} in {title_a})"
    return f" in {title_b if b else title_a}"


def evidence_line(comparison: Comparison) -> str:
    if comparison.uses:
        use = comparison.uses[0]
        values = [abridge(u.value, 40) for u in comparison.uses if u[1:3] == use[1:3]]
        where = "the answer" if use.step == OUTCOME else abridge(use.step, 120)
        values = list(dict.fromkeys(values))
        verb = "turns" if len(values) == 1 else "turn"
        where += f" of {comparison.titles[use.side]}"
        traced = f"{comparison.strength}: {abridged_list(values, 3)} {verb} up in {where}"
        is_strong = comparison.strength is Strength.STRONG
        return traced if is_strong else f"{traced}, but another suspect may matter as much"
    if comparison.stored_runs:
        runs = plural(comparison.stored_runs, "other run")
        if comparison.strength is Strength.WEAK:
            return f"weak: it is unusual among {runs} of this agent, and too few have it to tell"
        return f"{comparison.strength}: in {runs} of this agent, the decision goes with it"
    if comparison.strength is Strength.MODERATE:
        return "moderate: no other recorded change could matter, but no value of it turns up later"
    if comparison.strength is Strength.WEAK:
        rival = (
            "the user's wording differs too"
            if comparison.is_reworded
            else "there are other suspects"
        )
        return f"weak: no value of it turns up later, and {rival}"
    return "none: these recordings do not show why"


def old_and_new(change: Change) -> str:
    old = "absent" if change.op == "added" else abridge(spelled(change.a), 40)
    new = "absent" if change.op == "dropped" else abridge(spelled(change.b), 40)
    return f"{change.path[0]}: {old} → {new}"


def gap_line(comparison: Comparison, gap: Gap) -> str:
    names = dict(zip("ab", comparison.titles, strict=True))
    where = [f"in {names[gap.runs[0]]}"] if len(gap.runs) == 1 else []
    where += (
        [f"at {abridged_list(gap.steps, 4)}"] if gap.steps and gap.code != "no_tool_spans" else []
    )
    return f"{gap.message} ({', '.join(where)})" if where else gap.message


def masked_line(comparison: Comparison) -> str | None:
    masked = comparison.masked
    if not masked:
        return None
    count = plural(sum(masked.values()), "value")
    return f"{count} ({abridged_list(list(masked), 7)}); see --level exact"


def environment_line(comparison: Comparison) -> str | None:
    listed = [
        f"{item.key} {abridge(text_of(item.a), 70)} → {abridge(text_of(item.b), 70)}"
        for item in comparison.environment
    ]
    return "; ".join(listed[:8]) if listed and comparison.differs else None


def odds_line(comparison: Comparison, origin: Difference) -> str | None:
    """How likely the model thought each run's token, if log probabilities were recorded."""
    odds = token_odds(origin)
    if odds is None:
        return None
    title = comparison.titles["ab".index(odds.run)]
    lead = f"in {title} the model gave {odds.chosen!r} {odds.chosen_probability:.1%}"
    if odds.other_probability is None:
        return f"{lead}; {odds.other!r} was not among the recorded alternatives"
    return f"{lead} and {odds.other!r} {odds.other_probability:.1%}"


def caution(comparison: Comparison) -> str | None:
    """How far the likely cause can be trusted."""
    if comparison.decisive is None:
        return None
    masked = comparison.masked_content
    if comparison.decisive.cause in BY_THE_MODEL and masked:
        return (
            "The real cause may be in what was not recorded, or in a value masked as noise "
            f"({abridged_list(masked, 4)}); --level exact shows those."
        )
    if any(gap.code != "no_tool_spans" for gap in comparison.gaps):
        return "The real cause may be hidden by what was not recorded; see the gaps."
    if any(suspect.is_suspect and not suspect.is_ordinary for suspect in comparison.suspects):
        return "Recordings alone cannot rule out the other suspects; only re-running can."
    return None
