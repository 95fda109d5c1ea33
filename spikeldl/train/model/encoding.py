"""Choose how raw features become the network's 7-bit levels, from the training rows."""

import numpy as np

from spikeldl.network import TOP_LEVEL, Encoding, encode

_SAMPLE_CELLS = 2**24
_CHUNK_CELLS = 2**22
# A column is clipped this many times its central 96% beyond that range.
_FENCE = 1.0
# It counts as heavy-tailed when the middle half of its values would share fewer levels than this.
_FEWEST_LEVELS = 6


def fit_encoding(X: np.ndarray) -> Encoding:
    """Return an encoding that spends each column's levels where its values lie.

    A constant column is always level 0. In a mostly zero column, 0 stays level 0, which the event
    engine skips. Lone outliers are clipped, and a heavy tail is bent instead of cut off.
    """
    stride = max(1, X.size // _SAMPLE_CELLS)
    columns = np.sort(X[::stride].T, axis=1)
    extremes = zip(X.min(axis=0).tolist(), X.max(axis=0).tolist(), strict=True)
    fields = [_fit_column(column, *ends) for column, ends in zip(columns, extremes, strict=True)]
    centre, scale, bend, zero = np.clip(fields, -3e38, 3e38).T
    uncentred = Encoding(centre, scale, bend, zero, 0 * zero)
    return Encoding(centre, scale, bend, zero, to_levels(uncentred, X[::stride]).mean(axis=0))


def to_levels(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return the (n, P) uint8 levels that a spiking network sees."""
    levels = np.empty(X.shape, np.uint8)
    step = max(1, _CHUNK_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        levels[start : start + step] = np.rint(encode(encoding, X[start : start + step]))
    return levels


def describe(encoding: Encoding, levels: np.ndarray) -> dict[str, int]:
    """Count the columns of each kind."""
    constant = encoding.scale == 0
    sparse = ((levels[:10_000] == 0).mean(axis=0) > 0.5) & ~constant
    kinds = {"constant": constant, "sparse": sparse, "heavy_tailed": encoding.bend > 0}
    return {kind: int(columns.sum()) for kind, columns in kinds.items()}


def _fit_column(ordered: np.ndarray, least: float, most: float) -> tuple[float, ...]:
    """Return one column's centre, scale, bend and zero."""
    if least == most:
        return least, 0, 0, 0
    n_least = int(np.searchsorted(ordered, least, side="right"))
    is_sparse = len(ordered) > n_least > len(ordered) // 2
    values = ordered[n_least:] if is_sparse else ordered
    ranks = np.rint(np.array([0.02, 0.25, 0.5, 0.75, 0.98]) * (len(values) - 1)).astype(int)
    # One row, however few there are, must not set the range.
    ranks = ranks.clip(1, len(values) - 2) if len(values) > 4 else ranks
    low, lower, median, upper, high = values[ranks].tolist()
    if is_sparse:
        low, lower = least, least
    reach = _FENCE * (high - low) or most - least
    low, high = max(least, low - reach), min(most, high + reach)
    if upper == lower or (upper - lower) * TOP_LEVEL >= _FEWEST_LEVELS * (high - low):
        return low, TOP_LEVEL / (high - low), 0, 0
    if median - low <= upper - lower and median > low:
        return low, TOP_LEVEL / (2 * (median - low)), 1 / TOP_LEVEL, 0
    middle = TOP_LEVEL / 2
    return median, middle / (upper - lower), 1 / middle, middle
