"""Spell out the characters that show as nothing, for the terminal, Markdown and HTML alike."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
# Latin text, punctuation, arrows and boxes need no Unicode tables, which take time to load.
_BEYOND_LATIN = re.compile("[^\x00-\x9f\xa1-\xac\xae-\u02ff\u2010-\u2027\u2190-\u27ff]")

# Unicode's own list of what is not drawn, the other formatting marks, and three blank symbols.
_BLANK = (
    r"[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\u2800\ufffc\U0001d159]"
    r"--\p{Prepended_Concatenation_Mark}]"
)
_JOINING_LETTER = r"[\p{Joining_Type=D}\p{Joining_Type=R}]"
_FLAG_TAGS = (
    "".join(chr(0xE0000 + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)
# Where one of them shapes a visible neighbour. A second in a row never does, and could hide text.
_ORDINARY = (
    r"(?<=\p{Extended_Pictographic})[\ufe0e\ufe0f]",
    r"(?<=[0-9#*])\ufe0f(?=\u20e3)",
    r"(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})",
    rf"(?<=\U0001f3f4)(?:{'|'.join(_FLAG_TAGS)})",
    rf"(?<={_JOINING_LETTER}\p{{Mn}}{{0,3}})[\u200c\u200d](?={_JOINING_LETTER})",
    r"(?<=\p{ccc=Virama})[\u200c\u200d]|(?<=\p{L})[\u200c\u200d](?=\p{ccc=Virama})",
    r"(?<=\p{Ideographic})[\ufe00-\ufe02\U000e0100-\U000e011f]",
    r"(?<=[\p{Mongolian}&&\p{L}])[\u180b-\u180f]",
    r"(?<=[\u2801-\u28ff])\u2800",
)
_MOST_COMPARED = 10_000  # characters; the alignment is quadratic, and less than this is shown


def visible(text: str, keep: str = "") -> str:
    """The text, with an escape for each control not in `keep` and each character that is not drawn.

    The joiners and selectors that emoji and scripts are written with stay as they are."""
    text = _CONTROL.sub(lambda mark: mark[0] if mark[0] in keep else _escaped(mark[0]), text)
    if text.isascii() or not _BEYOND_LATIN.search(text):
        return text
    hidden = _compiled(rf"(?={_BLANK})(?:({'|'.join(_ORDINARY)})|.)")
    return hidden.sub(lambda mark: mark[1] or _escaped(mark[0]), text)


def contrasted(a: str, b: str) -> tuple[str, str]:
    """Both made visible. A joiner, selector or odd space is spelled out too if it is the change."""
    a, b = visible(a), visible(b)
    if not _BEYOND_LATIN.search(a + b):
        return a, b
    from rapidfuzz.distance import Levenshtein

    blank = _compiled(rf"[{_BLANK}\p{{Zs}}]+")
    shown_a, shown_b = [], []
    for edit in Levenshtein.opcodes(a[:_MOST_COMPARED], b[:_MOST_COMPARED]):
        old, new = a[edit.src_start : edit.src_end], b[edit.dest_start : edit.dest_end]
        is_unseen = edit.tag != "equal" and blank.fullmatch(old + new)
        shown_a.append(_escaped(old) if is_unseen else old)
        shown_b.append(_escaped(new) if is_unseen else new)
    return "".join(shown_a) + a[_MOST_COMPARED:], "".join(shown_b) + b[_MOST_COMPARED:]


def _escaped(characters: str) -> str:
    return ascii(characters)[1:-1]


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(pattern, regex.VERSION1 | regex.DOTALL)
