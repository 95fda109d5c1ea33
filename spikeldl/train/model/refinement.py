"""Give a feature further inputs wherever its levels merge values that should be told apart.

A rare tail, a narrow cluster beside a sentinel and a sharp threshold are all the same fault: rows
that differ share a few levels. The remedy is the same too, an input that spans just those rows.
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from spikeldl.data.checks import has_labels
from spikeldl.network import Encoding
from spikeldl.schema import Schema
from spikeldl.train.model.encoding import fit_input, to_levels, with_inputs

_N_ROUNDS = 4
# A net cannot be relied on to separate rows that lie this many levels from a threshold.
_BLUR = 2
# A level is crowded where it merges this share of a column's rows, leaving its commonest value out.
_CROWD, _FEWEST_CROWDED = 0.1, 8
# What the levels lose must be this share of one label's variance, and far beyond chance.
_LEAST_LOSS, _LEAST_F_RATIO = 0.01, 15.0
_N_LEAVES = 32
_MOST_CELLS, _MOST_ROWS, _MOST_LABELS = 300_000, 50_000, 32
_MOST_CROWDED = 1_000


def refine_encoding(encoding: Encoding, X: np.ndarray, D: np.ndarray, schema: Schema) -> Encoding:
    """Return `encoding` with the further inputs that the rows X and their labels D call for."""
    rows = _sample(D, min(_MOST_ROWS, max(2_000, _MOST_CELLS // X.shape[1])))
    sample, targets = X[rows], _targets(D[rows])
    # Two halves with a like share of each label. What one finds, the other must confirm.
    halves = np.argsort(np.argsort(targets.argmax(axis=1), kind="stable")) % 2 == 0
    splits = _splits_on_raw_features(sample, targets, halves)
    sources = np.setdiff1d(np.arange(X.shape[1]), list(schema.categories))
    for _ in range(_N_ROUNDS):
        places = _places(encoding, sample)
        merged = {at: found for at in sources if (found := _crowd(sample[:, at], places[:, at]))}
        merged = dict(list(merged.items())[:_MOST_CROWDED])
        for source, node_rows, is_left in splits:
            node = places[node_rows, source], is_left, targets[node_rows], halves[node_rows]
            if source in sources and (found := _blurred(*node, len(rows))):
                merged.setdefault(source, []).extend(found)
        further = []
        for source, bands in merged.items():
            for low, high in _joined(bands):
                inside = (places[:, source] >= low) & (places[:, source] <= high)
                further.append(fit_input(source, np.sort(sample[inside, source])))
        if not further:
            break
        encoding, sources = with_inputs(encoding, further, X), np.array(list(merged))
    return encoding


def rarity(D: np.ndarray) -> np.ndarray:
    """Return for each row the inverse of the share that its labels have of all rows' mass."""
    mass = np.nan_to_num(D)
    return np.maximum(mass @ (len(D) / np.maximum(mass.sum(axis=0), 1)), 1)


def _sample(D: np.ndarray, n_rows: int) -> np.ndarray:
    """Return up to `n_rows` labelled rows, those of rare labels first."""
    labelled = np.flatnonzero(has_labels(D))
    keys = np.random.default_rng(0).random(len(labelled)) / rarity(D[labelled])
    return labelled[np.argsort(keys)[:n_rows]]


def _targets(D: np.ndarray) -> np.ndarray:
    """Return the labels scaled to equal variance, so that a rare one counts like the others."""
    means = np.nansum(D, axis=0) / np.maximum((~np.isnan(D)).sum(axis=0), 1)
    centred = np.nan_to_num(D - means).astype(np.float64)
    scaled = centred / np.maximum(centred.std(axis=0), 1e-6)
    return scaled[:, np.argsort(-centred.std(axis=0))[:: 1 + (D.shape[1] - 1) // _MOST_LABELS]]


def _splits_on_raw_features(
    X: np.ndarray, targets: np.ndarray, halves: np.ndarray
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Grow the quick model, a tree, on each half. Return each split's feature, rows and sides."""
    # Ranks, since the tree takes values closer than 1e-7 for equal.
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in X.T])
    ranks = np.where(np.isnan(X), np.nan, ranks).astype(np.float32)
    model, splits = DecisionTreeRegressor(max_leaf_nodes=_N_LEAVES, random_state=0), []
    for half in (halves, ~halves):
        tree = model.fit(ranks[half], targets[half]).tree_
        paths = model.decision_path(ranks).tocsc()
        for node in np.flatnonzero(tree.children_left >= 0):
            source, rows = int(tree.feature[node]), paths[:, node].indices
            rows = rows[~np.isnan(X[rows, source])]
            splits.append((source, rows, ranks[rows, source] <= tree.threshold[node]))
    return splits


def _places(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return (n, P) sums of each feature's levels, which rise with its value, and −1 for a gap."""
    levels = to_levels(encoding, X)
    places = levels[:, : X.shape[1]].astype(np.int32)
    for index in range(X.shape[1], encoding.n_inputs):
        places[:, encoding.source[index]] += levels[:, index]
    return np.where(np.isnan(X), -1, places)


def _crowd(values: np.ndarray, places: np.ndarray) -> list[tuple[int, int]]:
    """Return the places about each one that merges many different values."""
    counts, fewest = np.bincount(places + 1)[1:], max(_CROWD * len(values), _FEWEST_CROWDED)
    return [
        (max(place - 1, 0), place + 1)
        for place in np.flatnonzero(counts >= fewest).tolist()
        if counts[place] - np.unique(values[places == place], return_counts=True)[1].max() >= fewest
    ]


def _blurred(
    places: np.ndarray, is_left: np.ndarray, targets: np.ndarray, halves: np.ndarray, n_rows: int
) -> list[tuple[int, int]]:
    """Return the places about a split's threshold, if the levels lose much of what it gains."""
    if is_left.all() or not is_left.any():
        return []
    threshold = (places[is_left].max() + places[~is_left].min()) / 2
    is_near = np.abs(places - threshold) <= _BLUR
    one, other = (
        _clear_differences(targets[near & is_left], targets[near & ~is_left], n_rows / 2)
        for near in (is_near & halves, is_near & ~halves)
    )
    is_confirmed = (one * other > 0).any()
    return [(int(places[is_near].min()), int(places[is_near].max()))] if is_confirmed else []


def _clear_differences(left: np.ndarray, right: np.ndarray, n_rows: float) -> np.ndarray:
    """Return by how much each label differs between two sides, or 0 where that matters little."""
    if not (len(left) and len(right)) or (n_near := len(left) + len(right)) < 3:
        return np.zeros(left.shape[1])
    differences = left.mean(axis=0) - right.mean(axis=0)
    loss = len(left) * len(right) / n_near * differences**2
    noise = (len(left) * left.var(axis=0) + len(right) * right.var(axis=0)) / (n_near - 2)
    return differences * ((loss > _LEAST_LOSS * n_rows) & (loss > _LEAST_F_RATIO * noise))


def _joined(bands: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for low, high in sorted(bands):
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined
