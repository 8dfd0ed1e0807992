"""`bisect-divergence RUN`: the cause, how sure it is, since when, and who else was reached."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentrr.analysis.baseline.cases import is_number, phrase_of
from agentrr.analysis.baseline.derived import AGAINST, DAYS_AGO, field_name
from agentrr.analysis.baseline.explain import Baseline, OneRun
from agentrr.analysis.baseline.judge import Judgement
from agentrr.analysis.baseline.oddities import Kind, Oddity
from agentrr.analysis.baseline.results import EXTREMES
from agentrr.analysis.baseline.rules import Condition
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import Difference
from agentrr.model import Json, short_id
from agentrr.model.paths import format_path
from agentrr.model.times import format_time
from agentrr.query.scope import ListedRun
from agentrr_cli.render import terminal, wording
from agentrr_cli.render.changes import spelled
from agentrr_cli.render.comparison import print_facts, print_headline
from agentrr_cli.render.finding import Fact, describe, difference_fact
from agentrr_cli.render.rows import print_table
from agentrr_cli.render.terminal import Styled, abridge, plural

_MOST_FIELDS, _MOST_ASIDES = 3, 3
_ODDITIES = {
    Kind.FAR_VALUE: "{field} is far outside its usual range",
    Kind.OTHER_TYPE: "{field} is not of its usual type",
    Kind.PROMPT: "the system prompt changed",
    Kind.SETTING: "{field} changed",
    Kind.FAILURE: "{step} failed",
    Kind.ANSWER: "{step} gave another answer to the same call",
    Kind.FIELD: "{field} used to have another value",
    Kind.RARE: "{field} has a rare value",
}
_SETTINGS = {
    "model_version": "the model",
    "params": "a model parameter",
    "tools": "a tool's definition",
}
_GUESS = (
    "This is a guess, not a finding: the stored runs are too few, or too mixed, to bear it out."
)


def print_one_run(
    found: OneRun, baseline: Baseline, other: str, list_command: str, settings_note: str | None
) -> None:
    """`other` is how to name the counterpart."""
    finding = describe(replace(found.comparison, decisive=None), settings_note)  # for its context
    print_headline(replace(finding, headline=_headline(found, baseline)))
    print_facts(list(_cause(found, baseline)))
    print_reach(found, list_command)
    print_facts(list(_asides(found, baseline, other)))
    print_facts([fact for fact in finding.context if fact.label in ("Gaps", "Settings", "")])
    if found.comparison.strength is Strength.WEAK:
        terminal.say()
        terminal.wrap(_GUESS)


def cause_facts(found: OneRun) -> list[Fact]:
    """The cause, its evidence and its reach, for a report."""
    comparison, cause = found.comparison, found.comparison.decisive
    if found.baseline:
        return [*_cause(found, found.baseline), *_reach(found)]
    listed = [Fact("Compared with", [f"{comparison.titles[0]}, which had the same input"])]
    if cause is None or comparison.strength is Strength.NONE:
        return [*listed, Fact("Likely cause", ["none that was recorded"])]
    fact = difference_fact(comparison, cause, _titled(cause), _MOST_FIELDS, "Likely cause")
    return [*listed, fact, Fact("Evidence", [comparison.strength.value]), *_reach(found)]


def print_reach(found: OneRun, list_command: str) -> None:
    print_facts(list(_reach(found)))
    if found.reach and found.reach.others:  # not wrapped, so that it can be copied
        terminal.say(" " * 18, Styled(list_command, "cyan"))


def _reach(found: OneRun) -> Iterator[Fact]:
    reach, oddity = found.reach, found.oddity
    if reach is None or oddity is None:
        return
    if reach.first_ns is not None and oddity.is_period:
        until = (
            f", until {_time(reach.until_ns)}"
            if reach.until_ns
            else ", and still in the newest run"
        )
        bound = "" if reach.is_complete else " or earlier"
        yield Fact("Since", [_time(reach.first_ns) + bound + until])
    elif reach.first_ns is not None and reach.others:
        yield Fact("First seen", [f"{_time(reach.first_ns)}; it comes and goes"])
    count = plural(len(reach.others), "other run") if reach.others else "no other run"
    text = count if reach.is_complete else f"{count} of those compared; the store may hold more"
    if hit := len(decided_alike(found)):
        bound = "" if _is_all_judged(found) else "at least "
        text += f"; {bound}{hit:,} of them like this one, with its decision"
    yield Fact("Also reached", [text])


def baseline_document(found: OneRun, list_command: str) -> dict[str, Json]:
    """The keys that one run adds to a comparison's."""
    baseline, reach, oddity = found.baseline, found.reach, found.oddity
    is_dated = reach and oddity and oddity.is_period
    document = {
        "finding": oddity.kind.value if oddity else "same_input",
        "compared_with": list(found.twins),
        "since": _iso(reach.first_ns) if reach and is_dated else None,
        "until": _iso(reach.until_ns) if reach and is_dated else None,
        "other_runs": reach
        and {
            "count": len(reach.others),
            "complete": reach.is_complete,
            "first_seen": _iso(reach.first_ns),
            "decided_alike": decided_alike(found),
            "command": list_command,
        },
        "baseline": None,
    }
    if baseline is None:
        return document
    judgement = baseline.judgement
    alike, contrast = judgement.tallies
    return document | {
        "finding": oddity.kind.value
        if oddity
        else "case_data"
        if judgement.feature
        else "unexplained",
        "compared_with": baseline.run_ids(judgement.counterparts),
        "baseline": {
            "runs": len(baseline.cases) - 1,
            "decision": judgement.aspect.path,
            "alike_in": [_condition_document(condition) for condition in judgement.rule],
            "with_cause": alike._asdict(),
            "without_cause": contrast._asdict(),
            "p": min(judgement.p_value, 1.0),
            "not_the_cause": [_field(cleared.feature) for cleared in judgement.cleared],
        },
    }


def print_reached(found: OneRun, runs: Sequence[ListedRun]) -> None:
    hit = set(decided_alike(found))
    rows = [
        [
            short_id(run.id),
            run.name or run.session_id or "-",
            _time(run.start_ns).removesuffix(" UTC") if run.start_ns else "-",
            "yes" if {run.id, f"session:{run.session_id}"} & hit else "-",
            abridge(run.outcome or "-", max(terminal.width() - 64, 24)),
        ]
        for run in runs
    ]
    print_table(["id", "name", "started (UTC)", "like this", "outcome"], rows, fit=False)


def _headline(found: OneRun, baseline: Baseline) -> str:
    lead = f"{found.comparison.titles[1]} {_decided(found, baseline)}"
    judgement = baseline.judgement
    if judgement.feature is None:
        if (cause := found.comparison.decisive) and found.comparison.strength is Strength.WEAK:
            return f"{lead}, perhaps because of a difference at {abridge(cause.step, 60)}."
        return f"{lead}. The stored runs do not show why."
    why = _oddity(judgement.oddity) if judgement.oddity else _own_value(baseline, judgement.feature)
    hedge = {Strength.STRONG: "", Strength.MODERATE: "probably "}.get(
        judgement.strength, "perhaps "
    )
    return f"{lead}, {hedge}because {why}."


def _decided(found: OneRun, baseline: Baseline) -> str:
    aspect = baseline.judgement.aspect
    if aspect.respect == "writes":
        tools = dict.fromkeys(write.step.title for write in found.comparison.writes if not write.b)
        left_out = wording.abridged_list([tool for tool in tools if tool not in aspect.own], 3)
        called = wording.abridged_list(aspect.own, 3)
        if called and left_out:
            return f"called {called} and not {left_out}"
        return f"called {called}" if called else f"did not call {left_out or 'a tool that writes'}"
    if aspect.respect == "whole":
        return "decided as other runs did, but for the details"
    if aspect.respect == "kind":
        return f"decided {wording.abridged_list([_short(value) for value in aspect.own], 3)}"
    return f"set {aspect.path} to {_short(aspect.own[0])}"


def _cause(found: OneRun, baseline: Baseline) -> Iterator[Fact]:
    comparison, judgement = found.comparison, baseline.judgement
    cause = comparison.decisive
    if cause is None or comparison.strength is Strength.NONE:
        yield Fact("Likely cause", ["none that was recorded"])
    else:
        label = "Likely cause" if comparison.strength is not Strength.WEAK else "Possible cause"
        fact = difference_fact(comparison, cause, _titled(cause), _MOST_FIELDS, label)
        yield replace(fact, notes=[*fact.notes, *([note] for note in _usual_range(baseline))])
    evidence = _counts(judgement)
    if judgement.feature is None and comparison.strength is Strength.WEAK:
        evidence = "it rests on the closest run alone, and no field separates the stored runs"
    yield Fact("Evidence", [f"{comparison.strength.value}: {evidence}"])
    shared = dict.fromkeys(c.feature for c in judgement.rule if c.feature != judgement.feature)
    if shared:
        yield Fact("Runs like it", ["; ".join(_bounds(judgement, field) for field in shared)])
    for at, rival in enumerate(comparison.suspects[:_MOST_ASIDES]):
        yield difference_fact(comparison, rival, _titled(rival), 1, "" if at else "Fits as well")


def _counts(judgement: Judgement) -> str:
    alike, contrast = judgement.tallies
    is_amount = judgement.aspect.respect == "far_amount"
    did = "had a usual amount" if is_amount else "decided otherwise"
    if judgement.feature is None:
        like = f"{alike.otherwise:,} of {plural(alike.total, 'run')} like this one {did}"
        return f"{like}, and no recorded field tells them from it"
    without = f"{contrast.otherwise:,} of {contrast.total:,}"
    if judgement.oddity:
        with_it = f"with it, {alike.otherwise:,} of {alike.total:,} did"
        lead = f"without it, {without} runs like this one {did}"
        return f"{lead}; {with_it if alike.total else 'no other such run has it'}"
    where = _bounds(judgement, judgement.feature, is_named=False)
    inside = f"{alike.otherwise:,} of {alike.total:,}"
    return f"where {where}, {inside} runs {did}; elsewhere, {without} did"


def _asides(found: OneRun, baseline: Baseline, other: str) -> Iterator[Fact]:
    for at, oddity in enumerate(baseline.judgement.cleared[:_MOST_ASIDES]):
        text = f"{_oddity(oddity)}, but runs like this one decided the same without that"
        yield Fact("" if at else "Not the cause", [text])
    runs = plural(len(baseline.cases) - 1, "run")
    closest = f"the closest that decided otherwise is {other}, whose values come first"
    yield Fact("Compared with", [f"{runs} of this agent; {closest}"])
    yield Fact("Decision", [wording.decision_line(found.comparison)])


def _titled(origin: Difference) -> list[Styled]:
    return [Styled(abridge(origin.step, 120), "bold"), Styled(f"  {origin.cause}", "yellow")]


def _usual_range(baseline: Baseline) -> Iterator[str]:
    oddity = baseline.judgement.oddity
    if oddity and oddity.kind is Kind.FAR_VALUE:
        column = baseline.table[oddity.feature]
        usual = [column[at] for at in oddity.lacking if is_number(column[at])]
        yield f"usually {min(usual):,} to {max(usual):,}, in {plural(len(usual), 'run')}"


def _oddity(oddity: Oddity) -> str:
    step, cause, _ = oddity.feature
    field = _SETTINGS.get(cause) if oddity.kind is Kind.SETTING else _field(oddity.feature)
    return _ODDITIES[oddity.kind].format(field=field, step=abridge(step, 60))


def _own_value(baseline: Baseline, feature: Feature) -> str:
    value = baseline.table[feature][0]
    if phrase_of(feature):
        return _says(feature, value)
    return f"of its own data: {_has(feature, _short(value))}"


def _bounds(judgement: Judgement, feature: Feature, is_named: bool = True) -> str:
    """What the rule asks of one field."""
    values = {c.relation: c.value for c in judgement.rule if c.feature == feature}
    if phrase_of(feature):
        return _says(feature, values["is"])
    relation, value = next(iter(values.items()))
    text = f"{'' if relation == 'is' else relation + ' '}{_short(value)}"
    if values.keys() == {"at least", "at most"}:
        text = f"{values['at least']} to {values['at most']}"
    return _has(feature, text, is_named)


def _says(feature: Feature, does: bool) -> str:
    who = "the prompt" if feature[1] == "prompt" else "the user"
    return f'{who} {"says" if does else "does not say"} "{phrase_of(feature)}"'


def _condition_document(condition: Condition) -> dict[str, Json]:
    step, _, keys = condition.feature
    if phrase := phrase_of(condition.feature):
        relation = "says" if condition.value else "does not say"
        return {"step": step, "path": "input", "relation": relation, "value": phrase}
    found = {"relation": condition.relation, "value": condition.value}
    return {"step": step, "path": format_path(keys)} | found


def _field(feature: Feature) -> str:
    step, cause, keys = feature
    if keys[-2:-1] == ("numbers",):
        return f"figure {int(keys[-1]) + 1} in {field_name((step, cause, keys[:-2]))}"
    for extreme in EXTREMES.keys() & keys:
        return f"the {extreme} {field_name(feature).replace(f'.{extreme}', '[*]', 1)}"
    return field_name((step, cause, ("input",)) if phrase_of(feature) else feature)


def _has(feature: Feature, value: str, is_named: bool = True) -> str:
    """That a field has a value, in words."""
    step, cause, keys = feature
    if keys[-2:-1] == (AGAINST,):
        side = value.strip('"')
        return f"{_field((step, cause, keys[:-2]))} is {side} {keys[-1]}"
    if keys[-1] == DAYS_AGO:
        feature, value = (step, cause, keys[:-1]), f"{value} days before the run"
    return f"{_field(feature) if is_named else 'it'} is {value}"


def decided_alike(found: OneRun) -> list[str]:
    """The other runs that have the cause, are like this one, and decided as it did."""
    if found.baseline is None or found.oddity is None:
        return []
    judgement = found.baseline.judgement
    return found.baseline.run_ids(
        frozenset(a for a in judgement.alike if judgement.aspect.agrees[a])
    )


def _is_all_judged(found: OneRun) -> bool:
    return bool(found.reach and found.oddity and len(found.oddity.having) > len(found.reach.others))


def _short(value: Json) -> str:
    text = abridge(spelled(value), 40)
    return f'"{text}"' if " " in text and text[0] not in '"[{' else text


def _iso(nanoseconds: int | None) -> str | None:
    return None if nanoseconds is None else format_time(nanoseconds)


def _time(nanoseconds: int) -> str:
    return format_time(nanoseconds)[:19].replace("T", " ") + " UTC"
