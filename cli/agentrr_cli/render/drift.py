"""Drift in words, for the terminal and for the report on a store."""

from pathlib import Path

from agentrr.analysis.drift import agreement
from agentrr.analysis.drift.buckets import DriftRequest
from agentrr.analysis.drift.gate import Gate
from agentrr.analysis.drift.summary import Drift
from agentrr.model import short_id
from agentrr_cli import options
from agentrr_cli.render import terminal
from agentrr_cli.render.figures import decisions_text, interval, percent
from agentrr_cli.render.path_tree import print_node
from agentrr_cli.render.terminal import Piece, Styled, plural
from agentrr_cli.render.variants import left_out_text, print_variants


def print_drift(found: Drift, request: DriftRequest, store: Path, limit: int) -> None:
    terminal.wrap(Styled(headline(found, request), "bold"))
    for note in notes(found, request):
        terminal.wrap(note)
    terminal.say()
    if found.comparison:
        print_variants(found.comparison)
    else:
        terminal.field("Decision", agreement_text(found.decision, "decision"))
        if found.decision_fields:
            terminal.field("", decisions_text(found.decisions, found.runs))
        terminal.field("Tool path", agreement_text(found.path, "path"))
        for at, line in enumerate(success_lines(found.success) if found.success else []):
            terminal.field("" if at else "Success", line)
    listed = task_lists(found)
    for heading, tasks in listed.items():
        _print_tasks(heading, tasks, limit)
    if found.tree and (found.tree.steps or found.tree.children):
        terminal.say()
        terminal.say(Styled("Paths taken", "bold"), " (a + b: side by side)")
        print_node(found.tree, found)
    if found.gate:
        terminal.say()
        terminal.field("Gate", *_gate_text(found.gate, found))
    pairs = (task.examples for tasks in listed.values() for task in tasks if task.examples[1:])
    if pair := next(pairs, None):
        chosen = ["--decision", request.options.decision.text] if request.options.decision else []
        words = ["bisect-divergence", *map(short_id, pair), *chosen]
        terminal.suggest(options.command_line(store, *words))


def headline(found: Drift, request: DriftRequest) -> str:
    tasks = plural(found.tasks, "task")
    return f"{plural(found.runs, 'run')} of {tasks}, by {request.by or 'input'}."


def notes(found: Drift, request: DriftRequest) -> list[str]:
    """What was taken as the decision, and which runs do not count."""
    lines = []
    if request.options.decision:
        source = f", as {found.settings} says" if found.settings else ""
        lines.append(f"The decision is {request.options.decision.text}{source}.")
    elif found.decision_fields:
        fields = terminal.abridge(", ".join(found.decision_fields), 120)
        basis = "writes that succeeded" if found.decided_by_writes else "outcome's short fields"
        lines.append(f"The decision is the {basis}: {fields}.")
    prose = "" if request.options.decision else " (unrecorded or all prose; see --decision)"
    for count, noun, why in (
        (found.partial_runs, "partial run", "left out: the edge of an export cut them"),
        (found.forks_left_out, "forked run", "left out; --include-forks counts them"),
        (found.runs_without_task, "run", f"without {request.by or 'input'}, and so in no task"),
        (found.single_run_tasks, "task", "with one run, and so nothing to agree with; see --by"),
        (found.runs_without_decision, "run", f"without a decision{prose}"),
        (found.runs_without_path, "run", "without a recorded tool path"),
    ):
        if count:
            lines.append(f"{plural(count, noun)} {why}.")
    return lines


def agreement_text(agreed: agreement.Agreement | None, noun: str) -> str:
    if agreed is None:
        return f"not known: no task has two runs with a {noun}"
    return (
        f"{percent(agreed.runs.rate)} of {plural(agreed.runs.total, 'run')} agree with their "
        f"task's most common {noun} ({interval(agreed.runs)}). Pairs that agree: "
        f"{agreed.agreeing_pairs:,} of {agreed.pairs:,}. Tasks where all do: "
        f"{agreed.unanimous_tasks:,} of {agreed.tasks:,}."
    )


def success_lines(success: agreement.SuccessRates) -> list[str]:
    rate = success.runs
    unknown = f"; not known for {success.unknown:,} more" if success.unknown else ""
    passed = f"{percent(rate.rate)} of {plural(rate.total, 'run')} passed ({interval(rate)})"
    if not success.pass_k:
        return [passed + unknown]
    every = success.pass_k[0].tasks
    values = (
        f"pass^{p.k}={p.value:.3f}" + (f" ({plural(p.tasks, 'task')})" if p.tasks < every else "")
        for p in success.pass_k
    )
    tasks = (
        f"Tasks: {success.always_pass:,} always pass, {success.sometimes_fail:,} sometimes fail, "
        f"{success.always_fail:,} always fail"
    )
    return [passed + unknown, "  ".join(values), tasks]


def task_lists(found: Drift) -> dict[str, list[agreement.InconsistentTask]]:
    tasks = found.unsteady_tasks
    lists = {
        "Always fail": [task for task in tasks if task.failed and not task.passed],
        "Sometimes fail": [task for task in tasks if task.failed and task.passed],
        "Decided differently": [
            task for task in tasks if not task.failed and agreement.minority_runs(task)
        ],
    }
    lists = {heading: listed for heading, listed in lists.items() if listed}
    return lists or ({"Took different paths": tasks} if tasks else {})


def task_text(task: agreement.InconsistentTask) -> str:
    parts = []
    if task.failed:
        parts.append(f"{task.failed:,} of {task.failed + (task.passed or 0):,} failed")
    if agreement.minority_runs(task):
        parts.append(decisions_text(task.decisions, task.runs, 2))
    if task.paths > 1:
        parts.append(plural(task.paths, "path"))
    return "; ".join(parts)


def _print_tasks(heading: str, tasks: list[agreement.InconsistentTask], limit: int) -> None:
    terminal.say()
    more = f", the first {limit}; see --limit" if len(tasks) > limit else ""
    terminal.say(Styled(heading, "bold"), f" ({plural(len(tasks), 'task')}{more})")
    titles = [" ".join(task.task.split()) or '""' for task in tasks[:limit]]
    column = max(map(terminal.cells, titles))
    for task, title in zip(tasks, titles, strict=False):
        runs = Styled("  " + " ".join(map(short_id, task.examples)), "dim")
        if column <= 16:
            terminal.wrap(task_text(task), runs, lead=f"  {terminal.pad(title, column)}  ")
        else:
            terminal.say("  ", terminal.abridge(title, terminal.width() - 2))
            terminal.wrap(task_text(task), runs, lead=" " * 6)


def shortfall(gate: Gate, found: Drift) -> str:
    """Why the runs are too few for a verdict."""
    if gate.divergence is None:
        return f"none has a {gate.measure} to compare"
    if gate.runs >= gate.runs_needed:
        if gate.unknown < max(gate.too_rare, gate.on_other_tasks):
            return left_out_text(gate, gate.measure)
        whose = "more of the candidate's" if found.comparison else "of the"
        return f"{percent(gate.unknown)} {whose} runs recorded no {gate.measure}"
    side = " on each side" if found.comparison else ""
    return f"{gate.runs:,} of the {gate.runs_needed:,} needed{side} (--min-runs)"


def _gate_text(gate: Gate, found: Drift) -> list[Piece]:
    share = "not known" if gate.divergence is None else percent(gate.divergence)
    measured = f"{gate.measure} divergence {share}, limit {percent(gate.limit)}"
    if gate.verdict == "too_few_runs":
        return [Styled("too few runs", "yellow"), f": {shortfall(gate, found)}; {measured}"]
    failed = gate.verdict == "failed"
    is_close = not gate.beyond_chance and (failed or not found.comparison)
    doubt = "; more runs could change the verdict" if is_close else ""
    return [Styled(gate.verdict, "red" if failed else "green"), f": {measured}{doubt}"]
