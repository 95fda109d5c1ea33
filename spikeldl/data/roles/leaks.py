"""Columns that would give the answer away, and rows that only sum up the others."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from spikeldl.data.categories import find_categories
from spikeldl.data.checks import Places
from spikeldl.data.names import quote_names
from spikeldl.errors import DataError
from spikeldl.schema import Schema

_ROWS_JUDGED = 500
_MOST_FORGOTTEN = 8
_SUMMARY = re.compile(r"(grand |overall )?(totals?|sum|average|avg\.?|mean|median):?", re.I)


def check_labels_are_whole(
    labels: np.ndarray,
    columns: Sequence[int],
    numbers: np.ndarray,
    spare: Sequence[int],
    places: Places,
) -> None:
    """Refuse `spare` columns, in `numbers`, without which the labels lack their total."""
    rows = _spread(np.flatnonzero(~np.isnan(labels).any(axis=1)))
    sums = labels[rows].sum(axis=1)
    if len(rows) < 5 or not np.isfinite(sums).all() or sums.std() <= 1e-6 * sums.mean():
        return
    extra = numbers[rows]
    extra[~((extra >= 0) & (extra < np.inf))] = np.nan
    # Any one column, or those that stand among and beside the labels.
    first, last, reach = min(columns), max(columns), range(_MOST_FORGOTTEN)
    positions = np.array(spare, int)
    spans = [
        np.flatnonzero((first - left <= positions) & (positions <= last + right))
        for left, right in sorted(product(reach, reach), key=sum)
    ]
    totals = sums[:, None] + np.column_stack([extra, *(extra[:, at].sum(axis=1) for at in spans)])
    means = totals.mean(axis=0)
    is_round = (len(rows) >= 10) & np.isclose(means[:, None], [1, 100], rtol=0.01).any(axis=1)
    # Rounding leaves a little scatter, which only a round total can excuse.
    for at in np.flatnonzero(totals.std(axis=0) <= np.where(is_round, 0.5, 1e-6) * sums.std()):
        chosen = positions[[at] if at < len(spare) else spans[at - len(spare)]]
        titles = quote_names([(places.columns or ())[column] for column in chosen])
        raise DataError(
            f"{places.source}: with column {titles} the labels of every row sum to "
            f"{means[at]:.3g}, so it is a label too, and as a feature would give the "
            "others away. Add it to --labels, or leave it out with --ignore."
        )


def label_copies(X: np.ndarray, D: np.ndarray, schema: Schema) -> list[int]:
    """Return the features that are the label again, under other names or in another unit."""
    labelled = np.flatnonzero(~np.isnan(D).any(axis=1))
    if len(labelled) < 10:
        return []
    some = _spread(labelled)
    suspects = _copies(X[some], D[some], schema)
    return suspects[_copies(X[:, suspects][labelled], D[labelled], schema)].tolist()


def check_last_rows(numbers: np.ndarray, texts: Iterable[Sequence[str]], places: Places) -> None:
    """Refuse a total or an average at the foot of a table."""
    n_rows = len(numbers)
    if n_rows < 6:
        return
    for cells in texts:
        for row in range(n_rows - 3, n_rows):
            # In a category, "Average" may well be a grade.
            if _SUMMARY.fullmatch(cells[row]) and find_categories(cells) is None:
                raise DataError(f"{places.at(row)} ({cells[row]!r}) sums up the others. Remove it.")
    above, last = numbers[:-1], numbers[-1]
    # A look at a few rows spares nearly every table the sums.
    sample = above[_spread(np.arange(len(above)))]
    with np.errstate(all="ignore"):
        size, scatter = np.abs(sample).max(axis=0), sample.std(axis=0)
        near = np.abs(last - sample.mean(axis=0)) < 0.25 * scatter
        if not numbers.size or ((np.abs(last) <= size) & ~near & (scatter > 0)).mean() > 0.5:
            return
        sums = np.nansum(above, axis=0)
        # In a column that is mostly zero, the last value may equal the sum by chance.
        is_total = np.isclose(last, sums, 1e-3, 0) & (last != above).all(axis=0)
        is_mean = np.abs(last - sums / (~np.isnan(above)).sum(axis=0)) < 0.01 * scatter
        is_mean &= (last != above).all(axis=0)
    if is_total.mean() > 0.5 or (is_mean.sum() >= 3 and is_mean.mean() > 0.5):
        kind = "total" if is_total.mean() > 0.5 else "average"
        raise DataError(f"{places.at(n_rows - 1)} is the {kind} of the rows above. Remove it.")


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _ROWS_JUDGED + 1]


def _copies(X: np.ndarray, D: np.ndarray, schema: Schema) -> np.ndarray:
    found = np.zeros(X.shape[1], bool)
    if schema.task != "ordered":
        # One value for each class, or for each top label, and no two alike.
        _, first, top = np.unique(D.argmax(axis=1), return_index=True, return_inverse=True)
        if 1 < len(first) <= len(D) / 3:
            follows = (X[first][top] == X).all(axis=0)
            found |= follows & (np.diff(np.sort(X[first], axis=0), axis=0) > 0).all(axis=0)
    if schema.task != "classes":
        targets = D @ np.array(schema.label_values)[:, None] if schema.label_values else D
        with np.errstate(all="ignore"):
            found |= (np.abs(_unit_columns(X).T @ _unit_columns(targets)) > 1 - 1e-7).any(axis=1)
    return np.flatnonzero(found)


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(axis=0, dtype=np.float64)
    return centred / np.linalg.norm(centred, axis=0)
