"""Columns of names: when text is a category, and the codes that stand for its values."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import quote_names, tidy
from spikeldl.data.readers.cells import is_missing, is_number
from spikeldl.errors import DataError

MAX_CATEGORIES = 100
# Values that occur once teach nothing, and where they are many, most new rows will be unknown.
_MOST_SINGLE_SHARE = 0.2
_QUANTITY = re.compile(r"[-+<>~]?[$€£¥]? ?[-+]?\d[\d.,' ]* ?[^\d\s]{0,5}")


def find_categories(cells: Sequence[str]) -> tuple[str, ...] | None:
    """Return the sorted names in a column of text, if they are few and repeat."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        counts["" if is_missing(cell) else tidy(cell)] += count
        if len(counts) > MAX_CATEGORIES + 1:
            return None
    n_repeated = sum(count > 1 for count in counts.values())
    del counts[""]
    n_single = sum(count == 1 for count in counts.values())
    few = len(counts) <= MAX_CATEGORIES and n_single <= _MOST_SINGLE_SHARE * counts.total()
    return tuple(sorted(counts)) if few and n_repeated > 1 else None


def holds_numbers(cells: Sequence[str]) -> bool:
    """Tell whether most filled cells are numbers, so that any text among them is a slip."""
    filled = _some_filled(cells)
    return 2 * sum(map(is_number, filled)) > len(filled)


def holds_quantities(cells: Sequence[str]) -> bool:
    """Tell whether most filled cells are numbers with a unit or a currency, such as "12 kg"."""
    filled = _some_filled(cells)
    return 2 * sum(bool(_QUANTITY.fullmatch(cell)) for cell in filled) > len(filled)


def to_codes(
    cells: Sequence[str], names: Sequence[str], places: Places, column: int, kind: str = "category"
) -> np.ndarray:
    """Return each cell's index in `names`, or NaN for a gap. Case counts only if it must."""
    known = {name: float(code) for code, name in enumerate(names)}
    codes = {cell: known.get(cell) for cell in dict.fromkeys(cells)}
    for cell in [cell for cell, code in codes.items() if code is None]:
        # Spreadsheets and pandas write 3 as 3.0 once a cell is empty.
        spelt = cell.removesuffix(".0") if is_number(cell) else tidy(cell)
        alike = [name for name in names if name.casefold() == spelt.casefold()]
        if spelt in known or len(alike) == 1:
            codes[cell] = known[spelt if spelt in known else alike[0]]
        elif is_missing(cell):
            codes[cell] = np.nan
        else:
            raise DataError(
                f"{places.at(cells.index(cell), column)}: {cell[:60]!r} is no {kind} that the "
                f"model knows. It knows {quote_names(names)}. Correct it, or train with such rows."
            )
    return np.array([codes[cell] for cell in cells], np.float64)


def _some_filled(cells: Sequence[str]) -> list[str]:
    filled = [cell for cell in cells if cell]
    return [cell for cell in filled[:: len(filled) // 200 + 1] if not is_missing(cell)]
