"""The teacher's trees: an extremely randomised forest, and gradient boosting."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn import config_context
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor
from torch import Tensor

from spikeldl.train.teacher.examples import Examples, Member

_N_TREES = 64
# Trees learn from a sample: their time grows with its features and their size with its labels.
_CELLS, _LABEL_CELLS = 4_000_000, 500_000
# Boosting gives a variant after each of these numbers of rounds.
_ROUNDS, _RATE = (10, 20, 40, 80), 0.15
_MOST_BOOSTED_FEATURES = 16


def fit_forest(examples: Examples, deadline: float | None = None) -> Member:
    """Return a forest as two variants: with leaves of about 2 rows, and cut back to about 20."""
    examples = _sample(examples)
    n_features, n_labels = examples.features.shape[1], examples.D.shape[1]
    forest = ExtraTreesRegressor(
        _N_TREES,
        min_samples_leaf=2,
        max_features=max(min(n_features, 6), min(round(0.3 * n_features), 80)),
        n_jobs=torch.get_num_threads(),
        random_state=int(torch.randint(2**31, ())),
    )
    table = csr_array(examples.features) if examples.is_sparse else examples.features
    with config_context(skip_parameter_validation=True):
        trees = [each.tree_ for each in forest.fit(table, examples.D, examples.weights)]
    values = [torch.tensor(np.stack([t.value, _cut_back(t)], 1)).flatten(1).float() for t in trees]

    def predict(features: np.ndarray) -> Tensor:
        total = _sum_of_leaves(trees, values, np.ascontiguousarray(features, np.float32))
        return total.view(len(features), 2, n_labels).transpose(0, 1) / len(trees)

    return predict


def fit_boosting(examples: Examples, deadline: float | None = None) -> Member:
    """Return shallow trees that each take a Newton step on the cross-entropy of all labels."""
    examples = _sample(examples)
    table = np.ascontiguousarray(examples.features, np.float32)
    start = np.log(examples.mean + 1e-6)
    scores, trees, values = np.tile(start, (len(table), 1)), [], []
    rng = np.random.RandomState(int(torch.randint(2**31, ())))
    n_tried = min(max(2, round(0.4 * table.shape[1])), table.shape[1], _MOST_BOOSTED_FEATURES)
    model = DecisionTreeRegressor(
        max_depth=4, min_samples_leaf=3, max_features=n_tried, random_state=rng
    )
    for _ in range(_ROUNDS[-1]):
        Q = softmax(scores, axis=1)
        weights = examples.weights * (rng.random(len(Q)) < 0.7)
        weights = (weights if weights.any() else examples.weights).astype(np.float64)
        with config_context(skip_parameter_validation=True):
            tree = model.fit(table, examples.D - Q, weights, check_input=False).tree_
        leaves = tree.apply(table)
        members = csr_array((weights, (leaves, np.arange(len(Q)))), (tree.node_count, len(Q)))
        steps = _RATE * (members @ (examples.D - Q)) / (members @ (Q * (1 - Q)) + 1)
        scores += steps[leaves]
        trees.append(tree)
        values.append(torch.tensor(steps, dtype=torch.float32))

    def predict(features: np.ndarray) -> Tensor:
        rows = np.ascontiguousarray(features, np.float32)
        parts = [
            _sum_of_leaves(trees[first:end], values[first:end], rows)
            for first, end in zip((0, *_ROUNDS), _ROUNDS, strict=False)
        ]
        return (torch.stack(parts).cumsum(0) + torch.tensor(start).float()).softmax(2)

    return predict


def _sample(examples: Examples) -> Examples:
    n_used = max(int(np.count_nonzero(examples.features)), 1)
    n_rows = min(_CELLS * len(examples) // n_used, _LABEL_CELLS // examples.D.shape[1])
    return examples.sample(n_rows)


def _sum_of_leaves(trees: list[Any], values: list[Tensor], rows: np.ndarray) -> Tensor:
    total = torch.zeros(len(rows), values[0].shape[1])
    for tree, value in zip(trees, values, strict=True):
        total += value.index_select(0, torch.from_numpy(tree.apply(rows)))
    return total


def _cut_back(tree: Any, fewest: int = 20) -> np.ndarray:
    """Return each node's value, or that of its nearest ancestor with at least `fewest` rows."""
    source = np.arange(tree.node_count)
    splits = np.flatnonzero(tree.children_left >= 0)
    for children in (tree.children_left[splits], tree.children_right[splits]):
        source[children] = np.where(tree.n_node_samples[children] < fewest, splits, children)
    while not np.array_equal(source, further := source[source]):
        source = further
    return tree.value[source]
