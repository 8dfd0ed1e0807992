"""Parameters that the program never sent, and that an exporter filled in with the API's default."""

from agentrr.model.run import Json, Span

_ATTRIBUTE = "default_params"
_DEFAULTS: dict[str, tuple[Json, ...]] = {
    **dict.fromkeys(("temperature", "top_p", "n"), (1,)),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs"), (0,)),
    **dict.fromkeys(("parallel_tool_calls", "store"), (True,)),
    **dict.fromkeys(("effort", "verbosity"), ("medium",)),
    "background": (False,),
    "format": ({"type": "text"},),
    "prompt_cache_retention": ("in_memory", "24h"),
    "service_tier": ("auto", "default"),
    "tool_choice": ("auto",),
    "truncation": ("disabled",),
}
_GROUPS = ("reasoning", "text", "metadata")


def set_defaults_aside(span: Span) -> None:
    """Move defaults from the parameters to an attribute, or no replayed request would match."""
    if span.params and (kept := _without_defaults(span.params)) != span.params:
        span.attributes[_ATTRIBUTE] = {k: v for k, v in span.params.items() if kept.get(k) != v}
        span.params = kept


def _without_defaults(params: dict[str, Json]) -> dict[str, Json]:
    kept = {}
    for key, value in params.items():
        if key in _GROUPS and isinstance(value, dict):
            value = _without_defaults(value) or None
        if value is not None and value not in _DEFAULTS.get(key, ()):
            kept[key] = value
    return kept
