"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.errors import DataError

SWAP_MARKS = str.maketrans(".,", ",.")

NUMBER_GAPS = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."))
CATEGORY_GAPS = NUMBER_GAPS - {"none", "-"}
TRUTHS = {"true": 1.0, "false": 0.0}
_PLAIN = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"})


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)"
    return re.compile(rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?( ?%)?|inf|infinity)")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '%"), ",": str.maketrans(",", ".", ". '%")}


def parse_number(cell: str, decimal: str) -> float | None:
    """Return a cell's value, NaN if it is missing, or None if it holds text."""
    text = cell.translate(_PLAIN).strip().lower()
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON[decimal])) / (100 if text[-1] == "%" else 1)
    return float("nan") if text in NUMBER_GAPS else TRUTHS.get(text)


def any_number(cell: str) -> float | None:
    """Parse a cell with whichever decimal mark fits."""
    value = parse_number(cell, ".")
    return parse_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    if cell.replace(".", "", 1).isdecimal():
        return True
    value = any_number(cell)
    return value is not None and value == value


def is_text(cell: str) -> bool:
    return not cell.replace(".", "", 1).isdecimal() and any_number(cell) is None


def is_missing(cell: str) -> bool:
    """Tell whether a cell of class names is missing. "None" and "-" may well be classes."""
    return cell.strip().lower() in CATEGORY_GAPS


def find_decimal(
    columns: Sequence[Sequence[str]], places: Places, trust_points: bool
) -> str | None:
    """Return the decimal mark that the cells show, or None if they have no need of one.

    "1,234" reads both ways, so another cell must settle it; so does "1.234" unless `trust_points`.
    """
    doubt = None
    for column, cells in enumerate(columns):
        for row, cell in enumerate(cells):
            if ("." in cell or "," in cell) and is_number(cell):
                marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
                if len(marks) == 1 or (trust_points and "." in cell):
                    return marks[0]
                doubt = doubt or _doubt(cell, places.at(row, column))
    if doubt:
        raise doubt
    return None


def check_no_bare_points(columns: Sequence[Sequence[str]], places: Places) -> None:
    """Refuse "1.234" among decimal commas, in a kind of file where alone it would be a fraction."""
    for column, cells in enumerate(columns):
        for row, cell in enumerate(cells if "." in "".join(cells) else ()):
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if "." in cell and len(marks) == 2 and is_number(cell):
                raise _doubt(cell, places.at(row, column))


def _doubt(cell: str, place: str) -> DataError:
    return DataError(
        f"{place}: {cell!r} may be a fraction or a number of thousands. "
        "Name the decimal mark with --decimal=. or --decimal=,"
    )


def _parse_quickly(cell: str, decimal: str) -> float | None:
    if decimal == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    return parse_number(cell, decimal)


def parse_columns(columns: Sequence[Sequence[str]], places: Places, decimal: str) -> np.ndarray:
    """Return columns of text as float64, (rows, columns), or name a cell that is no number."""
    numbers = np.empty((len(columns[0]), len(columns)))
    for column, cells in enumerate(columns):
        joined = "\0".join(cells)
        if "_" not in joined:  # Python would read 1_2 as 12.
            with suppress(ValueError):
                plain = joined.translate(SWAP_MARKS).split("\0") if decimal == "," else cells
                numbers[:, column] = [float(cell or "nan") for cell in plain]
                continue
        known = {cell: _parse_quickly(cell, decimal) for cell in dict.fromkeys(cells)}
        values = [known[cell] for cell in cells]
        if None in values:
            row = values.index(None)
            mark = f" with {decimal!r} as its decimal mark" if is_number(cells[row]) else ""
            raise DataError(
                f"{places.at(row, column)}: {cells[row][:60]!r} is not a number{mark}. "
                "Correct it, or leave the column out with --ignore."
            )
        numbers[:, column] = values
    return numbers
