"""The teacher's other members: extremely randomised trees, and a plain net."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor, nn

from spikeldl.train.losses import kl
from spikeldl.train.model.conditioning import fit_conditioner
from spikeldl.train.model.trunk import Trunk
from spikeldl.train.optim.loop import Plan, fast_products, train

# Maps (n, P) levels to the (variants, n, L) degrees that its variants predict.
Member = Callable[[np.ndarray], Tensor]

_N_TREES = 100
# Trees learn from a sample: their time grows with its features and their size with its labels.
_TREE_CELLS, _TREE_LABEL_CELLS = 4_000_000, 500_000
_CHUNK_ROWS = 8_192
# Deep and narrow learnt best for its time.
_NET_WIDTHS = (128,) * 8
_NET_PLAN = Plan(150, 256, learning_rate=1.3e-2, weight_decay=0.15, one_cycle=True)
_NET_ROWS_SEEN, _NET_CELLS_SEEN = 330_000, 150_000_000
_NOISE = 0.27
_MIXUP = 0.35


def fit_trees(levels: np.ndarray, D: np.ndarray) -> Member:
    """Return a forest as two variants: with leaves of about 2 rows, and cut back to about 20."""
    n_used = int(np.count_nonzero(levels))
    n_rows = min(_TREE_CELLS * len(D) // max(n_used, 1), _TREE_LABEL_CELLS // D.shape[1])
    rows = torch.randperm(len(D))[:n_rows].numpy()
    table = csr_array(levels[rows]) if n_used < 0.05 * levels.size else levels[rows]
    seed = int(torch.randint(2**31, ()))
    forest = ExtraTreesRegressor(
        _N_TREES,
        min_samples_leaf=2,
        max_features=max(min(levels.shape[1], 6), round(0.3 * levels.shape[1])),
        n_jobs=torch.get_num_threads(),
        random_state=seed,
    ).fit(table, D[rows])
    trees = [estimator.tree_ for estimator in forest.estimators_]
    values = [torch.tensor(np.stack([t.value, _cut_back(t)], 1)).flatten(1).float() for t in trees]

    def predict(levels: np.ndarray) -> Tensor:
        total = torch.zeros(len(levels), 2 * D.shape[1])
        for start in range(0, len(levels), _CHUNK_ROWS):
            chunk = levels[start : start + _CHUNK_ROWS].astype(np.float32)
            for tree, value in zip(trees, values, strict=True):
                leaves = torch.from_numpy(tree.apply(chunk))
                total[start : start + _CHUNK_ROWS] += value.index_select(0, leaves)
        return total.view(len(levels), 2, -1).transpose(0, 1) / len(trees)

    return predict


def fit_net(levels: np.ndarray, D: np.ndarray, deadline: float | None = None) -> Member:
    """Return a residual GELU net, regularised by mixup, input noise and weight decay."""
    real, targets = torch.from_numpy(levels), torch.from_numpy(D)
    mean = torch.from_numpy(levels.mean(axis=0, dtype=np.float32))
    noise = _NOISE * real[:_CHUNK_ROWS].float().std(0)
    trunk = Trunk(_NET_WIDTHS, fit_conditioner(levels), activation=nn.functional.gelu)
    scores = nn.Linear(_NET_WIDTHS[-1], D.shape[1])
    shares = torch.distributions.Beta(_MIXUP, _MIXUP).sample((_CHUNK_ROWS, 1))

    def distribution(centred: Tensor) -> Tensor:
        return scores(trunk(centred)[-1]).T.softmax(0).T

    def batch_loss(rows: Tensor) -> Tensor:
        share, partners = shares[torch.randint(len(shares), rows.shape)], rows.roll(1)
        mixed = real[rows].float().lerp_(real[partners].float(), share).sub_(mean)
        mixed.addcmul_(torch.randn_like(mixed), noise)
        return kl(distribution(mixed), targets[rows].lerp(targets[partners], share))

    n_seen = min(_NET_ROWS_SEEN, _NET_CELLS_SEEN // levels.shape[1])
    plan = replace(_NET_PLAN, epochs=min(_NET_PLAN.epochs, max(10, n_seen // len(D))))
    with fast_products():
        train(
            nn.ModuleList([trunk, scores]),
            batch_loss,
            len(D),
            plan,
            deadline=deadline,
            orthogonal=trunk.matrices_for_muon(),
        )

    @torch.no_grad()
    def predict(levels: np.ndarray) -> Tensor:
        chunks = torch.from_numpy(levels).split(1_024)
        with fast_products():
            return torch.cat([distribution(chunk - mean) for chunk in chunks])[None]

    return predict


def _cut_back(tree: Any, fewest: int = 20) -> np.ndarray:
    """Return each node's value, or that of its nearest ancestor with at least `fewest` rows."""
    source = np.arange(tree.node_count)
    splits = np.flatnonzero(tree.children_left >= 0)
    for children in (tree.children_left[splits], tree.children_right[splits]):
        source[children] = np.where(tree.n_node_samples[children] < fewest, splits, children)
    while not np.array_equal(source, further := source[source]):
        source = further
    return tree.value[source]
