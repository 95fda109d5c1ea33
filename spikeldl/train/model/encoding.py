"""Choose how raw features become the network's 7-bit levels, from the training rows."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from spikeldl.network import TOP_LEVEL, Encoding, encode, feature_range
from spikeldl.schema import Schema

_SAMPLE_CELLS = 2**24
_CHUNK_CELLS = 2**22
# A column is clipped this many times its central 96% beyond that range.
_FENCE = 1.0
# It counts as heavy-tailed when the middle half of its values would share fewer levels than this.
_FEWEST_LEVELS = 6
# An earlier encoding gets a further input where new rows overshoot its range by this share of it.
_OVERSHOOT = 0.05


@dataclass(frozen=True)
class Input:
    """One of an `Encoding`'s inputs."""

    source: int
    centre: float
    scale: float = 0.0
    bend: float = 0.0
    zero: float = 0.0
    gap: float = 0.0


def fit_encoding(X: np.ndarray, schema: Schema | None = None) -> Encoding:
    """Return an encoding that spends each column's levels where its values lie.

    A constant column is always level 0. In a mostly zero column, 0 stays level 0, which the event
    engine skips. Lone outliers are clipped, and a heavy tail is bent instead of cut off. A category
    has a step for each name after its first. A column with gaps has a flag for them.
    """
    categories, gaps = (schema.categories, schema.gaps) if schema else ({}, ())
    own, further = [], []
    for source, values in enumerate(_sorted_columns(X)):
        steps = [Input(source, code, TOP_LEVEL) for code in range(len(categories.get(source, ())))]
        own.append(steps[0] if steps else fit_input(source, values))
        further += steps[1:-1]
    flags = [Input(source, 0, gap=TOP_LEVEL) for source in gaps]
    return with_inputs(None, [*own, *further, *flags], X)


def widen_encoding(earlier: Encoding, X: np.ndarray, schema: Schema) -> Encoding:
    """Return `earlier` with further inputs for the columns that have left its range or got gaps."""
    further = []
    for source, (values, low, high) in enumerate(
        zip(_sorted_columns(X), *feature_range(earlier).tolist(), strict=True)
    ):
        new, slack = fit_input(source, values), _OVERSHOOT * (high - low)
        inner = values[[len(values) // 100, -1 - len(values) // 100]] if new.scale else (low, high)
        if source not in schema.categories and (inner[0] < low - slack or inner[1] > high + slack):
            further.append(new)
    flagged = set(earlier.source[gap_flags(earlier)].tolist())
    further += [Input(source, 0, gap=TOP_LEVEL) for source in schema.gaps if source not in flagged]
    return with_inputs(earlier, further, X)


def with_inputs(earlier: Encoding | None, inputs: Sequence[Input], X: np.ndarray) -> Encoding:
    """Return the inputs of `earlier` and then `inputs`. A gap takes a typical row's levels."""
    fields = np.reshape([astuple(each) for each in inputs], (-1, 6)).clip(-3e38, 3e38).T
    if earlier is not None:
        names = "source", "centre", "scale", "bend", "zero", "gap"
        fields = np.hstack([[getattr(earlier, name) for name in names], fields])
    source, centre, scale, bend, zero, gap = fields
    encoding = Encoding(centre, scale, bend, zero, 0 * zero, source.astype(int), gap)
    sample = X[:: max(1, X.size // _SAMPLE_CELLS)]
    if (has_gaps := np.isnan(sample).any(axis=0) & ~np.isnan(sample).all(axis=0)).any():
        typical = np.full((1, X.shape[1]), np.nan)
        typical[0, has_gaps] = np.nanquantile(sample[:, has_gaps], 0.5, axis=0, method="lower")
        filled = np.where(gap_flags(encoding), gap, to_levels(encoding, typical)[0])
        encoding = replace(encoding, gap=filled)
    return replace(encoding, mean=to_levels(encoding, sample).mean(axis=0))


def gap_flags(encoding: Encoding) -> np.ndarray:
    """Return which inputs say only whether their feature is missing."""
    return (encoding.scale == 0) & (encoding.gap > 0)


def to_levels(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return the (n, I) uint8 levels that a spiking network sees."""
    levels = np.empty((len(X), encoding.n_inputs), np.uint8)
    step = max(1, _CHUNK_CELLS // encoding.n_inputs)
    for start in range(0, len(X), step):
        levels[start : start + step] = np.rint(encode(encoding, X[start : start + step]))
    return levels


def describe(encoding: Encoding, levels: np.ndarray) -> dict[str, int]:
    """Count the columns of each kind."""
    constant = encoding.scale == 0
    sparse = ((levels[:10_000] == 0).mean(axis=0) > 0.5) & ~constant
    kinds = {"constant": constant, "sparse": sparse, "heavy_tailed": encoding.bend > 0}
    return {kind: int(inputs[: encoding.n_features].sum()) for kind, inputs in kinds.items()}


def fit_input(source: int, ordered: np.ndarray) -> Input:
    """Return the input that best resolves these sorted values of the feature `source`."""
    least, most = ordered[[0, -1]].tolist() if len(ordered) else (0, 0)
    if least == most:
        return Input(source, least)
    n_least = int(np.searchsorted(ordered, ordered[0], side="right"))
    is_sparse = n_least > len(ordered) // 2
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
        return Input(source, low, TOP_LEVEL / (high - low))
    if median - low <= upper - lower and median > low:
        return Input(source, low, TOP_LEVEL / (2 * (median - low)), 1 / TOP_LEVEL)
    middle = TOP_LEVEL / 2
    return Input(source, median, middle / (upper - lower), 1 / middle, middle)


def _sorted_columns(X: np.ndarray) -> list[np.ndarray]:
    """Return a sorted sample of each column, with its extremes and without its gaps."""
    columns = np.sort(X[:: max(1, X.size // _SAMPLE_CELLS)].T, axis=1)
    samples = [column[: len(column) - np.isnan(column).sum()] for column in columns]
    for sample, *ends in zip(samples, np.fmin.reduce(X), np.fmax.reduce(X), strict=True):
        if len(sample):
            sample[[0, -1]] = ends
    return samples
