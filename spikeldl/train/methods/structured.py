"""Networks with a structure of their own: CPNN, LDL forests and a-LDL."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from spikeldl.train.losses import FLOOR, fill_unobserved, fill_with_mean, kl
from spikeldl.train.methods.neural import Net, NeuralMethod, log_mean
from spikeldl.train.methods.solvers import ridge_operator
from spikeldl.train.model.head import AttentionHead
from spikeldl.train.model.lookup import FrozenLookup

# The share of the leaves' evidence that each batch replaces.
_LEAF_RATE = 0.2
# a-LDL's matrix has 2L points a label, up to this many.
_MOST_POINTS = 32


@dataclass(eq=False, repr=False, kw_only=True)
class CPNN(NeuralMethod):
    """One network scores each (row, label) pair, and a softmax joins the scores.

    The label enters as its index, which presumes an order, or with `one_hot` as an indicator.
    """

    width: int = 64
    one_hot: bool = False

    def _build(self, X: Tensor, D: Tensor) -> Net:
        n_labels = D.shape[1]
        index = torch.linspace(-1, 1, n_labels)[:, None]
        return _PairScorer(
            X.shape[1], D, torch.eye(n_labels) if self.one_hot else index, self.width
        )


class _PairScorer(Net):
    def __init__(self, n_features: int, D: Tensor, labels: Tensor, width: int) -> None:
        super().__init__()
        # Steep units tell neighbouring labels apart from the start.
        self.labels = labels * min(2 * len(labels), 16)
        self.from_row = nn.Linear(n_features, width)
        self.from_label = nn.Linear(labels.shape[1], width)
        self.from_label.bias.data *= self.labels.max() / 2
        at_mean = (self.from_row.bias + self.from_label(self.labels)).sigmoid().detach()
        centre = at_mean.mean(0)
        self.score = nn.Parameter(ridge_operator(at_mean - centre, 1e-2) @ log_mean(D))

    def forward(self, X: Tensor) -> Tensor:
        hidden = self.from_row(X)[:, None] + self.from_label(self.labels)
        return (hidden.sigmoid() @ self.score).softmax(1)


@dataclass(eq=False, repr=False, kw_only=True)
class LDLF(NeuralMethod):
    """Soft decision trees that take their splits from one network, with a distribution a leaf."""

    n_trees: int = 5
    depth: int = 6
    width: int = 64
    learning_rate: float = 1e-2

    def _build(self, X: Tensor, D: Tensor) -> Net:
        return _Forest(X.shape[1], D, self.n_trees, self.depth, self.width)


class _Forest(Net):
    evidence: Tensor  # (trees, leaves, L): ξ, whose rows normalise to the leaves' distributions.

    def __init__(self, n_features: int, D: Tensor, n_trees: int, depth: int, width: int) -> None:
        super().__init__()
        n_leaves = 2**depth
        self.splits = nn.Sequential(
            nn.Linear(n_features, width), nn.Sigmoid(), nn.Linear(width, n_leaves)
        )
        # routes[turn, output, tree, leaf] is 1 where the path to that leaf takes that turn there.
        routes, leaves = torch.zeros(2, n_leaves, n_trees, n_leaves), torch.arange(n_leaves)
        for tree in range(n_trees):
            outputs = torch.randperm(n_leaves)
            for below in range(depth):
                path = (leaves + n_leaves) >> below
                routes[path & 1, outputs[path >> 1], tree, leaves] = 1
        self.routes = routes.view(2 * n_leaves, -1)
        # Equal leaves would give the splits no gradient, so each starts near a training row.
        mean = D.nanmean(0).nan_to_num()
        samples = fill_with_mean(D)[torch.randint(len(D), (n_trees, n_leaves))]
        self.register_buffer("evidence", (samples + mean + FLOOR) / (2 * n_leaves))

    def forward(self, X: Tensor) -> Tensor:
        return (self._reach(X) @ self._leaves()).mean(0)

    def loss(self, X: Tensor, D: Tensor, rows: Tensor) -> Tensor:
        """Return the trees' mean loss, and take one fixed-point step on the leaves."""
        reach, leaves = self._reach(X), self._leaves()
        Q = reach @ leaves
        with torch.no_grad():
            ratios = fill_unobserved(Q.mean(0), D) / (Q + FLOOR)
            self.evidence.lerp_(leaves * (reach.mT @ ratios) / len(X) + 1e-12, _LEAF_RATE)
        return self.error(Q.flatten(0, 1), D.repeat(len(Q), 1))

    def _reach(self, X: Tensor) -> Tensor:
        """Return the mass that each row sends to each leaf, as (trees, n, leaves)."""
        scores = self.splits(X)
        logs = logsigmoid(torch.cat([scores, -scores], 1)) @ self.routes
        return logs.clamp_min(-40).exp().unflatten(1, self.evidence.shape[:2]).transpose(0, 1)

    def _leaves(self) -> Tensor:
        return self.evidence / self.evidence.sum(2, keepdim=True)


@dataclass(eq=False, repr=False, kw_only=True)
class ALDL(NeuralMethod):
    """IDR's own baseline: two layers give the label distribution matrix, and attention reads it.

    It has no feature map, lookup, prior or augmentation. The loss is L1 plus 0.01 KL, as in Eq. 5.
    """

    width: int = 128
    weight_decay: float = 0.0
    noise: float = 0.0

    def _build(self, X: Tensor, D: Tensor) -> Net:
        return _MatrixNet(X.shape[1], D.shape[1], self.width)


class _MatrixNet(Net):
    def __init__(self, n_features: int, n_labels: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(n_features, width)
        shape = n_labels, min(2 * n_labels, _MOST_POINTS)
        matrix = FrozenLookup(torch.randn(*shape, width) * (0.2 / width**0.5), torch.zeros(shape))
        self.head = AttentionHead(matrix, key_width=2, output="softmax")
        self.criterion = _l1_and_kl

    def forward(self, X: Tensor) -> Tensor:
        return self.head(self.hidden(X).relu())[0]


def _l1_and_kl(Q: Tensor, D: Tensor) -> Tensor:
    return (Q - D).abs().sum(1).mean() + 0.01 * kl(Q, D)
