"""From 0/1 labels to distributions: the enhancers' base, LP, GLLE and the shallow regime."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import normalize

from spikeldl import metrics
from spikeldl.data import check_features, model_labels
from spikeldl.data.checks import check_rows, frame_columns
from spikeldl.errors import SettingError
from spikeldl.schema import Schema
from spikeldl.train.methods.averaging import AAkNN
from spikeldl.train.methods.base import check_settings, checked_output
from spikeldl.train.methods.kernel import gaussian
from spikeldl.train.methods.logical import check_logical
from spikeldl.train.methods.scaling import Scaling
from spikeldl.train.methods.solvers import cluster, minimise
from spikeldl.train.optim.loop import seed_of, seeded
from spikeldl.train.subtasks import build_masks

# LP and GLLE compare all pairs of rows. Beyond this many, they do so within random blocks.
MAX_BLOCK_ROWS = 3_000


class Enhancer(BaseEstimator):
    """Base of the enhancers. `fit` leaves one distribution for each row in `distributions_`."""

    random_state: int | None

    def fit(self, X: ArrayLike, Y: ArrayLike) -> Self:
        """Recover distributions from features (n, P) and 0/1 labels (n, L)."""
        check_settings(self)
        self.feature_names_, names = frame_columns(X), frame_columns(Y)
        X, Y = check_features(X, training=True), check_logical(Y)
        check_rows(X, Y, len(Y))
        self.schema_ = Schema(tuple(names)) if names else Schema.unnamed(Y.shape[1])
        self.n_features_in_, self.scaling_ = X.shape[1], Scaling.of(X)
        scaled = self.scaling_(X)
        with seeded(seed_of(self.random_state)):
            scores = self._scores(torch.from_numpy(scaled), torch.tensor(Y))
        self.distributions_ = checked_output(self, scores.detach().double().softmax(1).numpy())
        self.neighbours_ = AAkNN().fit(scaled, self.distributions_)
        return self

    def fit_transform(self, X: ArrayLike, Y: ArrayLike) -> np.ndarray:
        """Return the distributions of the rows given."""
        return self.fit(X, Y).distributions_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return, for rows without labels, the mean distribution of their five nearest rows."""
        check_is_fitted(self)
        X = check_features(X, self.n_features_in_, self.feature_names_)
        return self.neighbours_.predict(self.scaling_(X))

    def score(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Return minus the KL from held-out labels, shared equally, to `predict`."""
        Q, D = self.predict(X), shares(torch.tensor(check_logical(Y))).numpy()
        named = dict(zip(names, D.T, strict=True)) if (names := frame_columns(Y)) else D
        return -metrics.kl(model_labels(named, self.schema_), Q)

    def _scores(self, X: Tensor, Y: Tensor) -> Tensor:
        """Return the (n, L) scores whose softmax is the answer."""
        raise NotImplementedError


def shares(Y: Tensor) -> Tensor:
    """Divide each row equally among its labels. A row with none stays zero."""
    return Y / Y.sum(1, keepdim=True).clamp_min(1)


class _Pairwise(Enhancer):
    def _scores(self, X: Tensor, Y: Tensor) -> Tensor:
        scores = torch.empty_like(Y)
        for rows in torch.randperm(len(X)).tensor_split(math.ceil(len(X) / MAX_BLOCK_ROWS)):
            scores[rows] = self._block_scores(X[rows], Y[rows])
        return scores

    def _block_scores(self, X: Tensor, Y: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class LP(_Pairwise):
    """Label propagation: the limit of F ← αSF + (1 − α)Y on a Gaussian affinity.

    At `gamma` 1 the kernel is as wide as the typical distance between rows, in any units.
    """

    alpha: float = 0.5
    gamma: float = 1.0
    random_state: int | None = 0

    def _block_scores(self, X: Tensor, Y: Tensor) -> Tensor:
        if not 0 < self.alpha < 1:
            raise SettingError(f"LP's alpha is {self.alpha}. Give a number between 0 and 1.")
        affinity = gaussian(X, X, self.gamma)
        weights = affinity.sum(1, keepdim=True).rsqrt()
        scores = Y
        # Each round shrinks the distance to the limit by the factor α.
        for _ in range(math.ceil(math.log(1e-7, self.alpha))):
            scores = self.alpha * weights * (affinity @ (weights * scores)) + (1 - self.alpha) * Y
        return scores


@dataclass(eq=False, repr=False)
class GLLE(_Pairwise):
    """A kernel model of the labels, kept smooth on the graph of nearest rows.

    `graph_weight` is the paper's λ₁, and `local_weight` its λ₂ on the correlations within
    clusters. The model and those correlations are updated in turn, `n_rounds` times.
    """

    graph_weight: float = 1e-2
    local_weight: float = 1e-4
    gamma: float = 1.0
    n_clusters: int = 8
    n_rounds: int = 2
    max_iter: int = 25
    random_state: int | None = 0

    def _block_scores(self, X: Tensor, Y: Tensor) -> Tensor:
        kernel = gaussian(X, X, self.gamma)
        # Each row's nearest row is itself, which adds nothing.
        edges, neighbours = kernel.topk(min(Y.shape[1] + 2, len(X)))
        members = cluster(X, self.n_clusters, self.random_state)[1]
        groups = [torch.where(members == group)[0] for group in members.unique()]
        relations = [normalize(torch.randn(len(rows), len(rows))) for rows in groups]

        def objective(weight: Tensor, bias: Tensor) -> Tensor:
            F = torch.addmm(bias, kernel, weight)
            rough = (edges * (F[:, None] - F[neighbours]).square().sum(2)).sum() / 2
            pairs = zip(relations, groups, strict=True)
            local = sum((E.T @ F[rows]).square().sum() for E, rows in pairs)
            penalties = self.graph_weight * rough + self.local_weight * local
            return ((F - Y).square().sum() + penalties) / len(X)

        weight, bias = torch.zeros_like(Y), Y.mean(0)
        for _ in range(self.n_rounds):
            weight, bias = minimise(objective, [weight, bias], self.max_iter)
            scores = torch.addmm(bias, kernel, weight)
            for E, rows in zip(relations, groups, strict=True):
                F = scores[rows]
                E.copy_(normalize(E - F @ (F.T @ E) / (F.square().sum() + 1)))
        return scores


@dataclass(eq=False, repr=False)
class ShallowEnhancer(Enhancer):
    """Algorithm 2 for enhancement: recover each subtask, then all labels with those as features.

    `estimator` is any enhancer, and LP if None.
    """

    estimator: BaseEstimator | None = None
    n_subtasks: int = 10
    diversity: float = 0.2
    random_state: int | None = 0

    def _scores(self, X: Tensor, Y: Tensor) -> Tensor:
        base = LP() if self.estimator is None else self.estimator
        features, labels = X.numpy(), Y.numpy()
        self.masks_ = build_masks(
            shares(Y).numpy(), self.n_subtasks, self.diversity, self.random_state
        )
        parts = [clone(base).fit_transform(features, labels[:, mask]) for mask in self.masks_]
        joined = np.hstack([features, *parts], dtype=np.float32)
        return torch.from_numpy(clone(base).fit_transform(joined, labels)).log()
