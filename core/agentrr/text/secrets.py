"""Spot credentials in text. Only the kind and the place are reported, never the value."""

import re
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from agentrr.text.decoding import Buffer

# In the syntax that RE2 and Python share.
PATTERNS = {
    "Anthropic API key": r"sk-ant-[A-Za-z0-9_-]{20,}",
    "OpenAI API key": r"sk-(?:proj|svcacct|admin|or|lf)-[A-Za-z0-9_-]{20,}|sk-[A-Za-z0-9]{20,}",
    "AWS access key": r"A[KS]IA[A-Z0-9]{16}\b",
    "Google API key": r"AIza[A-Za-z0-9_-]{35}\b",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,}",
    "Slack token": r"xox[abprs]-[A-Za-z0-9-]{20,}",
    "Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34,}",
    "private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----",
    "JSON web token": r"eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{10,}",
    "bearer token": r"Bearer [A-Za-z0-9._~+/-]{20,}",
    "password in a URL": r"://[A-Za-z0-9._-]{1,64}:[^\s/@\"\\]{3,128}@[A-Za-z0-9]",
}
# Every match of a pattern holds one of its clues.
_CLUES = [
    (b"sk-ant-", "Anthropic API key"),
    (b"sk-", "OpenAI API key"),
    *((clue, "AWS access key") for clue in (b"AKIA", b"ASIA")),
    (b"AIza", "Google API key"),
    *((clue, "GitHub token") for clue in (b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"b_pat_")),
    (b"xox", "Slack token"),
    (b"k_live_", "Stripe key"),
    (b"hf_", "Hugging Face token"),
    (b"PRIVATE KEY", "private key"),
    (b".eyJ", "JSON web token"),
    (b"Bearer ", "bearer token"),
]
_URL_PASSWORD = "password in a URL"  # its clue is `@`, and a clue of one byte slows the search
_find_clues = BytesAhoCorasick(
    [clue for clue, _ in _CLUES], MatchKind.LeftmostFirst
).find_matches_as_indexes
_WINDOW, _OVERLAP = 2**18, 2**12
# Inside a word or base64 text, a key's prefix is chance. `\n` in JSON text ends a word.
_MID_WORD = re.compile(rb"(?<!\\)[A-Za-z0-9+]\Z")


def find_credentials(data: Buffer) -> Iterator[tuple[str, int]]:
    """The kind and offset of each. A search for clues is many times faster than any pattern."""
    view = memoryview(data)
    for start in range(0, len(data), _WINDOW):
        window = view[start : start + _WINDOW + _OVERLAP]
        suspected = {_CLUES[number][1] for number, _, _ in _find_clues(window)}
        if data.find(b"@", start, start + len(window)) >= 0:
            suspected.add(_URL_PASSWORD)
        for kind, pattern in PATTERNS.items():
            for match in re.finditer(pattern.encode(), window) if kind in suspected else ():
                at = start + match.start()
                mid_word = match[0][:1].isalnum() and _MID_WORD.search(data[max(at - 2, 0) : at])
                if match.start() < _WINDOW and not mid_word:
                    yield kind, at
