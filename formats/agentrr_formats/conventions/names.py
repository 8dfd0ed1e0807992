"""The names of a span's attributes. Traffic has few such sets, so each is studied only once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

from agentrr.model.run import Json

Rule: TypeAlias = Callable[[tuple[str, ...]], Any]

_MOST_KEPT = 64  # flattened messages give each call a long set of its own


class Names(dict[Rule, Any]):
    """`names[rule]` is what that function makes of the names."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def __missing__(self, rule: Rule) -> Any:
        self[rule] = found = rule(self._names)
        return found


_kept = lru_cache(maxsize=256)(Names)


def names_of(attributes: dict[str, Json]) -> Names:
    return (_kept if len(attributes) <= _MOST_KEPT else Names)(tuple(attributes))
