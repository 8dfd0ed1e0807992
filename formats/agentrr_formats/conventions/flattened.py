"""Nested values that an exporter flattened into attributes such as `prefix.0.role`."""

import re
from functools import lru_cache

from agentrr.model.run import Json

_INDEX = re.compile(r"[0-9]{1,9}")
_DEEPEST_KEY = 64


def take_tree(flat: dict[str, Json], prefix: str) -> Json:
    root: dict[str, Json] = {}
    start = prefix + "."
    for key in [key for key in flat if key.startswith(start)]:
        path, leaf = _path(key, len(start))
        node = root
        for part in path:
            if part not in node:
                node[part] = {}
            if type(node := node[part]) is not dict:
                break
        else:
            node.setdefault(leaf, flat.pop(key))
    return _with_lists(root) if root else None


@lru_cache(maxsize=4096)
def _path(key: str, start: int) -> tuple[list[str], str]:
    *path, leaf = key[start:].split(".", _DEEPEST_KEY)
    return path, leaf


def _with_lists(node: dict[str, Json]) -> Json:
    """Numbered keys become a list, with None where a run of numbers is skipped."""
    members, is_list = {}, bool(node)
    for key, value in node.items():
        members[key] = _with_lists(value) if type(value) is dict else value
        is_list = is_list and key.isdigit() and _INDEX.fullmatch(key) is not None
    if not is_list:
        return members
    items: list[Json] = []
    expected = 0
    for key in sorted(members, key=int):
        if (number := int(key)) > expected:
            items.append(None)
        items.append(members[key])
        expected = number + 1
    return items
