"""The attributes in which libraries and gateways state a call's price. No standard names one."""

from agentrr.model import Json
from agentrr.model.cost import dollars, note_cost
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.parsing.json_values import first

_TOTALS = (
    *("gen_ai.usage.cost", "gen_ai.usage.total_cost", "gen_ai.cost.total_cost"),
    *("llm.cost.total", "operation.cost", "litellm.cost.total"),
    *("mlflow.llm.cost", "langfuse.observation.cost_details"),
)
_SIDES = (
    *("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
    *("llm.cost.prompt", "llm.cost.completion"),
)


def total_of(cost: Json) -> Json:
    """An amount as it is; of a breakdown, its stated total or else its sum."""
    if not isinstance(cost := parsed(cost), dict):
        return cost
    amounts = [amount for amount in map(dollars, cost.values()) if amount is not None]
    stated = first(cost, "total", "total_cost")
    return sum(amounts) if stated is None and amounts else stated


def _read(builder: SpanBuilder) -> None:
    attributes = builder.attributes
    total = first(attributes, *_TOTALS)
    sides = {key: attributes.get(key) for key in _SIDES} if total is None else None
    note_cost(attributes, total_of(sides or total))


CONVENTION = Convention({*_TOTALS, *_SIDES}, _read)
