"""Find sensitive values by their shape: credentials, e-mail addresses, cards and known phrases."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from agentrr.text.secrets import PATTERNS


class SensitiveValue(NamedTuple):
    start: int
    end: int
    kind: str
    plain: str | None = None  # the value, where the text has it escaped


# Where the pattern that spots a credential is not all of it, or is more. Group 1 is the secret.
_WHOLE = {
    "bearer token": r"Bearer ([A-Za-z0-9._~+/-]{20,}=*)",
    "password in a URL": r"://[\w.%+-]{0,64}:([^\s/\"\\]{3,128})@",
    "private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?s:.*?-----END [A-Z ]+-----|.*)",
    "JSON web token": r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",
}
# Only redaction looks for these. Each more kind would slow the scan of every ingest.
_MORE = (
    r"(?:glpat-|xapp-|xai-|pplx-|tvly-|pypi-|GOCSPX-|ya29\.|hvs\.)(?=[\w-]{0,40}\d)[\w-]{20,}",
    r"(?:gsk|npm|r8|whsec|[sr]k_test|shp(?:at|ss|ca)|lsv2_(?:pt|sk)|dop_v1|pcsk)_\w{24,}",
    r"SG\.[\w-]{20,24}\.[\w-]{39,}",
    r"hooks\.slack\.com/services/([\w/]{20,})",
    r"/api/webhooks/\d{1,24}/([\w-]{40,})",
    r"/bot(\d{6,12}:[\w-]{30,})",
    r"://([A-Za-z0-9]{24,64})@",
)
_CREDENTIALS = [re.compile(pattern) for pattern in (*(PATTERNS | _WHOLE).values(), *_MORE)]
_ANY_CREDENTIAL = re.compile("|".join(pattern.pattern for pattern in _CREDENTIALS))

_AT = re.compile(r"(?:@|%40|\\+u0040)(?:[^\W_][\w-]{0,62}\.){1,8}(?:[A-Za-z]{2,24}|[^\W\d_]{2,24})")
_MAILBOX = re.compile(r"(?:(?<=\\)[nrt])?(\w(?:[\w.+%-]|\\+u[0-9a-fA-F]{4}|'(?=\w))*)\Z")
_LONGEST_MAILBOX = 128

# `\n` in quoted text ends a word. A digit and a point before would make it a fraction.
_CARD_START = re.compile(r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?<![0-9]\.)[2-6][0-9]{3}[ .-]?[0-9]")
_CARD_SHAPES = [
    re.compile(rf"{shape}(?![0-9A-Za-z])".replace("_", r"[ .-]").replace("#", "[0-9]"))
    for shape in ("#{4}_#{4}_#{4}_#{4}", "#{4}_#{4}_#{4}_#{4}_#{3}", "#{4}_#{6}_#{4,5}", "#{13,19}")
]
_UUID_TAIL = re.compile(r"[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-)*\Z")
_TOKEN = re.compile(r"\\[nrt]|[A-Za-z0-9]+|\S")


def credentials(text: str) -> Iterator[SensitiveValue]:
    if _ANY_CREDENTIAL.search(text):
        for pattern in _CREDENTIALS:
            for match in pattern.finditer(text):
                yield SensitiveValue(*match.span(pattern.groups), "key")


def addresses(text: str) -> Iterator[SensitiveValue]:
    """E-mail addresses, found from the @ outwards: a search from the left is slow in long words."""
    for domain in _AT.finditer(text):
        at = domain.start()
        if mailbox := _MAILBOX.search(text, max(at - _LONGEST_MAILBOX, 0), at):
            yield SensitiveValue(mailbox.start(1), domain.end(), "email")


def cards(text: str) -> Iterator[SensitiveValue]:
    at = 0
    while start := _CARD_START.search(text, at):
        at = start.start() + 1
        for shape in _CARD_SHAPES:
            match = shape.match(text, start.start())
            if match and _has_check_digit(match[0]):
                if not _UUID_TAIL.search(text, max(at - 20, 0), at - 1):
                    yield SensitiveValue(*match.span(), "card")
                break


def _has_check_digit(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


class Phrases:
    """Known values, found as whole words in any case, however many there are."""

    def __init__(self) -> None:
        self._phrases: dict[str, str] = {}  # each with its kind
        self._lengths: dict[str, set[int]] = {}  # by first word

    def add(self, phrase: str, kind: str) -> None:
        if first := _TOKEN.match(phrase := phrase.strip()):
            self._phrases.setdefault(phrase.lower(), kind)
            self._lengths.setdefault(first[0].lower(), set()).add(len(phrase))

    def find(self, text: str) -> Iterator[SensitiveValue]:
        for word in _TOKEN.finditer(text) if self._phrases else ():
            for length in self._lengths.get(word[0].lower(), ()):
                start, end = word.start(), word.start() + length
                seam = text[end - 1 : end + 1]
                is_mid_word = len(seam) == 2 and seam.isascii() and seam.isalnum()
                kind = self._phrases.get(text[start:end].lower())
                if kind and end <= len(text) and not is_mid_word:
                    yield SensitiveValue(start, end, kind)
