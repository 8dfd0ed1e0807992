"""Replace sensitive values by keyed pseudonyms, in prose and in JSON at any depth of quoting."""

import hmac
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agentrr.bundle.scratch import publish, scratch_folder
from agentrr.errors import AgentrrError
from agentrr.evidence.redaction import detectors
from agentrr.evidence.redaction.detectors import SensitiveValue
from agentrr.evidence.redaction.escapes import Unescaped
from agentrr.evidence.redaction.key_names import looks_generated, rule_for
from agentrr.evidence.redaction.named_values import named_values
from agentrr.evidence.redaction.personal_numbers import personal_numbers
from agentrr.model import Json
from agentrr.model.gaps import REDACTION_MARK
from agentrr.text.jsontext import dumps, is_json, loads, text_of, to_bytes

_DIGITS = 16
_SHORTEST_KEY = 16
_SHORTEST_PHRASE = 3  # anything shorter would be found all over
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|[{}\[\]]|[^\s,"{}\[\]]+', re.DOTALL)
_REPEATED_LENGTHS = range(8, 200)  # of a secret that is also looked for where it has no name
_MOST_ESCAPED = 4  # levels, as of a URL in a URL in quoted JSON
_LONGEST_LABEL = 80
_NAMING_KEYS = ("name", "key", "header")
_NAME_AFTER = re.compile(rf'(?i)\s*,\s*"(?:{"|".join(_NAMING_KEYS)})"\s*:\s*"([^"]{{1,80}})"')
_VALUE_KEY = re.compile(r"(?i)(?:string|default)?_?values?|default")
_PSEUDONYM = re.compile(rf"<[a-z]+:[0-9a-f]{{{_DIGITS}}}>")


def load_key(path: Path | None, note: Callable[[str], None]) -> bytes:
    """The key in this file, or in the user's own. A missing one is made."""
    config = os.environ.get("XDG_CONFIG_HOME")
    path = path or Path(config or Path.home() / ".config", "agentrr/redact.key")
    if not path.exists():
        with scratch_folder(path.absolute().parent) as scratch:
            (scratch / "key").write_text(secrets.token_hex(32) + "\n")
            (scratch / "key").chmod(0o600)
            if publish(scratch / "key", path):
                note(f"Made the key {path}. Keep it, and never pass it on with an export.")
    key = path.read_bytes().strip()
    if len(key) < _SHORTEST_KEY:
        raise AgentrrError(f"{path} is too short for a key; name a new file, and one is made")
    return key


@dataclass
class _Level:
    """An open object or array of JSON, and the names that its next value may go by."""

    key: str = ""
    outer: str = ""  # the name of the object itself
    label: str = ""  # its `name` member, or in an array the item before
    is_array: bool = False

    def name(self) -> str:
        """The key, unless it only says "value", as in {"name": "password", "value": …}."""
        return self.label or self.outer if _VALUE_KEY.fullmatch(self.key) else self.key

    def names(self) -> list[tuple[str, bool]]:
        """Each, with whether it is doubtful."""
        if self.is_array:
            return [(self.outer, False), (self.label, not self.label.startswith("-"))]
        is_collection = self.outer.lower().endswith("s") and not self.key.lower().endswith("id")
        return [(self.name(), False), (self.outer if is_collection else "", True)]


class Pseudonyms:
    """Redacts text. Under one key, equal values always get equal pseudonyms."""

    def __init__(self, key: bytes, patterns: Sequence[str]) -> None:
        self._key = key
        self._patterns = [_compiled(pattern) for pattern in patterns]
        self._phrases = detectors.Phrases()
        self._members: set[tuple[str, str]] = set()
        self._secrets: set[str] = set()
        self.unmatched = set(patterns)
        self.replaced: dict[str, set[str]] = {}  # the distinct pseudonyms of each kind
        # Histories and attributes repeat the same text many times.
        self.text = lru_cache(maxsize=4096)(self._redact)

    def keyed(self, purpose: str, value: str) -> str:
        return hmac.new(self._key, to_bytes(f"{purpose}\0{value}"), "sha256").hexdigest()

    def hide(self, name: str, value: Json) -> None:
        """From now on, replace this value under a key of this name, and in any text."""
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else ((name, v) for v in value)
            for key, member in members:
                self.hide(key, member)
        elif value not in (None, ""):
            self._members.add((_last_word(name), text := text_of(value)))
            if len(text) >= _SHORTEST_PHRASE and not isinstance(value, bool):
                for quoted in (f'"{text}"', dumps(text), json.dumps(text), ascii(text)):
                    self._phrases.add(quoted[1:-1], "value")

    def hide_found_secrets(self) -> None:
        """From now on, replace the secrets that were found so far in any text, and count anew."""
        for secret in self._secrets:
            self._phrases.add(secret, "key")
        self.replaced.clear()
        self.text.cache_clear()

    def value(self, value: Json) -> Json:
        text = dumps(value)
        redacted = self._in_json(text)
        return value if redacted == text else loads(redacted)

    def _redact(self, text: str) -> str:
        if ("", text) in self._members:
            return self._pseudonym("value", text)
        if text.lstrip()[:1] in ("{", "[", '"') and is_json(text):
            return self._in_json(text)
        merged: list[SensitiveValue] = []  # hits that overlap become one, so no part is left
        for hit in sorted(self._hits(text, _MOST_ESCAPED), key=lambda hit: (hit.start, -hit.end)):
            if merged and hit.start < merged[-1].end:
                last = merged[-1]
                if hit.end > last.end:
                    merged[-1] = last._replace(end=hit.end, plain=None)
                elif hit.plain and hit[:2] == last[:2] and "%" in text[hit.start : hit.end]:
                    merged[-1] = last._replace(plain=hit.plain)
            else:
                merged.append(hit)
        pieces, at = [], 0
        for start, end, kind, plain in merged:
            pieces += [text[at:start], self._pseudonym(kind, plain or text[start:end])]
            at = end
        return "".join([*pieces, text[at:]])

    def _in_json(self, text: str) -> str:
        """Redact JSON token by token, so that spacing, order and repeated keys stay."""
        levels = [_Level()]

        def replaced(token: re.Match[str]) -> str:
            literal, level = token[1] or token[0], levels[-1]
            if literal in ("{", "["):
                outer = level.outer if level.is_array else level.name()
                levels.append(_Level(level.key, outer, is_array=literal == "["))
            elif literal in ("}", "]"):
                levels.pop()
            elif literal != "null":
                plain = loads(literal) if token[1] and "\\" in literal else literal.strip('"')
                if token[2]:
                    level.key, new = plain, self.text(plain)
                else:
                    if not (level.label or level.is_array) and (
                        later := _NAME_AFTER.match(text, token.end())
                    ):
                        level.label = later[1]
                    new = self._member(level, plain, token[1])
                    if level.is_array or level.key.lower() in _NAMING_KEYS:
                        level.label = plain if len(plain) <= _LONGEST_LABEL else ""
                if new != plain:
                    return dumps(new) + (token[2] or "")
            return token[0]

        return _JSON_TOKEN.sub(replaced, text)

    def _member(self, level: _Level, plain: str, quoted: str | None) -> str:
        if self._members:
            literal = plain if quoted else text_of(value_of(plain))
            if (_last_word(level.key), literal) in self._members:
                return self._pseudonym("value", literal)
        for name, is_doubtful in level.names():
            if (rule := rule_for(name)) and (at := rule.start_in(plain, is_doubtful)) is not None:
                return plain[:at] + self._pseudonym(rule.kind, plain[at:])
        return self.text(plain)

    def _hits(self, text: str, depth: int) -> Iterator[SensitiveValue]:
        """Of those with the same extent, the first gives the kind."""
        yield from self._phrases.find(text)
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                if match[0]:
                    self.unmatched.discard(pattern.pattern)
                    yield SensitiveValue(*match.span(), "pattern")
        yield from detectors.credentials(text)
        yield from named_values(text)
        yield from personal_numbers(text)
        yield from detectors.cards(text)
        yield from detectors.addresses(text)
        if depth and (inner := Unescaped(text)).text != text:
            for start, end, kind, plain in self._hits(inner.text, depth - 1):
                plain = plain or inner.text[start:end]
                yield SensitiveValue(inner.position(start), inner.position(end), kind, plain)

    def _pseudonym(self, kind: str, value: str) -> str:
        if _PSEUDONYM.fullmatch(value) or value == REDACTION_MARK:
            return value
        if kind == "key" and len(value) in _REPEATED_LENGTHS and looks_generated(value):
            self._secrets.add(value)
        digits = self.keyed("value", value)[:_DIGITS]
        self.replaced.setdefault(kind, set()).add(digits)
        return f"<{kind}:{digits}>"


def value_of(text: str) -> Json:
    """The text parsed as JSON, or else the text itself."""
    try:
        return loads(text)
    except ValueError:
        return text


def _last_word(key: str) -> str:
    """The part after the last dot, since attributes flatten nested keys with dots."""
    return key.rpartition(".")[2]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise AgentrrError(f"{pattern!r} is not a regular expression: {error}") from None
