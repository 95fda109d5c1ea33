"""What a column is, judged by itself. Values decide; names help."""

import re
from collections.abc import Sequence

import numpy as np

from spikeldl.data.categories import find_categories, holds_numbers, holds_quantities
from spikeldl.data.names import is_id_name, is_number_name, words
from spikeldl.data.readers.cells import is_missing, is_number
from spikeldl.data.readers.table import Table
from spikeldl.data.roles.contents import Asked, Cells, Role
from spikeldl.data.roles.held_out import (
    YES_OR_NO,
    are_times,
    group_rank,
    has_fractions,
    is_time_name,
)

_REMARK_NAME = re.compile(r"(note|remark|comment|description)s?")


def columns_to_read(table: Table, asked: Asked) -> tuple[list[int], list[int]]:
    """Return the columns besides the labels to read as numbers, and those to read as text."""
    settled, chosen = asked.roles(table), set(asked.features)
    numeric, text = [], [*asked.item, *(asked.group or ()), *(asked.time or ())]
    for column in asked.features + [at for at in table.filled_columns() if at not in chosen]:
        if column in settled or (table.names and not table.names[column] and column not in chosen):
            continue
        name, cells = table.name(column), table.first_cells(column)
        identifies = column not in chosen and (is_id_name(name) or group_rank(name) is not None)
        if chosen and column not in chosen:
            wanted = group_rank(name) is not None or is_time_name(name) or are_times(cells)
            text += [column] * wanted
        elif not identifies and (sum(map(is_number, cells[:3])) == 3 or holds_numbers(cells)):
            numeric.append(column)
        else:
            text.append(column)
    return numeric, list(dict.fromkeys(text))


def row_counters(numbers: np.ndarray) -> list[int]:
    """Return the columns that count the rows: in order, or in any order from 0 or 1."""
    counters = []
    for at in _start_like_ids(numbers, 10):
        column = numbers[:, at]
        if np.ptp(column) == len(column) - 1:
            counted = np.sort(column) if column.min() in (0, 1) else column
            counters += [at] * bool((np.abs(np.diff(counted)) == 1).all())
    return counters


def like_ids(numbers: np.ndarray) -> list[int]:
    """Return the columns that have a different whole number in each of many rows."""
    return [at for at in _start_like_ids(numbers, 30) if _all_differ(numbers[:, at])]


def judge(table: Table, column: int, cells: Cells, *, chosen: bool) -> Role:
    """Return the role that a column's name and values give it. The user may have `chosen` it."""
    name = table.name(column)
    if isinstance(cells, np.ndarray):
        if not chosen and is_number_name(name) and _all_differ(cells):
            return "unused", "an ID"
        return "feature", "numbers"
    if not chosen:
        if _is_id(name, cells) or (column == 0 and _differ_as_text(cells)):
            return "unused", "an ID"
        if all(map(is_missing, cells)):
            return "unused", "empty"
        if are_times(cells):
            return "unused", "dates or times"
    if holds_numbers(cells):
        return "feature", "numbers"
    if not chosen and _REMARK_NAME.fullmatch(words(name)):
        return "unused", "remarks"
    if find_categories(cells):
        return "category", "text with few values"
    # Text such as "$12" is meant as numbers, and is refused when it is read so.
    if chosen or holds_quantities(cells):
        return "feature", "numbers"
    if len(set(cells)) == 1:
        return "unused", "the same text in every row"
    return "unused", "text whose values are too many, or repeat too little, for a category"


def _is_id(name: str, cells: Sequence[str]) -> bool:
    if is_id_name(name):
        return not has_fractions(cells)
    # As an ID, a subject is S7 or 107. A `device` that is "phone" or "watch" is a category.
    numbered = group_rank(name) is not None and any(map(str.isdigit, "".join(cells[:100])))
    return numbered and not has_fractions(cells) and not set(cells) <= YES_OR_NO


def _start_like_ids(numbers: np.ndarray, n_rows: int) -> list[int]:
    head = np.sort(numbers[:n_rows], axis=0)
    likely = (head == np.rint(head)).all(axis=0) & (head[1:] > head[:-1]).all(axis=0)
    return np.flatnonzero(likely).tolist() if len(head) == n_rows else []


def _all_differ(values: np.ndarray) -> bool:
    return not (values % 1).any() and len(np.unique(values)) == len(values)


def _differ_as_text(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells) and not (holds_numbers(cells) or are_times(cells))
