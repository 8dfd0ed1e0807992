"""Spot credentials in text. Only the kind and the place are reported, never the value."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.ingest.reader import Buffer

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
_ANY = "|".join(PATTERNS.values())
_WINDOW, _OVERLAP = 2**18, 2**12
# Inside a word or base64 text, a key's prefix is chance. `\n` in JSON text ends a word.
_MID_WORD = re.compile(rb"(?<!\\)[A-Za-z0-9+]\Z")


def find_credentials(data: Buffer) -> Iterator[tuple[str, int]]:
    """The kind and offset of each. RE2 rules out most windows far faster than Python could."""
    for start in range(0, len(data), _WINDOW):
        window = data[start : start + _WINDOW + _OVERLAP]
        if not pc.match_substring_regex(pa.array([window], pa.binary()), _ANY)[0].as_py():
            continue
        for kind, pattern in PATTERNS.items():
            for match in re.finditer(pattern.encode(), window):
                at = start + match.start()
                mid_word = match[0][:1].isalnum() and _MID_WORD.search(data[max(at - 2, 0) : at])
                if match.start() < _WINDOW and not mid_word:
                    yield kind, at
