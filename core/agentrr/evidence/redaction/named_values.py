"""Find a sensitive value by the name before it: in settings, code, commands, URLs and prose.

Under a vague name such as `key`, or in prose, the value must look generated. A secret of 8 to 199
characters that is found by name is also replaced wherever the export repeats it.
"""

import csv
import re
from collections.abc import Iterator

from agentrr.evidence.redaction.detectors import SensitiveValue
from agentrr.evidence.redaction.key_names import KeyRule, rule_for

_NAME = re.compile(r"(?:\\[nrt])?([\w.-]{2,}+)")
_QUOTE = "[\"'`]"
_ASSIGNS = r"[ \t]*(?::=|=>|:(?!:|//)|\uff1a|=(?!=))"
# What may stand between a name and its value. The first that fits decides.
_SEPARATOR = re.compile(
    "|".join(
        (
            # name: X, value: Y
            rf"(?P<pair>{_QUOTE}?[\s,;]{{1,80}}{_QUOTE}?(?i:value){_QUOTE}?{_ASSIGNS}[ \t]*)",
            r"(?P<tag>(?:</\w+>\s{0,80}<(?i:value|string)|(?: [^<>]{1,80})?)>\s*+(?:<!\[CDATA\[)?"
            r"(?=[^<]{1,8192}+(?:</|\Z)))",
            rf"(?P<typed>: ?[\w\[\]]{{1,20}} = (?={_QUOTE}))",
            rf"(?P<assigned>[\"'`\]*]{{0,3}}{_ASSIGNS}(?:\*\* )?[ \t]*)",
            rf"(?P<listed>{_QUOTE}, ?(?=b?{_QUOTE})|\((?={_QUOTE}))",
            r"(?P<spaced>[ \t]+(?:(?:for [\w@.-]{1,40} )?(?:is|was|to)(?: now)?:? )?)",
        )
    )
)
_LINE_START = re.compile(r"(?:\A|\n|\\n)([ \t]*+(?:[-<>*+] )?)(?:\*\*)?\Z")
_LOOK_BACK = 100

_QUOTED = re.compile(
    rf"(?:[bru]|\w{{1,20}}\((?={_QUOTE}))?(\"\"\"|'''|{_QUOTE})(?![),;]+(?:\s|\Z))"
    r"((?:\\.|''(?=\w)|(?!\1).)*+)",
    re.DOTALL,
)
_BRACKETED = re.compile(r"\[([^\[\]{}]*+)\](?!\w)")
_ITEM = re.compile(r"""(?<=")[^",\s][^"]*(?=")|(?<=')[^',\s][^']*(?=')|^[^"']+\Z""")
_ELEMENT = re.compile(r"(?:(?!\]\]>)[^<])*+")
_BLOCK_START = re.compile(r"([|>][-+\d]{0,2}[ \t]*)?\r?\n(?=([ \t]*+)(- |[^\s:]++\r?$)?)", re.M)
_LIST_ITEM = re.compile(r"""(?m)^[ \t]*(?:- )?["']?([^\s"']+)["']?\r?$""")
_ESCAPE = r"\\+[nrt\"']"
_NEXT_PAIR = r"[&;,] ?[\w.%-]{1,40}[=:]"
_WORD = re.compile(rf"(?:(?!{_ESCAPE}|{_NEXT_PAIR}|</)[^\s\"'`])*+")
_PHRASE = rf"(?:(?!{_ESCAPE}|{_NEXT_PAIR}| [\w.-]{{1,40}}=| #)[^\r\nEND])*+"
_WHOLE = rf"(?:(?!{_ESCAPE})[^\r\nEND])*+"
_UNTIL = {
    (shape, quote): re.compile(shape.replace("END", quote))
    for shape in (_PHRASE, _WHOLE)
    for quote in ("", '"', "'", "`")
}
_HEADER = re.compile(r"(?i)(?:cookie|authorization)\Z")
_SCHEME = re.compile(r"[A-Za-z-]{3,10} (?=\S)")
# Code that fetches a secret, and the start of a nested structure.
_EXPRESSION = re.compile(
    r"[A-Za-z_][A-Za-z_.]*[(\[](?:[\"'][\w\"', ]*|[a-z_, ]*)(?:[)\]].*)?\Z"
    r"|[a-z_]+(?:\.[A-Za-z_]+)+[(\[]"
    r"|(?:self|this|os|process|config|settings|args|request|req|var)\.[A-Za-z_.]+\Z|[{\[]"
)
_JUDGED = 300  # characters of a value that decide, so that refusing many stays linear

# Where a secret has a place and no name.
_POSITIONAL = [
    re.compile(pattern)
    for pattern in (
        r""" (?:-[uU] ?|--(?:proxy-)?user[ =])["']?[A-Za-z][\w.@-]{0,63}:(?!//)([^\s"'\\]{3,})""",
        r"""mysql\w{0,5} [^\n]{0,200}?(?<= )-p["']?([^\s"'\\]{3,})""",
        r"""(?:sshpass|docker login|redis-cli) [^\n]{0,200}?(?<= )-[pa] ["']?([^\s"'\\]{5,})""",
        r"(?:IDENTIFIED BY|identified by) '([^']+)'",
        r"""[aA]uth(?:=| = )?\(["'][^"']{0,64}["'], ?["']([^"']+)""",
    )
]
_TABLE_HEAD = re.compile(r'(?m)^\|?(?:[\w "-]{1,40}+([,;|\t]))++[\w "-]{0,40}+\r?\n')


def named_values(text: str) -> Iterator[SensitiveValue]:
    at = 0
    for name in _NAME.finditer(text):
        if name.start() >= at and (rule := rule_for(name[1])):
            for found in _values_of(name, rule):
                at = found.end
                yield found
    for pattern in _POSITIONAL:
        for match in pattern.finditer(text):
            if not match[1].startswith("$"):
                yield SensitiveValue(*match.span(1), "key")
    yield from _columns(text)


def _values_of(name: re.Match[str], rule: KeyRule) -> Iterator[SensitiveValue]:
    text = name.string
    if not (separator := _SEPARATOR.match(text, name.end())):
        return
    is_near = separator.lastgroup in ("listed", "spaced") and not name[1].startswith("--")
    if (
        separator.lastgroup == "spaced"
        and name[1].isupper()
        and text.startswith("'", separator.end())
    ):
        is_near = False  # SQL

    def accepted(limit: int) -> Iterator[SensitiveValue]:
        for start, end in _extents(name, separator, limit):
            if (skipped := rule.start_in(text[start:end], is_near)) is not None:
                yield SensitiveValue(start + skipped, end, rule.kind)

    if any(accepted(separator.end() + _JUDGED)):
        yield from accepted(len(text))


def _extents(name: re.Match[str], separator: re.Match[str], limit: int) -> list[tuple[int, int]]:
    """Where the value is, or each of a list of them, reading no further than `limit`."""
    text, start, syntax = name.string, separator.end(), separator.lastgroup
    if syntax == "tag":
        is_closing = text[name.start() - 1 : name.start()] == "/"
        return [] if is_closing else [_trimmed(text, start, _end(_ELEMENT, text, start, limit), "")]
    if quoted := _QUOTED.match(text, start, limit):
        return [quoted.span(2)]
    if listed := _BRACKETED.match(text, start, limit):
        items = _ITEM.finditer(listed[1])
        return [(start + 1 + item.start(), start + 1 + item.end()) for item in items]
    line = _LINE_START.search(text, max(name.start(1) - _LOOK_BACK, 0), name.start(1))
    if line and (block := _BLOCK_START.match(text, start, limit)):
        return _yaml_block(block, len(line[1]), limit)
    before = text[name.start() - 1 : name.start()]
    quote = before if before in ("'", '"', "`") and before not in separator[0] else ""
    is_header = _HEADER.search(name[1]) and ":" in separator[0]
    if syntax == "pair" or (syntax == "assigned" and (line or quote)):
        end = _end(_UNTIL[_WHOLE if is_header else _PHRASE, quote], text, start, limit)
        start, end = _trimmed(text, start, end, ",;")
    elif is_header and name[1].lower().endswith("cookie"):
        end = _end(_UNTIL[_WHOLE, '"'], text, start, limit)
    else:
        scheme = _SCHEME.match(text, start) if _HEADER.search(name[1]) else None
        end = _end(_WORD, text, scheme.end() if scheme else start, limit)
        start, end = _trimmed(text, start, end, ",;.)]}")
    is_variable = text[start:end].lower() == name[1].lower() and syntax == "assigned" and not line
    return [] if is_variable or _EXPRESSION.match(text, start, end) else [(start, end)]


def _yaml_block(block: re.Match[str], indent: int, limit: int) -> list[tuple[int, int]]:
    """The text or the list on the lines below a key. A mapping there has names of its own."""
    text, start = block.string, block.end()
    if not (block[1] or block[3]):
        return []
    lines = re.compile(rf"(?:(?:[ \t]{{{indent + 1}}}| {{{indent}}}- )[^\n]*+\n?)*+")
    end = _end(lines, text, start, limit)
    if block[1]:
        return [_trimmed(text, start + len(block[2]), end, "")]
    return [item.span(1) for item in _LIST_ITEM.finditer(text, start, end)]


def _end(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    return match.end() if (match := pattern.match(text, start, limit)) else start


def _trimmed(text: str, start: int, end: int, punctuation: str) -> tuple[int, int]:
    return start, start + len(text[start:end].rstrip(punctuation + " \t\r\n"))


def _columns(text: str) -> Iterator[SensitiveValue]:
    """The cells under a sensitive heading, in CSV or a table drawn with bars."""
    at = 0
    while head := _TABLE_HEAD.search(text, at):
        at, delimiter = head.end(), head[1]
        titles = [title.strip(' "\r\n') for title in head[0].split(delimiter)]
        rules = [rule_for(title) for title in titles]
        is_table = sum(title[:1].isalpha() for title in titles) > 1  # not a numbered line of code
        while is_table and any(rules) and at < len(text):
            end = text.find("\n", at) + 1 or len(text)
            cells = _cells(text[at:end], delimiter)
            if len(cells) != len(rules):
                if len(cells) != 1 or cells[0].strip("-+\r\n"):  # not the line under the heading
                    break
                cells = []
            for rule, cell in zip(rules, cells, strict=False):
                start = text.find(value := cell.strip(), at, end)
                if start >= 0:
                    at = start + len(value)
                    if rule and (skipped := rule.start_in(value)) is not None:
                        yield SensitiveValue(start + skipped, at, rule.kind)
            at = end


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return []
