"""Which names say that their value is a secret or a personal number, and which values qualify."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from agentrr.text.words import name_words

# Says where a secret is kept, or that it is not shown.
_PLACEHOLDER = re.compile(
    r"(?i:true|false|null|none|nil|undefined|yes|no|n/a|required|optional|str|string|\W+|x{3,}"
    r"|\W*(?:redacted|hidden|masked|filtered)\W*)"
    r"|\$[A-Z_]+[0-9]?|\$?\{+[\w .:|-]*\}*|\$\(.*|%\w+%|<[\w :-]+>"
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|digest|negotiate|ntlm|api-?key|bot|oauth) +")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:e[-+]?\d+)?[a-z%]{0,2}")
_LETTER, _DIGIT = re.compile(r"[^\W\d_]"), re.compile(r"\d")
_SYMBOL_OR_DIGIT = re.compile(r"[\d!@#$%^&+~]")
UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
DATE = re.compile(r"\d{4}([-./])[01]\d\1[0-3]\d(?!\d)|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d(?!\d)")


class KeyRule(NamedTuple):
    kind: str
    accepts: Callable[[str], bool]

    def start_in(self, value: str, doubtful: bool = False) -> int | None:
        """Where the sensitive part of the value starts, if it has one.

        `doubtful` means that the name may only stand near the value, so it must look the part."""
        start = scheme.end() if (scheme := _SCHEME.match(value)) else 0
        rest = value[start:]
        if not rest or _PLACEHOLDER.fullmatch(rest) or not (start or self.accepts(rest)):
            return None
        if doubtful and self.kind == "key" and not looks_generated(rest):
            return None
        return start


def looks_generated(value: str) -> bool:
    """Whether it is one string that is no word, name or number."""
    if len(value) < 6 or " " in value or _NUMBER.fullmatch(value) or DATE.match(value):
        return False
    if _LETTER.search(value) and _SYMBOL_OR_DIGIT.search(value, 0, len(value.rstrip("!"))):
        return True
    return len(value) >= 12 and len(re.findall("[a-z][A-Z]", value)) * 5 > len(value)


def _is_no_number(value: str) -> bool:
    return not _NUMBER.fullmatch(value) or (value.isdigit() and len(value) >= 8)


def _is_token(value: str) -> bool:
    """A bare `token` is often a model's, which is a short piece of a word."""
    return len(value) >= 8 and (looks_generated(value) or (len(value) >= 14 and " " not in value))


def _is_long_and_random(value: str) -> bool:
    """Most things called a key are names, paths or ids."""
    return (
        bool(re.fullmatch(r"[\w+/=%-]{20,}", value) and re.search(r"[A-Za-z0-9]{16}", value))
        and looks_generated(value)
        and not UUID.search(value)
    )


def _digits(fewest: int, shape: str) -> Callable[[str], bool]:
    pattern = re.compile(shape)
    return lambda value: bool(
        pattern.fullmatch(value) and len(_DIGIT.findall(value)) >= fewest and not DATE.match(value)
    )


PHONE_WORDS = "(?:tele|cell|mobile)?phone|telefone?|telefono|tel|mobile|fax|msisdn|whatsapp"
ID_WORDS = (
    "ssn|social.security|national.(?:id|identity|insurance)|tax(?:payer)?.?id|steuer.?id|passport"
    "|driver.?s?.licen[cs]e|id.card|nino|nhs|bsn|pesel|personnummer|fodselsnummer|cpr|cpf|curp|dni"
    "|nif|nric|aadhaar|codice.fiscale|itin|tfn"
)
_PASSWORD = (
    "pass_?(?:word|wd|phrase|code|wort)|kennwort|wachtwoord|mot_de_passe|contrase[nñ]a|senha"
    "|пароль|密码|パスワード"
)
_SECRET_KEY = (
    "api|secret|access|private|signing|encryption|master|licen[cs]e|account|auth|client|app"
    "|application|subscription|functions|ssh|shared|service|admin|session|hmac|deploy|write|role"
)
_PLAIN_TOKEN = (
    "page|next|continuation|pagination|sync|cursor|max|per|first|stop|start|end|[be]os|pad"
)
_PLAIN_KEY = "idempotency|cache|primary|foreign|public|publishable|sort|partition|object|dedup|row"
_COUNTED = "input|output|prompt|completion|total|cached|reasoning"

# A name's words are joined by `_`, and the first pattern that fits its end decides.
_RULES: list[tuple[str, KeyRule | None]] = [
    (rf"\b(?:{_PLAIN_TOKEN}|{_COUNTED})_tokens?|\b(?:{_PLAIN_KEY})_keys?", None),
    (r"\b(?:prior|pre|boarding|first|second)_(?:authorization|auth|pass)|\boldpwd", None),
    (
        rf"(?:{_PASSWORD}|secret|cookie|\b(?:{_SECRET_KEY})_?key|apikey)s?|authorization"
        r"|(?:access|refresh|auth|session)_?token|secret_key_base|\b(?:seed|recovery)_phrase"
        r"|\bmnemonic|\bsecurity_answer|\b(?:db|smtp|mail|ftp|user|admin|root)_?pass",
        KeyRule("key", bool),
    ),
    (r"\b(?:pwd|pw|psk)", KeyRule("key", lambda value: not value.startswith(("/", "~")))),
    (r"\w_?token", KeyRule("key", _is_no_number)),
    (r"tokens?", KeyRule("key", _is_token)),
    (
        r"\b(?:pass|auth|bearer|jwt|pat|credentials?|creds|(?:php|j)sess(?:ion)?id)",
        KeyRule("key", looks_generated),
    ),
    (r"\b(?:keys?|sig|(?:amz|goog|hub)_signature)", KeyRule("key", _is_long_and_random)),
    (r"\b(?:pin|otp|totp|cvv|cvc|security_code)(?:_code)?", KeyRule("key", _digits(3, r"\d+"))),
    (rf"\b(?:{PHONE_WORDS})s?", KeyRule("phone", _digits(7, r"[+(\d][\d ()./x-]{6,24}"))),
    (r"\biban", KeyRule("iban", _digits(8, r"[A-Za-z\d -]{15,42}"))),
    (rf"\b(?:{ID_WORDS}|sin|tin)", KeyRule("id", _digits(5, r"[A-Za-z\d][A-Z\d ./-]{5,24}"))),
]
_ENDINGS = [
    (re.compile("(?:" + pattern.replace(r"\b", "(?<![a-z])") + r")\Z"), rule)
    for pattern, rule in _RULES
]
# Last words that leave a name's meaning as it is.
_QUALIFIERS = re.compile(
    r"(?:_(?:\d+|value|b|base|hex|hash|plain|text|data|old|new|confirm|confirmation|prod|production"
    r"|staging|dev|live|header|number|num|no|nr))+\Z"
)
_LONGEST_NAME = 80


@lru_cache(maxsize=8192)
def rule_for(name: str) -> KeyRule | None:
    """The rule for values under this name, in any casing."""
    name = name[-_LONGEST_NAME:]
    words = _QUALIFIERS.sub("", "_".join(name_words(name)) if name.isascii() else name.lower())
    return next((rule for ending, rule in _ENDINGS if ending.search(words)), None)
