"""Number and label the decisions of the chosen runs, by the rule that `diff` uses.

Where most runs have fields, an answer that is all prose is a decision of its own.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from agentrr.analysis.decision_runs import reduced_runs, stored_effects
from agentrr.compare.settings import CompareChoices, merge_choices
from agentrr.decision.normal_form import Decided, NormalForm, normal_forms
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.query.database import Database
from agentrr.settings import Settings
from agentrr.text.jsontext import loads, text_of


@dataclass(frozen=True)
class Decisions:
    labels: list[str]  # by the number in `work.decisions`
    fields: list[str]  # the paths that they were read from, most common first
    by_writes: bool


def decision_options(
    decision: str | None, settings: Settings | None
) -> tuple[CompareOptions, Path | None]:
    """`--decision` merged with the settings, and their file if it bears on the decision."""
    merged = merge_choices(CompareChoices(decision=decision), settings)
    is_used = merged.from_file.decision or (merged.from_file.ignore and not decision)
    return merged.options, merged.file if is_used else None


def keep_decisions(database: Database, options: CompareOptions) -> Decisions:
    """Make `work.decisions`: run_id and decision, for the chosen runs that have one."""
    path, effects = options.decision, stored_effects(database, options)
    group = {
        key: Decided.of(run, options, effects, count)
        for key, run, count in reduced_runs(database, path, effects)
    }
    found = normal_forms(list(group.values()), options)
    numbers: dict[frozenset[tuple[str, str]], int] = {}
    forms: list[NormalForm] = []
    number_by_key: dict[int, int] = {}
    uses: Counter[str] = Counter()
    for key, form in zip(group, found.forms, strict=True):
        if form is not None:
            number_by_key[key] = numbers.setdefault(frozenset(form.items()), len(forms))
            if number_by_key[key] == len(forms):
                forms.append(form)
            uses.update(dict.fromkeys(form, group[key].runs))
    recorded = [decided.decision for decided in group.values() if decided.decision]
    if path is not None and recorded and not any(decision.fields for decision in recorded):
        raise AgentrrError(f"--decision {path.text}: none of the runs has it")
    columns = {
        "key": pa.array(list(number_by_key), pa.uint64()),
        "decision": pa.array(list(number_by_key.values()), pa.int64()),
    }
    database.keep_table("decided", pa.table(columns))
    database.keep(
        "decisions", "SELECT run_id, decision FROM work.reduced JOIN work.decided USING (key)"
    )
    absent = "(no write)" if found.by_writes else "(prose only)" if path is None else "(none)"
    labels = [_label(form, named=found.by_writes or len(uses) > 1) or absent for form in forms]
    counts = Counter(labels)
    for at, form in enumerate(forms):
        if counts[labels[at]] > 1:  # 1 and "1" are two decisions, and must not read the same
            labels[at] = text_of({name: loads(value) for name, value in form.items()})
    return Decisions(labels, [name for name, _ in uses.most_common()], found.by_writes)


def _label(form: NormalForm, named: bool) -> str:
    texts = {name: text_of(loads(form[name])) or '""' for name in sorted(form)}
    return ", ".join(f"{name}={text}" if named else text for name, text in texts.items())
