"""Ordered values, such as ages and ratings, as Gaussians over bins."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from spikeldl.data.checks import (
    Places,
    check_size,
)
from spikeldl.data.readers.cells import (
    find_decimal,
    parse_columns,
)
from spikeldl.errors import DataError
from spikeldl.schema import Schema

# The head's cost grows with the square of the labels, and more bins hardly sharpen the mean.
DEFAULT_BINS = 20


def ordered_values(cells: Sequence[str], places: Places) -> np.ndarray:
    """Return a column of labels as numbers, with NaN where one is missing."""
    decimal = find_decimal([cells], places, trust_points=True) or "."
    values = parse_columns([cells], places, decimal)[:, 0]
    if np.isinf(values).any():
        place = places.at(int(np.isinf(values).argmax()), 0)
        raise DataError(f"{place}: the value is infinite. Correct it, or leave it empty.")
    return values


def from_ordered(
    values: np.ndarray, places: Places, bins: int | None, spread: float | None
) -> tuple[np.ndarray, Schema]:
    """Return the values' distributions over evenly spaced bins, and the schema of those."""
    known = values[~np.isnan(values)]
    low, high = known.min(), known.max()
    if low == high:
        raise DataError(f"{places.at(column=0)}: every value is {low:g}. Check --labels.")
    if bins is None:
        _check_no_stray_value(values, places)
    if bins is None and not (known % 1).any():
        stride = np.ceil((high - low) / (DEFAULT_BINS - 1))  # Whole values get whole labels.
        bins = int(np.ceil((high - low) / stride)) + 1
        high = low + stride * (bins - 1)
    bins = bins or DEFAULT_BINS
    check_size(places.source, (len(values), bins))
    grid, step = np.linspace(low, high, bins, retstep=True)
    D = spread_values((values - low) / step, bins, 1.0 if spread is None else spread / step)
    digits = next(n for n in range(4, 18) if n == 17 or len({f"{v:.{n}g}" for v in grid}) == bins)
    names = tuple(f"{value:.{digits}g}" for value in grid)
    return D, Schema(names, task="ordered", label_values=tuple(grid))


def _check_no_stray_value(values: np.ndarray, places: Places) -> None:
    """Refuse a code such as 999 for "unknown", which would leave the real values a few bins."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    for n_low, n_high in product(range(3), repeat=2) if len(known) >= 20 else ():
        usual = distinct[n_low : len(distinct) - n_high]
        if len(usual) < 4 or not n_low + n_high:
            continue
        beyond = np.maximum(usual[0] - values, values - usual[-1])
        if (stray := beyond[beyond > 0]).min() > 3 * np.ptp(usual) and 2 * len(stray) < len(known):
            row = int((beyond > 0).argmax())
            raise DataError(
                f"{places.at(row, 0)}: {values[row]:g} lies far from the other values, "
                f"{usual[0]:g} to {usual[-1]:g}, and would leave them few bins. If it means "
                "unknown, leave the cell empty; if it is real, give --bins."
            )


def spread_values(positions: np.ndarray, n_bins: int, width: float) -> np.ndarray:
    """Return a Gaussian over bins 0, 1, … for each position, with that position as its mean.

    A Gaussian that is cut off at an end has its mean pulled inwards, which would teach the model
    that nobody is very young or very old. So its centre moves out until the mean is right.
    """
    grid = np.arange(n_bins)
    if width < 0.3:  # Too narrow to reach more than the two nearest bins.
        return np.maximum(1 - np.abs(positions[:, None] - grid), 0).astype(np.float32)

    def gaussians(centres: np.ndarray) -> np.ndarray:
        logits = (centres[:, None] - grid / 2) * grid / width**2
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    width = min(width, n_bins)
    beyond = np.geomspace(1e-3, 20 * width**2, 2000)
    centres = np.concatenate([-beyond[::-1], np.linspace(0, n_bins - 1, 4000), n_bins - 1 + beyond])
    return gaussians(np.interp(positions, gaussians(centres) @ grid, centres)).astype(np.float32)
