"""Check features and label distributions, and name the cell that is wrong."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikeldl.data.names import quote_names
from spikeldl.errors import DataError
from spikeldl.limits import MAX_FEATURES, MAX_LABELS, MAX_UNPACKED_BYTES, check_limit

logger = logging.getLogger(__name__)

MIN_ROWS = 5
_NAME_ATTRIBUTES = ("column_names", "columns", "index")


@dataclass(frozen=True, eq=False)
class Places:
    """How messages refer to the cells of a matrix."""

    source: str
    rows: Sequence[int] | np.ndarray | None = None  # As the file counts them; None for indices.
    columns: Sequence[str | int] | None = None  # Names, or positions as the file counts them.

    def at(self, row: int | None = None, column: int | None = None) -> str:
        """Describe a row, a column or a cell."""
        parts = [self.source]
        if row is not None:
            parts.append(f"row {row if self.rows is None else self.rows[row]}")
        if column is not None:
            parts.append(
                f"column {int(column) if self.columns is None else self.columns[column]!r}"
            )
        return ", ".join(parts) + (" (counted from 0)" if self.rows is None else "")


def narrow_features(
    values: np.ndarray,
    places: Places,
    *,
    training: bool = False,
    gaps: Sequence[int] = (),
    categories: Mapping[int, Sequence[str]] | None = None,
) -> np.ndarray:
    """Return numbers as a float32 C array: finite, but for NaN in the columns of `gaps`."""
    check_limit(places.source, values.shape[1], MAX_FEATURES, "features")
    with np.errstate(over="ignore"):
        X = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(X).all():
        wrong = ~np.isfinite(X)
        wrong[:, list(gaps)] = np.isinf(X[:, list(gaps)])
        if wrong.any():
            cell = first_cell(wrong)
            raise DataError(f"{places.at(*cell)}: the value {_fault(values[cell], training)}.")
    for column, names in (categories or {}).items():
        codes = X[:, column]
        if (unknown := (codes < 0) | (codes >= len(names)) | (codes % 1 > 0)).any():
            row = int(unknown.argmax())
            raise DataError(
                f"{places.at(row, column)}: {codes[row]:g} is no category's code. Give 0 to "
                f"{len(names) - 1}, or one of the names {quote_names(names)}."
            )
    if training and values.dtype != np.float32 and len(X):
        _check_variation(values, X, places)
    return X


def find_gaps(values: np.ndarray) -> list[int]:
    """Return the columns that hold NaN."""
    return np.flatnonzero(np.isnan(values).any(axis=0)).tolist()


def _fault(value: float, training: bool) -> str:
    if np.isnan(value):
        why = "" if training else ", and this column had no gaps in training"
        return f"is missing (empty or NaN){why}. Fill it in, or remove the row"
    if np.isinf(value):
        return "is infinite. Replace it, or remove the row"
    return f"is {value:g}, too large for float32. Rescale the column"


def check_distributions(D: Any, allow_missing: bool = False) -> np.ndarray:
    """Return label distributions as float32 (n, L), with rounded rows rescaled to sum to 1.

    With `allow_missing`, NaN marks an unobserved label, and such a row may sum to less than 1.
    """
    places = Places("D", columns=frame_columns(D))
    values = as_numbers(np.column_stack(list(D.values())) if isinstance(D, dict) else D, places)
    if values.ndim != 2 or values.shape[1] < 2:
        raise DataError(
            f"D has shape {values.shape}, but it needs rows and at least two label columns. "
            "spikeldl.data.make_labels turns classes, ordered values and counts into distributions."
        )
    if not allow_missing and np.isnan(values).any():
        raise DataError(
            f"{places.at(*first_cell(np.isnan(values)))}: the label is missing (NaN), but every "
            "label is needed here. Fill it in, or remove the row."
        )
    remedy = "If these are counts or scores, divide each row by its sum."
    return normalise_shares(check_degrees(values, places), 1, places, remedy)


def check_degrees(values: np.ndarray, places: Places) -> np.ndarray:
    """Return label values as float64, refusing negative or infinite cells and rows of zeros."""
    check_limit(places.source, values.shape[1], MAX_LABELS, "labels")
    # Solvers leave specks such as -1e-17.
    if (wrong := (values < -1e-7) | np.isinf(values)).any():
        row, column = first_cell(wrong)
        raise DataError(
            f"{places.at(row, column)}: the label is {values[row, column]:g}, but it must be "
            "finite and not negative. Correct it, or leave it empty if it is unknown."
        )
    degrees = np.maximum(values, 0, dtype=np.float64)
    if (empty := degrees.sum(axis=1) == 0).any():
        raise DataError(
            f"{places.at(int(empty.argmax()))}: every label is zero, which is no distribution. "
            "Correct the row, or leave its labels empty (NaN) to mark it as unlabelled."
        )
    return degrees


def normalise_shares(degrees: np.ndarray, total: float, places: Places, remedy: str) -> np.ndarray:
    """Rescale rows that sum to `total`, but for rounding, to sum to 1."""
    sums, complete = np.nansum(degrees, axis=1), ~np.isnan(degrees).any(axis=1)
    excess = np.where(complete, np.abs(sums - total), sums - total)
    wrong = excess > 0.02 * total
    if wrong.any():
        # Cutting digits off loses up to one unit of the last place in every cell.
        lost = degrees.shape[1] * _last_place(degrees / total)
        wrong = excess > (np.clip(lost, 0.02, 0.35) + 1e-6) * total
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{places.at(row)}: the labels sum to {sums[row]:.6g}, not {total:g} "
            f"({wrong.sum():,} of {len(sums):,} rows are off). Correct them. {remedy}"
        )
    divisors = np.where(complete, sums, np.maximum(sums, total))
    return (degrees / divisors[:, None]).astype(np.float32)


def as_numbers(matrix: Any, places: Places) -> np.ndarray:
    """Return anything like an array as an array of real numbers."""
    if hasattr(matrix, "toarray"):
        check_size(places.source, matrix.shape)
        matrix = matrix.toarray()
    try:
        values = np.asarray(matrix)
    except ValueError as error:
        raise DataError(
            f"The rows of {places.source} differ in length. Give every row the same columns."
        ) from error
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind not in "OUST":
        raise DataError(f"{places.source} holds {values.dtype} values. Give real numbers.")
    try:
        return values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        cells = np.atleast_2d(values).astype(object)
        for index, cell in np.ndenumerate(cells):
            try:
                float(np.nan if cell is None else cell)
            except (ValueError, TypeError, OverflowError):
                raise DataError(
                    f"{places.at(*index[:2])}: {cell!r:.60} is not a number. "
                    "Correct it, or leave the column out."
                ) from None
        raise


def check_size(source: str, shape: Sequence[int]) -> None:
    """Refuse a matrix that would pass the size limit once it is unpacked to float64."""
    n_bytes = 8 * int(np.prod(shape, dtype=object))
    check_limit(source, n_bytes, MAX_UNPACKED_BYTES, "unpacked bytes")


def first_cell(mask: np.ndarray) -> tuple[int, int]:
    """Return the row and column of the first true cell."""
    return divmod(int(mask.argmax()), mask.shape[1])


def frame_columns(frame: Any) -> list[str] | None:
    """Return the names in a frame, a Series, records or dicts, unless they are only numbers."""
    if isinstance(frame, np.ndarray | np.void):
        columns = frame.dtype.names or ()
    elif isinstance(frame, list | tuple):
        columns = frame[0] if frame and isinstance(frame[0], Mapping) else ()
    elif isinstance(frame, Mapping):
        columns = tuple(frame)
    else:
        # Arrow's `columns` holds the values. A pandas Series is one row, named by its index.
        found = next((one for one in _NAME_ATTRIBUTES if hasattr(type(frame), one)), None)
        columns = list(getattr(frame, found)) if found else ()
    return [str(name) for name in columns] if any(isinstance(n, str) for n in columns) else None


def _last_place(shares: np.ndarray) -> float:
    """Return the unit of the last decimal place that `shares` were written with."""
    for place in (0.1, 0.01, 0.001, 0.0001):
        if np.nanmax(np.abs(shares / place - np.round(shares / place))) < 1e-3:
            # Tenths are as often exact, so they get no more slack than half a unit.
            return min(place, 0.05)
    return 0.0


def _check_variation(values: np.ndarray, X: np.ndarray, places: Places) -> None:
    high, low = (end.reduce(values).astype(np.float64) for end in (np.fmax, np.fmin))
    size = np.maximum(np.abs(high), np.abs(low))
    # The second test passes over constants that differ only by float64's own rounding.
    coarse = (high - low < 64 * np.spacing(size.astype(np.float32))) & (high - low > 1e-14 * size)
    for column in np.flatnonzero(coarse).tolist():
        exact = values[:, column].astype(np.float64)
        if np.nanstd(exact - X[:, column]) <= 0.05 * np.nanstd(exact):
            continue
        message = (
            f"{places.at(column=column)}: the values lie near {size[column]:.6g} but vary by only "
            f"{high[column] - low[column]:.3g}, which is lost in the model's float32 input. "
            "Subtract a constant from the column, here and when you predict, or leave it out."
        )
        # Around a small constant, such variation is usually noise from earlier arithmetic.
        if size[column] > 1000:
            raise DataError(message)
        logger.warning(message)


def has_labels(D: np.ndarray) -> np.ndarray:
    """Return which rows have at least one observed label."""
    return ~np.isnan(D).all(axis=1)


def check_rows(X: np.ndarray, D: np.ndarray, n_labelled: int) -> None:
    """Refuse features and labels that do not pair up, or are too few for an inner split."""
    if len(X) != len(D):
        raise DataError(f"There are {len(X)} rows of features but {len(D)} of labels. Match them.")
    if n_labelled < MIN_ROWS:
        raise DataError(f"Only {n_labelled} rows have labels. Give at least {MIN_ROWS}.")
