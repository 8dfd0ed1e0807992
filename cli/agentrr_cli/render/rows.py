"""Rows as a table, CSV or JSON."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice

from agentrr.model import Json
from agentrr.text.jsontext import dumps_strict, text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled

Row = Sequence[Json]

_MEASURED = 1000  # rows that set the widths of a table
_NARROWEST, _WIDEST = 12, 400
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def print_table(columns: Sequence[str], rows: Iterable[Row], fit: bool = True) -> None:
    """With `fit`, the widest text columns are abridged until the table fits the screen."""
    rows = iter(rows)
    first = list(islice(rows, _MEASURED))
    by_column = [[row[at] for row in first] for at in range(len(columns))]
    numeric = [any(map(_is_number, values)) for values in by_column]
    widths = [
        max(terminal.cells(terminal.abridge(_cell(value), _WIDEST)) for value in [name, *values])
        for name, values in zip(columns, by_column, strict=True)
    ]
    texts = [at for at in range(len(columns)) if not numeric[at]]
    while fit and texts and sum(widths) + 2 * len(widths) - 2 > terminal.width():
        widest = max(texts, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1

    def line(row: Row) -> str:
        shown = []
        for value, size, right in zip(row, widths, numeric, strict=True):
            text = terminal.abridge(_cell(value), size if fit and not right else _WIDEST)
            shown.append(text.rjust(size) if right else terminal.pad(text, size))
        return "  ".join(shown).rstrip()

    terminal.say(Styled(line(columns), "bold"))
    for row in terminal.until_pipe_closes(chain(first, rows)):
        terminal.say(line(row))


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: Json) -> str:
    return "NULL" if value is None else text_of(value)


def print_csv(columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(terminal, lineterminator="\n")
    for row in terminal.until_pipe_closes(chain([columns], rows)):
        writer.writerow(map(_csv_cell, row))


def _csv_cell(value: Json) -> str:
    if not isinstance(value, str):
        return "" if value is None else terminal.visible(text_of(value))
    text = terminal.visible(value, keep="\n\t")
    return f"'{text}" if value.lstrip(" ").startswith(_FORMULA) else text


def print_json(columns: Sequence[str], rows: Iterable[Row]) -> None:
    uses: Counter[str] = Counter()
    keys = []
    for column in columns:
        uses[column] += 1
        keys.append(column if uses[column] == 1 else f"{column}:{uses[column]}")
    terminal.write("[")
    for number, row in enumerate(terminal.until_pipe_closes(rows)):
        separator = ",\n" if number else ""
        terminal.write(separator + dumps_strict(dict(zip(keys, row, strict=True))))
    terminal.write("]\n")
