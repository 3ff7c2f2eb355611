"""A query's rows as text: under their columns' names, or as pandas prints them for VerlTool."""

from __future__ import annotations

import math
from typing import Any

#: A table of more characters is shown as its first rows. So is any of more than half as many rows.
LONG_TABLE = 9000
FIRST_ROWS = 50
TRUNCATED = f"Truncated to {FIRST_ROWS} lines since returned response too long: "
NULL = type(None)


def float_cells(values: list[Any]) -> list[str]:
    """Six decimals, less the zeros that all have, or exponents if a number is very small or large."""
    numbers = [math.nan if value is None else float(value) for value in values]
    cells = [f"{number:.6f}" for number in numbers]
    spare = min([5, *(len(cell) - len(cell.rstrip("0")) for cell in cells if "." in cell)])
    cells = [cell[: len(cell) - spare] if "." in cell else cell for cell in cells]
    is_wide = max(map(len, cells)) > 12 and any(abs(number) > 1e6 for number in numbers)
    if is_wide or any(0 < abs(number) < 1e-6 for number in numbers):
        cells = [f"{number:.6e}" for number in numbers]
    return [cell.replace("nan", "NaN") for cell in cells]


def any_cell(value: object, null: str) -> str:
    if isinstance(value, float):
        short = f"{value: .6f}".rstrip("0")
        return short + "0" if short.endswith(".") else short
    return null if value is None else str(value).replace("\t", "\\t").replace("\r", "\\r").replace("\n", "\\n")


def as_pandas(rows: list[Any], kinds: list[set[type]], version: int) -> list[list[str]]:
    """The columns of `DataFrame(rows).to_string(index=False)`. `kinds` has the types in all of the result's rows."""
    labels = [str(number) for number in range(len(kinds))]
    columns = []
    for label, values, kind in zip(labels, zip(*rows), kinds):  # noqa: B905
        is_numeric = kind != {NULL} and kind <= {int, float, NULL}
        null = "NaN" if version >= 3 and kind == {str, NULL} else "None"
        cells = float_cells(list(values)) if is_numeric and kind != {int} else [any_cell(each, null) for each in values]
        columns.append([(" " if is_numeric else "") + label.ljust(len(labels[-1])), *cells])
    return columns


def with_names(rows: list[Any], names: list[str]) -> list[list[str]]:
    return [
        [name, *(repr(row[at]) if isinstance(row[at], float) else any_cell(row[at], "NULL") for row in rows)]
        for at, name in enumerate(names)
    ]


def lay_out(columns: list[list[str]], gap: str, most: int) -> str:
    """It stops soon after `most` characters."""
    widths = [max(map(len, column)) for column in columns]
    count = most // (sum(widths) + 1) + 2
    return "\n".join(gap.join(map(str.rjust, line, widths)) for line in list(zip(*columns))[:count])  # noqa: B905


def table(rows: list[Any], kinds: list[set[type]], names: list[str], count: str, request: dict[str, Any]) -> str:
    version, most = request["table"], request["characters"]
    if version == "named":
        text = lay_out(with_names(rows, names), "  ", LONG_TABLE)
        shown = len(rows) if len(text) <= LONG_TABLE else min(len(rows), FIRST_ROWS)
        text = lay_out(with_names(rows[:shown], names), "  ", most)
        total = "1 row" if count == "1" else f"{count} rows"
        end = f"\n({total})" if str(shown) == count else f"\n(the first {shown} of {total})"
    elif not rows:
        return "Empty DataFrame\nColumns: []\nIndex: []"
    else:
        text, end = lay_out(as_pandas(rows, kinds, version), " ", LONG_TABLE), ""
        if len(text) > LONG_TABLE:
            text = TRUNCATED + lay_out(as_pandas(rows[:FIRST_ROWS], kinds, version), " ", most)
        elif str(len(rows)) != count:
            end = f"\n(the first {len(rows)} of {count} rows)"
    return ((text if len(text) <= most else f"{text[:most]}\n[the rest is left out]") + end).lstrip("\n")
