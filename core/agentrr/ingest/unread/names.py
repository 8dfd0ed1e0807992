"""What a field's name says of the values under it. These are common words, and no format's own."""

from functools import lru_cache
from typing import Literal, TypeAlias

from agentrr.text.words import name_words

Role: TypeAlias = Literal[
    "prose",  # a sentence is content
    "phrase",  # so are a few words
    "text",  # so is any text
    "data",  # so is any value at any depth, but for labels
    "own",  # so is every value, since the keys are a program's own
    "label",  # this value is not: it is an id, a type, a time or a count
    "metadata",  # only an input or an output below it is
    "aside",  # nothing is, at any depth
]

_BY_LAST_WORD: dict[Role, str] = {
    "text": "text content prompt message completion reply answer question query response request "
    "input output thought thinking reasoning instruction utterance body stdout stderr "
    "transcript generation part delta preview",
    "prose": "results observations requests",  # APIs list their rows under these
    "data": "arg argument kwarg result observation",
    "label": "id uuid type kind role name state time timestamp at date created model version "
    "index count ms duration reason signature url uri path cwd key level format hash provider "
    "object mode author source title language line lines bytes size seconds code",
    "metadata": "metadata meta info",
    "aside": "schema definition header resource scope stacktrace traceback stack exception error "
    "warning config setting template logprob serialized description",
}
_ROLES = {word: role for role, words in _BY_LAST_WORD.items() for word in words.split()}
# Wherever one of these stands in a name, it is about counting, grading or the log itself.
_ASIDE = {"usage", "token", "tokens", "cost", "score", "scores", "reward", "encrypted", "status"}
_ASIDE |= {"severity", "partial"}
_SETTINGS = {("model", "parameters"), ("invocation", "parameters"), ("invocation", "params")}
_UNDER_METADATA: dict[str, Role] = {"task": "aside"}  # a benchmark's, with the expected output
_UNDER_METADATA |= dict.fromkeys(("input", "output", "preview"), "text")
_TYPES = ("string", "int", "double", "bool", "array", "kvlist")
# These only give a value's type.
FORMS = {"value", "values", "json", *(t + end for t in _TYPES for end in ("Value", "_value"))}


@lru_cache(maxsize=8192)
def role_under(above: Role, key: str) -> Role:
    """A dotted name is a path."""
    role = above
    for name in key.split("."):
        words = name_words(name)
        if role in ("own", "aside") or name in FORMS or not words[-1] or name.isdigit():
            continue
        word = words[-1] if words[-1] in _ROLES else words[-1].removesuffix("s")
        named = _ROLES.get(word, "phrase" if role in ("text", "phrase") else "prose")
        if named == "aside" or words in _SETTINGS or not _ASIDE.isdisjoint(words):
            role = "aside"
        elif role == "metadata":
            role = _UNDER_METADATA.get(word, role)
        elif words[0] in ("num", "total") and words[1:]:
            role = "label"
        elif role != "data" or named in ("label", "metadata"):
            role = named
    return role
