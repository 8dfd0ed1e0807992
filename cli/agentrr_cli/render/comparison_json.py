"""A comparison as `--json` gives it. Keys are only ever added."""

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.divergence import Divergence
from agentrr.compare.differences import Difference
from agentrr.compare.environment import token_odds
from agentrr.compare.runs import Comparison
from agentrr.diff.fields import Change
from agentrr.model import Json
from agentrr.model.paths import format_path
from agentrr_cli.render.reasons import reason_text


def _change(change: Change) -> dict[str, Json]:
    return {"path": format_path(change.path), "a": change.a, "b": change.b, "op": change.op}


def origin_document(origin: Difference | None) -> dict[str, Json] | None:
    if origin is None:
        return None
    changes = [_change(change) for change in origin.changes]
    lead = changes[0] if changes else {}
    return {
        "step": origin.step,
        "step_a": origin.labels[0],
        "step_b": origin.labels[1],
        "cause": origin.cause,
        **{key: lead.get(key) for key in ("path", "a", "b")},
        "note": reason_text(origin),
        "changes": changes,
        "ordinary": origin.is_ordinary,
        "odds": token_odds(origin),
    }


def _write(write: Divergence) -> dict[str, Json]:
    return {
        "tool": write.step.title,
        "step_a": write.a and write.a.label,
        "step_b": write.b and write.b.label,
        "changes": [_change(change) for change in write.changes],
    }


def _evidence(comparison: Comparison) -> dict[str, Json]:
    uses = [{"value": u.value, "run": "ab"[u.side], "step": u.step} for u in comparison.uses]
    return {"strength": comparison.strength.value, "uses": uses}


def _summary(comparison: Comparison, settings: list[str]) -> dict[str, Json]:
    decision, options = comparison.decision, comparison.options
    runs = {"a": comparison.a, "b": comparison.b}
    return {
        "differs": comparison.differs,
        "decision_changed": decision.changed,
        **{
            side: {"id": r.run_id, "name": r.name, "hash": r.hash.hex()} for side, r in runs.items()
        },
        "level": options.level.value,
        "decision": {
            "path": options.decision.text if options.decision else None,
            "basis": "path" if options.decision else "writes" if decision.by_writes else "outcome",
            "a": decision.a.fields if decision.a else None,
            "b": decision.b.fields if decision.b else None,
        },
        "writes": [_write(write) for write in comparison.writes],
        "particulars": [_change(change) for change in comparison.particulars],
        "masked": comparison.masked,
        "gaps": comparison.gaps,
        "environment": comparison.environment,
        "settings": settings,
    }


def diff_document(comparison: Comparison, settings: list[str]) -> dict[str, Json]:
    steps = [_step(*entry) for entry in comparison.by_entry.items()]
    return _summary(comparison, settings) | {"steps": steps}


def _step(pair: StepPair | str, differences: list[Difference]) -> dict[str, Json]:
    a, b = pair.labels if isinstance(pair, StepPair) else (pair, pair)
    status = "only_a" if b is None else "only_b" if a is None else "changed"
    return {
        "step": differences[0].step if differences else b or a,
        "a": a,
        "b": b,
        "status": status if differences or status != "changed" else "same",
        "cause": next((d.cause for d in differences if d.cause), None),
        "changes": [_change(c) | {"cause": d.cause} for d in differences for c in d.changes],
    }


def bisection_document(comparison: Comparison, settings: list[str]) -> dict[str, Json]:
    return _summary(comparison, settings) | {
        "first": origin_document(comparison.first),
        "decisive": origin_document(comparison.decisive),
        "evidence": comparison.decisive and _evidence(comparison),
        "suspects": [origin_document(origin) for origin in comparison.suspects],
        "origins": [origin_document(origin) for origin in comparison.origins],
        "reached": [pair.step.label for pair in comparison.reached],
        "rejoined": comparison.rejoined.step.label if comparison.rejoined else None,
    }
