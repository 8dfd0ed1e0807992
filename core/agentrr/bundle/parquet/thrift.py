"""Thrift's compact protocol, as Parquet uses it. pyarrow shows only part of what a footer says."""

from typing import Any, TypeAlias

BOOL, I16, I32, I64, BINARY = 1, 4, 5, 6, 8
_FALSE, _BYTE, _DOUBLE, _LIST, _STRUCT = 2, 3, 7, 9, 12
_DEEPEST = 16

# A type is one of the codes above, a shape, or a list of one type.
Type: TypeAlias = "int | Shape | list[Type]"
Shape: TypeAlias = dict[int, tuple[str, Type]]  # by field id
Fields: TypeAlias = dict[str, Any]


def _code(kind: Type) -> int:
    return kind if isinstance(kind, int) else _STRUCT if isinstance(kind, dict) else _LIST


class Decoder:
    """Raises ValueError for what is not Thrift. Fields outside the shape are noted in `unknown`."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data = data
        self.at = at
        self.unknown: list[str] = []

    def read(self, shape: Shape, name: str) -> Fields:
        try:
            return self._struct(shape, name, 0)
        except IndexError:
            raise ValueError(f"the {name} is cut short") from None

    def _struct(self, shape: Shape, name: str, depth: int) -> Fields:
        fields: Fields = {}
        data, number = self._data, 0
        while True:
            head = data[self.at]
            self.at += 1
            if not head:
                return fields
            last, code = number, head & 15
            number = number + (head >> 4) if head >> 4 else self._integer()
            if number <= last:  # parsers disagree on which of two equal fields counts
                raise ValueError(f"the fields of the {name} are out of order")
            key, kind = shape.get(number, ("", 0))
            if _code(kind) != (BOOL if code == _FALSE else code):
                self.unknown.append(f"field {number} of {name}")
                key, kind = "", 0
            value = code == BOOL if code in (BOOL, _FALSE) else self._value(code, kind, key, depth)
            if key:
                fields[key] = value

    def _value(self, code: int, kind: Type, name: str, depth: int) -> Any:
        if I16 <= code <= I64:
            return self._integer()
        if code in (BINARY, BOOL, _FALSE, _BYTE, _DOUBLE):
            size = self._varint() if code == BINARY else 8 if code == _DOUBLE else 1
            self.at += size
            return self._data[self.at - size : self.at]
        if code == _STRUCT and depth < _DEEPEST:
            return self._struct(kind if isinstance(kind, dict) else {}, name, depth + 1)
        if code == _LIST and depth < _DEEPEST:
            head = self._data[self.at]
            self.at += 1
            size = self._varint() if head >> 4 == 15 else head >> 4
            item = kind[0] if isinstance(kind, list) else 0
            if size <= len(self._data) - self.at and (not item or _code(item) == head & 15):
                return [self._value(head & 15, item, name, depth + 1) for _ in range(size)]
        raise ValueError(f"the metadata makes no sense at byte {self.at}")

    def _varint(self) -> int:
        number = shift = 0
        while shift < 70:
            byte = self._data[self.at]
            self.at += 1
            number |= (byte & 127) << shift
            if byte < 128:
                return number
            shift += 7
        raise ValueError(f"the metadata has an endless number at byte {self.at}")

    def _integer(self) -> int:
        number = self._varint()
        return (number >> 1) ^ -(number & 1)


def encode(value: Any, kind: Type) -> bytes:
    if isinstance(kind, dict):
        pieces, last = [], 0
        for number, (key, inner) in sorted(kind.items()):
            if key in value:
                code = _FALSE if value[key] is False else _code(inner)
                step, last = number - last, number
                head = bytes([step << 4 | code]) if step < 16 else bytes([code, number << 1])
                pieces += [head, b"" if inner == BOOL else encode(value[key], inner)]
        return b"".join([*pieces, b"\0"])
    if isinstance(kind, list):
        head = bytes([min(len(value), 15) << 4 | _code(kind[0])])
        size = _varint(len(value)) if len(value) >= 15 else b""
        return b"".join([head, size, *(encode(item, kind[0]) for item in value)])
    if kind == BINARY:
        return _varint(len(value)) + bytes(value)
    return _varint((value << 1) ^ (value >> 63))


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
