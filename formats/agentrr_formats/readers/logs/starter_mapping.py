"""For records of no known shape: the keys that they have, and a mapping to start from."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence

from agentrr.model.paths import Keys, format_path
from agentrr.model.run import Json
from agentrr.text.jsontext import text_of
from agentrr_formats.readers.logs.key_aliases import fold_key, kind_of_event

# Looser than the aliases, since the user checks these.
_HINTS = {
    "run_id": r".*(run|trace|request|req|correlation|corr|conversation|thread|session|job|case|"
    r"ticket|txn|transaction|flow|rid|cid)(id|uuid|key|no|ref)?",
    "time": r".*(time(stamp)?|date)|ts|t|at|when|(created|started|logged)at",
    "kind": r".*(kind|type|event|evt|category)|ev|op|stage|phase|what",
    "name": r".*(tool|function|func|fn)(name)?|name|action",
    "model": r".*(model|engine|deployment)(name|id|version)?|llm",
    "input": r".*(input|args|arguments|prompt|query|question|params)s?|in|req|request|sent",
    "output": r".*(output|result|response|reply|answer|completion|return(ed)?)s?|out|ret|resp?|got",
    "error": r".*(error|exception|failure)|err|exc",
}
_MOST_KEYS, _MOST_EVENTS, _DEEPEST = 40, 12, 3

SeenKeys = dict[Keys, list[Json]]


def keys_seen(records: Sequence[dict[str, Json]]) -> SeenKeys:
    seen: SeenKeys = {}
    for record in records:
        for keys, value in _places(record, ()):
            seen.setdefault(keys, []).append(value)
    return seen


def _places(holder: dict[str, Json], above: Keys) -> Iterator[tuple[Keys, Json]]:
    for key, value in holder.items():
        is_payload = any(
            re.fullmatch(_HINTS[field], fold_key(key)) for field in ("input", "output")
        )
        if isinstance(value, dict) and value and len(above) < _DEEPEST and not is_payload:
            yield from _places(value, (*above, key))
        else:
            yield (*above, key), value


def likely_run_key(seen: SeenKeys) -> Keys | None:
    """A key that looks like an id and sorts the records into several groups."""
    for keys in _hinted(seen, "run_id"):
        values = seen[keys]
        if all(isinstance(v, str | int) for v in values) and 1 < len(set(values)) < len(values):
            return keys
    return None


def _hinted(seen: SeenKeys, field: str) -> list[Keys]:
    fitting = [keys for keys in seen if re.fullmatch(_HINTS[field], fold_key(str(keys[-1])[:60]))]
    return sorted(fitting, key=lambda keys: -len(seen[keys]))


def mapping_advice(seen: SeenKeys) -> str:
    names = [format_path(keys)[:70] for keys in list(seen)[:_MOST_KEYS]]
    listed = "Keys seen: " + ", ".join([*names, "..."] if len(seen) > _MOST_KEYS else names)
    return "\n".join(
        [
            *textwrap.wrap(listed, 78, subsequent_indent="  ", break_long_words=False),
            "If this is an agent's log, save these guesses as map.toml, correct them, and",
            "ingest it with --map map.toml (--dry-run shows the effect):",
            "",
            *(f"    {line}".rstrip() for line in _starter(seen)),
        ]
    )


def _starter(seen: SeenKeys) -> Iterator[str]:
    chosen: dict[str, Keys] = {}
    for field in _HINTS:
        best = likely_run_key(seen) if field == "run_id" else None
        keys = best or next((k for k in _hinted(seen, field) if k not in chosen.values()), None)
        if keys is None:
            comment = "  # without it, a file is one run" if field == "run_id" else ""
            yield f'# {field} = ""{comment}'
        else:
            chosen[field] = keys
            yield f"{field} = {_quoted(format_path(keys))}"
    events = list(dict.fromkeys(map(text_of, seen[chosen["kind"]]))) if "kind" in chosen else []
    if not events:
        yield '# default_kind = "tool"  # or llm, if every record is of one kind'
        return
    yield ""
    yield "[kinds]  # llm, tool, retrieval, state, guardrail, outcome or other"
    for event in events[:_MOST_EVENTS]:
        key = event if re.fullmatch(r"[A-Za-z0-9_-]+", event) else _quoted(event[:200])
        yield f'{key} = "{kind_of_event(event) or "other"}"'


def _quoted(text: str) -> str:
    """A TOML string. JSON's escapes are TOML's, but for surrogates and DEL."""
    text = text.encode("utf-8", "replace").decode()
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
