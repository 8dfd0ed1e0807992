"""What still looks sensitive in redacted runs, for a person to judge. Nothing here is replaced."""

import re
from collections.abc import Iterator

import msgspec

from agentrr.evidence.redaction.key_names import DATE, UUID
from agentrr.model import History, Json, Run, short_id, unseen_links
from agentrr.text.structure import Prose, parse_string
from agentrr.text.words import name_words

NOT_LOOKED_FOR = (
    "names, postal addresses, birth dates, IP addresses and health data",
    "a secret with neither a telling name nor a known prefix",
    "a local phone, account or id number with no name beside it",
    "anything paraphrased, in base64 or in an image",
)

_PERSONAL_NAME = re.compile(
    r"(?:^|_)(?:(?:first|last|full|given|family|middle|maiden|sur|customer|patient|holder)_?name"
    r"|address|street|post(?:al)?_?code|zip|dob|birth|birth(?:day|date)|diagnosis|recipient"
    r"|(?:account|routing|card|member|policy)_(?:number|no)|sort_code)(?:_|$)"
)
_FULL_NAME = re.compile(r"(?:[^\W\d_a-z][^\W\d_A-Z]+[ '-]){1,3}[^\W\d_a-z][^\W\d_A-Z]+")
_ID_NAME = re.compile(r"(?:^|_)(?:u?u?ids?|hash|sha(?:_\d+)?|digest|fingerprint|commit|version)$")
_SHAPES = re.compile(
    r"<[a-z]+:[0-9a-f]+>|(?<![\w+/-])(?:(?P<random>[\w+/-]{20,}+)"
    r"|(?<!\.)(?P<address>(?!127\.|0\.)(?:[12]?\d?\d\.){3}[12]?\d?\d)(?!\.?\d)"
    r"|(?<!\.)(?P<number>\(?\d{2,5}(?:\)?[ -]\d{2,8}){1,4})(?![\w:-]))",
    re.ASCII,
)
_PIECE = re.compile(r"[A-Za-z0-9]{16,}")
_CHANGE_OF_CLASS = re.compile(r"[a-z][A-Z]|[A-Za-z]\d")
_PSEUDONYM = re.compile(r"<[a-z]+:[0-9a-f]+>")
_PLAIN_KEY = re.compile(r"[A-Za-z_. -]{1,40}\d?")
# Most to be feared first.
_KINDS = ("random string", "personal field", "long number", "IP address", "encoded data")
_ENCODED = 200  # characters; keys are shorter


class Suspect(msgspec.Struct):
    """The values of one kind under one key, and where the first of them is."""

    kind: str
    key: str | None
    run: str
    step: str | None
    preview: str  # never more than a quarter of the value
    count: int = 0  # distinct values


class Suspects:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, str | None], Suspect] = {}
        self._seen: set[int] = set()

    def found(self) -> list[Suspect]:
        return sorted(self._groups.values(), key=lambda s: (_KINDS.index(s.kind), -s.count))

    def scan(self, run: Run) -> None:
        links: set[History] = set()
        # A step's result names its fields best, so it goes before the histories that repeat it.
        for span in run.spans:
            parts = [*(span.reply or ())]
            for link in unseen_links(span.history, links):
                links.add(link)
                parts += link.message.parts
            texts = [span.input, span.output, span.error, *(part.content for part in parts)]
            self._add([texts, span.params, span.attributes, span.events], run, span.step)
        self._add([run.input, run.outcome, run.error, run.attributes], run, None)

    def _add(self, value: Json, run: Run, step: str | None) -> None:
        for key, text in _texts(value):
            for kind, found in _suspicious(key, text):
                if hash(found) not in self._seen:
                    self._seen.add(hash(found))
                    name = key if _PLAIN_KEY.fullmatch(key) else None  # a key may be the secret
                    preview = f"{found[: min(len(found) // 4, 4)]}…"
                    first = Suspect(kind, name, short_id(run.run_id), step, preview)
                    self._groups.setdefault((kind, name), first).count += 1


def _texts(value: Json) -> Iterator[tuple[str, str]]:
    """Each text in the value, with the nearest key above it."""
    pending = [("", value)]
    while pending:
        key, item = pending.pop()
        if isinstance(item, str):
            item = parse_string(item)
        if isinstance(item, dict):
            pending += reversed(item.items())
        elif isinstance(item, list | tuple):
            pending += ((key, member) for member in reversed(item))
        elif isinstance(item, Prose):
            yield from ((key, text) for text in item.texts)
            pending += ((key, member) for member in item.values)
        elif isinstance(item, str | int) and not isinstance(item, bool):
            yield key, str(item)


def _suspicious(key: str, text: str) -> Iterator[tuple[str, str]]:
    name = "_".join(name_words(key))
    if not text or _PSEUDONYM.fullmatch(text) or _ID_NAME.search(name):
        return
    is_personal = _PERSONAL_NAME.search(name) and not name.endswith("server_address")
    if is_personal or (name == "name" and _FULL_NAME.fullmatch(text)):
        yield "personal field", text
        return
    for match in _SHAPES.finditer(text):
        found = match[0]
        if match["random"] and _is_random(found):
            yield "encoded data" if len(found) > _ENCODED else "random string", found
        elif match["address"]:
            yield "IP address", found
        elif match["number"] and sum(map(str.isdigit, found)) >= 9 and not DATE.match(found):
            yield "long number", found


def _is_random(word: str) -> bool:
    pieces = _PIECE.findall(UUID.sub("", word[:_ENCODED]))
    return any(len(_CHANGE_OF_CLASS.findall(piece)) * 6 > len(piece) for piece in pieces)
