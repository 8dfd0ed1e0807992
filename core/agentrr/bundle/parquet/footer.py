"""The part of Parquet's metadata that a bundle may have. Anything else could mislead an engine."""

from collections.abc import Iterator
from typing import NamedTuple

from agentrr.bundle import limits
from agentrr.bundle.parquet import thrift
from agentrr.bundle.parquet.thrift import BINARY, BOOL, I16, I32, I64, Fields, Shape

MAGIC = b"PAR1"
DATA_PAGE, DICTIONARY_PAGE = 0, 2
_DATA_PAGE_2 = 3
_HEADERS = {DATA_PAGE: "data", DICTIONARY_PAGE: "dictionary", _DATA_PAGE_2: "data_2"}
_ENCODINGS = (0, 2, 3, 8)  # plain, run lengths, and the two names of the dictionary encoding

STATISTICS: Shape = {
    1: ("max", BINARY),
    2: ("min", BINARY),
    3: ("null_count", I64),
    5: ("max_value", BINARY),
    6: ("min_value", BINARY),
    7: ("is_max_value_exact", BOOL),
    8: ("is_min_value_exact", BOOL),
}
COLUMN: Shape = {
    1: ("type", I32),
    2: ("encodings", [I32]),
    3: ("path_in_schema", [BINARY]),
    4: ("codec", I32),
    5: ("num_values", I64),
    6: ("total_uncompressed_size", I64),
    7: ("total_compressed_size", I64),
    9: ("data_page_offset", I64),
    11: ("dictionary_page_offset", I64),
    12: ("statistics", STATISTICS),
    13: ("encoding_stats", [{1: ("page_type", I32), 2: ("encoding", I32), 3: ("count", I32)}]),
    16: ("size_statistics", {1: ("bytes", I64), 2: ("repeated", [I64]), 3: ("defined", [I64])}),
}
ROW_GROUP: Shape = {
    1: ("columns", [{2: ("file_offset", I64), 3: ("meta_data", COLUMN)}]),
    2: ("total_byte_size", I64),
    3: ("num_rows", I64),
    5: ("file_offset", I64),
    6: ("total_compressed_size", I64),
    7: ("ordinal", I16),
}
_ELEMENT: Shape = {
    1: ("type", I32),
    3: ("repetition_type", I32),
    4: ("name", BINARY),
    5: ("num_children", I32),
    6: ("converted_type", I32),
    10: ("logical_type", {1: ("string", {})}),
}
FOOTER: Shape = {
    1: ("version", I32),
    2: ("schema", [_ELEMENT]),
    3: ("num_rows", I64),
    4: ("row_groups", [ROW_GROUP]),
    5: ("key_value_metadata", [{1: ("key", BINARY), 2: ("value", BINARY)}]),
    6: ("created_by", BINARY),
    7: ("column_orders", [{1: ("type_order", {})}]),
}
_VALUES: Shape = {1: ("num_values", I32), 2: ("encoding", I32)}
_VALUES_2: Shape = {1: ("num_values", I32), 2: ("num_nulls", I32), 3: ("num_rows", I32)}
_PAGE: Shape = {
    1: ("type", I32),
    2: ("uncompressed_page_size", I32),
    3: ("compressed_page_size", I32),
    5: ("data", _VALUES | {5: ("statistics", STATISTICS)}),
    7: ("dictionary", _VALUES),
    8: ("data_2", _VALUES_2 | {4: ("encoding", I32), 8: ("statistics", STATISTICS)}),
}


class Footer(NamedTuple):
    fields: Fields
    start: int
    unknown: list[str]


class Page(NamedTuple):
    start: int
    type: int
    encoding: int
    values: int
    unpacked: int
    statistics: Fields


def read_footer(data: bytes) -> Footer:
    """Raises ValueError unless `data` is a whole Parquet file."""
    size = int.from_bytes(data[-8:-4], "little")
    start = len(data) - 8 - size
    if data[:4] != MAGIC or data[-4:] != MAGIC or start < 4:
        raise ValueError("it is cut short, or is not Parquet")
    if size > limits.FOOTER:
        raise ValueError(f"its footer is beyond the limit of {limits.FOOTER:,} bytes")
    decoder = thrift.Decoder(data, start)
    fields = decoder.read(FOOTER, "footer")
    if decoder.at != start + size:
        raise ValueError("its footer has another length than it states")
    return Footer(fields, start, decoder.unknown)


def with_footer(data: bytes, fields: Fields, shape: Shape = FOOTER) -> bytes:
    footer = thrift.encode(fields, shape)
    return data[: read_footer(data).start] + footer + len(footer).to_bytes(4, "little") + MAGIC


def without_unknown_fields(data: bytes) -> bytes:
    """The file without the footer fields that a later pyarrow may have learnt to write."""
    footer = read_footer(data)
    return with_footer(data, footer.fields) if footer.unknown else data


def chunk_range(column: Fields) -> tuple[int, int]:
    start = column.get("dictionary_page_offset") or column["data_page_offset"]
    return start, start + column["total_compressed_size"]


def page_kind(stated: int) -> int:
    """Both versions of a data page count as one kind."""
    return DATA_PAGE if stated == _DATA_PAGE_2 else stated


def pages(data: bytes, column: Fields) -> Iterator[Page]:
    """A column chunk's pages. Raises ValueError, or KeyError for a field that is missing."""
    at, end = chunk_range(column)
    if at == end:  # a column with no rows may have no page, and then no place
        return
    if at < len(MAGIC) or end < at or 0 < column["data_page_offset"] < at:
        raise ValueError("a column starts where it cannot")
    while at < end:
        decoder = thrift.Decoder(data, at)
        header = decoder.read(_PAGE, "page header")
        kind, size = header["type"], header["compressed_page_size"]
        about = header.get(_HEADERS.get(kind, ""))
        if about is None or about["encoding"] not in _ENCODINGS:
            raise ValueError("a page has a type or an encoding that this format never has")
        values, unpacked = about["num_values"], header["uncompressed_page_size"]
        if min(size, values, unpacked) < 0 or decoder.at + size > end:
            raise ValueError("a page does not fit its column")
        statistics = about.get("statistics", {})
        if kind == _DATA_PAGE_2:
            nulls = statistics.setdefault("null_count", about["num_nulls"])
            if (about["num_rows"], about["num_nulls"]) != (values, nulls):
                raise ValueError("a page contradicts itself")
        yield Page(at, page_kind(kind), about["encoding"], values, unpacked, statistics)
        at = decoder.at + size
