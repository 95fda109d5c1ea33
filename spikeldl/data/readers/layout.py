"""Find the separator, the titles and the header in the first rows of a table."""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from spikeldl.data.names import is_id_name, name_key, tidy
from spikeldl.data.readers.cells import any_number, is_number, is_text
from spikeldl.errors import DataError

logger = logging.getLogger(__name__)

Row = list[str]

# Enough of a row to judge it by, and few enough that a wide table opens at once.
_CELLS_JUDGED = 20


@dataclass(frozen=True)
class Layout:
    n_titles: int  # Rows above the header, or comments above the data.
    names: list[str] | None
    width: int

    @property
    def first_data_row(self) -> int:
        return self.n_titles + (self.names is not None)


def split_lines(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    """Return a `csv.reader` of lines without their ends. A space stands for a run of spaces."""
    ended = ((line.strip() if separator == " " else line) + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(lines: Sequence[str]) -> str:
    """Return the separator that gives the most rows of one width, and then the most numbers."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    @cache
    def merit(separator: str) -> tuple[int, int]:
        try:
            rows = [row for row in split_lines(lines, separator) if len(row) > 1]
        except csv.Error:
            return 0, 0
        n_alike = max(Counter(map(len, rows)).values(), default=0)
        return n_alike, sum(is_number(cell) for row in rows for cell in row[:_CELLS_JUDGED])

    present = [mark for mark in "\t;|," if any(mark in line for line in lines)]
    best = max(present, key=merit, default=",")
    spaced = 2 * merit(best)[0] <= len(lines) and merit(" ")[1] > merit(best)[1]
    return " " if spaced else best


def find_layout(
    rows: Sequence[Row],
    header: bool | None,
    hints: Sequence[str],
    source: str,
    clear_cut: bool,
    live: bool,
) -> Layout:
    """Place the header among `rows`, none of which is blank. `hints` are names to expect in it.

    With `clear_cut`, the first cell cannot be part of a number. A `live` stream cannot be asked.
    """
    fullest = max(map(_n_filled, rows))
    n_titles = next((at for at, row in enumerate(rows) if not _is_title(row, fullest)), 0)
    first, below = rows[n_titles], rows[n_titles + 1 :]
    if header is None:
        header = _is_header(first, below, hints, source, live)
    if not header:
        # With no header, sparse first rows may be data, so only clear remarks are passed over.
        above = rows[:n_titles]
        if not all(r[0][:1] == "#" or (_n_filled(r) == 1 and is_number(first[0])) for r in above):
            n_titles = 0
        return Layout(n_titles, None, len(rows[n_titles]))
    names = [tidy(cell) for cell in first]
    names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes a header.
    # R gives the column of row names no header cell.
    row_names = [row[0] for row in below if len(row) == len(names) + 1 and row[-1].strip()]
    distinct = set(row_names)
    is_name = [is_text(name) or (clear_cut and name.isdecimal()) for name in distinct]
    if below and sum(is_name) == len(below):
        names.insert(0, "")
    return Layout(n_titles, names, len(names))


def _n_filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_title(row: Row, fullest: int) -> bool:
    opening = next(cell for cell in row if cell.strip())
    n_filled = _n_filled(row)
    if not is_text(opening) or n_filled == fullest:
        return False
    alone = n_filled == 1 and opening is row[0]
    return alone or 2 * n_filled < fullest or len(row) < fullest - 1


def _is_header(
    row: Row, below: Sequence[Row], hints: Sequence[str], source: str, live: bool
) -> bool:
    filled = {at: cell.strip() for at, cell in enumerate(row) if cell.strip()}
    texts = {at: cell for at, cell in filled.items() if is_text(cell)}
    numbers = [cell for cell in filled.values() if is_number(cell)]
    keys = set(map(name_key, hints))
    if any(name_key(cell) in keys or is_id_name(cell) for cell in texts.values()):
        return True
    under = {at: [other[at].strip() for other in below if at < len(other)] for at in texts}
    n_over_numbers = sum(any(map(is_number, cells)) for cells in under.values())
    if texts and not numbers:
        # A row of categories is all text too, but its cells come again below it.
        return bool(n_over_numbers) or 2 * sum(texts[at] in under[at] for at in texts) <= len(texts)
    if name_key(row[0]) in ("#", "index", "idx", "row", "sample", "subject"):
        return True
    if len(keys) > 1 and keys <= set(map(name_key, numbers)):
        return True
    if n_over_numbers and len(texts) >= len(numbers) and len(set(numbers)) == len(numbers):
        return True
    if _counts_up(numbers):
        values = (any_number(cell) or 0 for other in below for cell in other[:_CELLS_JUDGED])
        if not row[0] or (below and len(numbers) >= 8) or any(value % 1 > 0 for value in values):
            logger.info("%s: the row 0, 1, … is read as the header; --no-header keeps it.", source)
            return True
    elif live or not n_over_numbers:
        return False
    raise DataError(
        f"The first row of {source} ({', '.join(row[:8])[:80]}) may be a header or data. "
        "Say which with --header or --no-header."
    )


def _counts_up(numbers: Sequence[str]) -> bool:
    """Tell whether these are the names that pandas gives to an array's columns."""
    return len(numbers) > 1 and list(numbers) == [str(at) for at in range(len(numbers))]
