"""Columns of names: when text is a category, and the codes that stand for its values."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import quote_names, tidy
from spikeldl.data.readers.cells import is_missing, is_number
from spikeldl.errors import DataError

logger = logging.getLogger(__name__)

MAX_CATEGORIES = 100
# Values that occur once teach nothing, and where they are many, most new rows will be unknown.
_MOST_SINGLE_SHARE = 0.2
_QUANTITY = re.compile(r"[-+<>~]?[$€£¥]? ?[-+]?\d[\d.,' ]* ?[^\d\s]{0,5}")


def find_categories(cells: Sequence[str]) -> tuple[str, ...] | None:
    """Return the sorted names in a column of text, if they are few and repeat."""
    found = Counter(cells)
    if len(found) > 10 * MAX_CATEGORIES:
        return None
    spelling = usual_spellings({cell: n for cell, n in found.items() if not is_missing(cell)})
    counts: Counter[str] = Counter()
    for cell, count in found.items():
        counts[spelling.get(cell, "")] += count
    n_repeated = sum(count > 1 for count in counts.values())
    del counts[""]
    n_single = sum(count == 1 for count in counts.values())
    few = len(counts) <= MAX_CATEGORIES and n_single <= _MOST_SINGLE_SHARE * counts.total()
    return tuple(sorted(counts)) if few and n_repeated > 1 else None


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each cell to its name. Words that differ only in case take their commonest spelling."""
    usual: dict[str, str] = {}
    spelling = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        name = _spelt(cell)
        # In codes, such as the genotypes AA and Aa, case matters.
        is_word = len(name) > 2 or name.lower() in ("no", "ok", "on", "up")
        spelling[cell] = usual.setdefault(name.casefold() if is_word else name, name)
    return spelling


def report_lookalikes(names: Sequence[str], place: str, kind: str) -> None:
    """Warn of names that are probably one, spelt in two ways."""
    folded = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    if alike := [name for name, key in zip(names, folded, strict=True) if folded.count(key) > 1]:
        logger.warning("%s: %s count as different %s.", place, quote_names(alike), kind)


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
        spelt = _spelt(cell)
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


def _spelt(cell: str) -> str:
    # Spreadsheets and pandas write 3 as 3.0 once a cell is empty.
    return cell.removesuffix(".0") if is_number(cell) else tidy(cell)


def _some_filled(cells: Sequence[str]) -> list[str]:
    filled = [cell for cell in cells if cell]
    return [cell for cell in filled[:: len(filled) // 200 + 1] if not is_missing(cell)]
