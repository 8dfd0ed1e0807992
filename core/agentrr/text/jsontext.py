"""JSON as traces really hold it: NaN, integers of any size, lone surrogates, text cut short."""

import json
import math
import re
from decimal import Decimal
from itertools import accumulate

import msgspec

from agentrr.model import Json, Part
from agentrr.text.decoding import utf8_text

MAX_DEPTH = 2000  # values are walked recursively, so a process must call `allow_deep_json`
_SHALLOW = 2 * MAX_DEPTH  # no shorter text can be too deep
_MOST_DIGITS = 4000
TOO_DEEP = f"JSON nested deeper than {MAX_DEPTH:,} levels"

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_NOT_BRACKETS = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})++|".*'.encode(), re.DOTALL)
_TOKEN = re.compile(rf'{_STRING}|["\[\]{{}},]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENING = re.compile(r'\s*(?:\{\s*(?:"|$)|\[\s*(?:["\[{]|-?\d+\s*(?:[,.]|$)))')


def exact_number(text: str) -> float | Decimal:
    """A float where that loses no digit, and otherwise the digits themselves."""
    number = float(text)
    if (len(text) < 16 and "e" not in text and "E" not in text) or repr(number) == text:
        return number
    try:
        exact = Decimal(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is out of range") from None
    return number if Decimal(repr(number)) == exact else exact


def exact_integer(text: str) -> int | Decimal:
    """Python refuses to convert an integer of thousands of digits, as that takes quadratic time."""
    return int(text) if len(text) <= _MOST_DIGITS else Decimal(text)


_decode = msgspec.json.Decoder(float_hook=exact_number).decode
_validate = msgspec.json.Decoder(msgspec.Raw).decode
_decode_parts = msgspec.json.Decoder(tuple[Part, ...]).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def loads(text: str | bytes) -> Json:
    """Parse one JSON value. Raises ValueError with a reason fit for a user."""
    if len(text) > _SHALLOW and _too_deep(to_bytes(text)):
        raise ValueError(TOO_DEEP)
    try:
        try:
            return _decode(text)
        except (msgspec.DecodeError, UnicodeError):
            # msgspec refuses NaN and lone surrogates, which real traces have.
            source = text if isinstance(text, str) else utf8_text(text)
            return json.loads(source, parse_float=exact_number, parse_int=exact_integer)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise ValueError(f"not JSON: {reason} at character {error.pos + 1}") from None


def is_json(text: str | bytes) -> bool:
    try:
        _validate(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        try:
            loads(text)
        except ValueError:
            return False
    return True


def parsed(value: Json) -> Json:
    """Parse a string that holds a JSON object or array; return anything else as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except ValueError:
            pass
    return value


def dumps(value: Json) -> str:
    """Compact JSON that keeps key order, every digit, NaN and lone surrogates."""
    try:
        text = _encode(value).decode()
        # msgspec writes NaN as null.
        if "null" not in text or not _has_non_finite(value):
            return text
    except UnicodeEncodeError:
        pass
    return _dumps_slow(value, strict=False)


def dump_parts(parts: tuple[Part, ...]) -> str:
    """A faster `dumps`: parts hold no float, so there is no NaN to look for."""
    try:
        return _encode(parts).decode()
    except UnicodeEncodeError:
        return _dumps_slow(parts, strict=False)


def dump_bytes(value: Json) -> bytes:
    return dumps(value).encode()


def dumps_strict(value: Json) -> str:
    """JSON that any parser takes: NaN and the infinities are strings, and the text is ASCII."""
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError):
        return _dumps_slow(value, strict=True)


def payload(value: Json) -> str:
    """A typed value as payload text. Only a string that would pass for a scalar is quoted."""
    if isinstance(value, str) and not (value.lstrip()[:1] not in "{[" and is_json(value)):
        return value
    return dumps(value)


def text_of(value: Json) -> str:
    """A string as it is, since it may be serialised already; any other value as JSON."""
    return value if isinstance(value, str) else dumps(value)


def to_bytes(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text


def is_cut(text: str) -> bool:
    """Whether the text is an object or array that ends early."""
    if text[-1:] in "}]":
        try:
            _validate(text)
            return False
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
    return bool(_OPENING.match(text)) and not is_json(text) and load_prefix(text) is not None


def load_prefix(text: str) -> Json:
    """Parse the complete members of a truncated object or array. None for other text."""
    closers: list[str] = []
    end, depth = 0, 0
    for token in _TOKEN.finditer(text):
        symbol = token[0]
        if symbol == '"':
            break
        if symbol in "{[":
            closers.append("}" if symbol == "{" else "]")
            end, depth = token.end(), len(closers)
        elif symbol in "}]":
            if len(closers) < 2:
                return None
            closers.pop()
            end, depth = token.end(), len(closers)
        elif symbol == ",":
            end, depth = token.start(), len(closers)
    try:
        return loads(text[:end] + "".join(reversed(closers[:depth])))
    except ValueError:
        return None


def may_be_too_deep(text: str | bytes) -> bool:
    if len(text) <= _SHALLOW:
        return False
    data = to_bytes(text)
    return data.count(b"[") + data.count(b"{") > MAX_DEPTH


def _too_deep(data: bytes) -> bool:
    if not may_be_too_deep(data):
        return False
    steps = (1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", data))
    return max(accumulate(steps), default=0) > MAX_DEPTH


def _has_non_finite(value: Json) -> bool:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending.extend(item.values())
        elif isinstance(item, list | tuple):
            pending.extend(item)
        elif isinstance(item, msgspec.Struct):
            pending.extend(msgspec.structs.astuple(item))
        elif isinstance(item, float) and not math.isfinite(item):
            return True
    return False


def _dumps_slow(value: Json, strict: bool) -> str:
    if isinstance(value, str):
        text = json.dumps(value, ensure_ascii=strict)
        return _SURROGATE.sub(lambda lone: f"\\u{ord(lone[0]):04x}", text)
    if isinstance(value, dict):
        members = [
            f"{_dumps_slow(str(k), strict)}:{_dumps_slow(v, strict)}" for k, v in value.items()
        ]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_dumps_slow(item, strict) for item in value]) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{json.dumps(value)}"' if strict else json.dumps(value)
    if value is None or isinstance(value, int | float | Decimal):
        return _encode(value).decode()
    return _dumps_slow(msgspec.to_builtins(value, builtin_types=[Decimal]), strict)


def load_parts(text: str) -> tuple[Part, ...]:
    try:
        return _decode_parts(text)
    except (msgspec.DecodeError, UnicodeError):
        return msgspec.convert(loads(text), tuple[Part, ...])
