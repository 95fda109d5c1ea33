"""From levels back to raw features, so that synthetic rows are rows that could occur."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from spikeldl.network import TOP_LEVEL, Encoding, decode
from spikeldl.schema import Schema
from spikeldl.train.model.encoding import gap_flags, to_levels


def discrete_inputs(encoding: Encoding, schema: Schema) -> np.ndarray:
    """Return which inputs are the steps of a category or the flags of gaps."""
    return np.isin(encoding.source, list(schema.categories)) | gap_flags(encoding)


def to_features(encoding: Encoding, schema: Schema, levels: np.ndarray) -> np.ndarray:
    """Return the (n, P) raw features whose levels are nearest to `levels`."""
    X = decode(encoding, levels)[:, : encoding.n_features]
    for source, _, values, _, places in _shared_features(encoding, schema, levels):
        X[:, source] = values[places]
    return X


def reconcile(encoding: Encoding, schema: Schema, levels: np.ndarray) -> None:
    """Make the inputs that read one feature agree on its value, in place."""
    for _, inputs, _, table, places in _shared_features(encoding, schema, levels):
        levels[:, inputs] = table[places]


def _shared_features(
    encoding: Encoding, schema: Schema, levels: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each feature with several inputs, yield those, its values, their levels and each row's.

    The sum of a feature's levels rises with its value, so several inputs decode as one.
    """
    flags = gap_flags(encoding)
    for source in np.unique(encoding.source[encoding.n_features :]).tolist():
        inputs = np.flatnonzero(encoding.source == source)
        own = {name: field[inputs] for name, field in vars(encoding).items()}
        alone, is_flag = Encoding(**own | {"source": 0 * inputs}), flags[inputs]
        values = np.unique(decode(alone, np.arange(TOP_LEVEL + 1)[:, None])[:, ~is_flag])
        if source in schema.categories:
            values = np.arange(len(schema.categories[source]), dtype=np.float32)
        values = np.append(values, np.float32("nan"))
        table = to_levels(alone, values[:, None])
        sums = table[:-1].sum(axis=1, dtype=np.int32)
        nearest = np.searchsorted(
            (sums[1:] + sums[:-1]) / 2, np.arange(TOP_LEVEL * len(inputs) + 1)
        )
        places = nearest[levels[:, inputs[~is_flag]].sum(axis=1, dtype=np.int32)]
        is_gap = (levels[:, inputs[is_flag]] > TOP_LEVEL // 2).any(axis=1)
        yield source, inputs, values, table, np.where(is_gap, -1, places)


def one_hot_pairs(encoding: Encoding, schema: Schema) -> np.ndarray:
    """Return (2, k) inputs: steps of a category, and the steps that follow them."""
    pairs: list[tuple[int, int]] = []
    for source in schema.categories:
        steps = np.flatnonzero((encoding.source == source) & ~gap_flags(encoding)).tolist()
        pairs += pairwise(steps)
    return np.array(pairs, int).reshape(-1, 2).T
