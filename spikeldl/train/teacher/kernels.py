"""Kernel ridge regression with a Laplace kernel, under several measures of distance.

Some measures are learnt: they stretch the directions along which an earlier fit changes most, as
recursive feature machines do.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.model.conditioning import MOST_WHITENED, fit_conditioner

# The kernel is exact on a sample of rows, so its cost stops growing: fewer while all measures
# are being compared.
_MOST_ROWS, _MOST_COMPARED_ROWS = 8_000, 5_000
_PENALTIES = (0.02, 0.4, 3.0)
# How far apart two typical rows are, in the kernel's widths. "near" heeds only close neighbours.
_WIDE, _NEAR = 0.5, 4.0
_WHITENING = 0.4
_GRADIENT_ROWS = 1_000
_GRADIENT_LABELS = 8
_CHUNK_CELLS = 2**19
# name: (the measure whose fit it learns from, whether it may turn the axes)
_LEARNT = {
    "weighted": ("plain", False),
    "reweighted": ("weighted", False),
    "turned": ("plain", True),
    "white-turned": ("white", True),
}


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """Fits under one measure: for each penalty, of the degrees and of their square roots."""

    metric: Tensor  # (P,) or (P, P)
    centre: Tensor  # (P,)
    landmarks: Tensor  # (n, P), measured; sparse where that is faster
    lengths: Tensor  # (n,) the landmarks' squared norms
    weight: Tensor  # (penalties, 2, L, n)
    offset: Tensor  # (2, L, 1): the mean degree and the mean root

    def __call__(self, levels: np.ndarray) -> Tensor:
        """Return (variants, n, L) degrees, not yet normalised."""
        outputs = []
        for chunk in torch.from_numpy(levels).split(max(128, _CHUNK_CELLS // len(self.lengths))):
            rows = _measure(chunk - self.centre, self.metric)
            kernel = _distances(self.landmarks, self.lengths, rows).neg_().exp_()
            outputs.append(self.weight @ kernel + self.offset)
        degrees, roots = torch.cat(outputs, 3).unbind(1)
        # A squared mean root falls short of the mean degree by the root's variance.
        shortfall = 0.8 * (self.offset[0] - self.offset[1].square())
        return torch.cat([degrees, roots.relu().square() + shortfall]).transpose(1, 2)


def fit_kernels(
    levels: np.ndarray, D: np.ndarray, wanted: Collection[str] | None = None
) -> dict[str, KernelMachine]:
    """Return a machine for each measure of distance, or for those `wanted`, by name."""
    rows = torch.randperm(len(D))[: _MOST_ROWS if wanted else _MOST_COMPARED_ROWS].numpy()
    levels, targets = levels[rows], torch.from_numpy(D[rows])
    n_features = levels.shape[1]
    machines: dict[str, KernelMachine] = {}

    def fitted(name: str) -> KernelMachine:
        if name not in machines:
            if name in _LEARNT:
                parent, turn = _LEARNT[name]
                metric = _learn_metric(fitted(parent), turn)
            else:
                metric = fit_conditioner(levels, _WHITENING if name == "white" else 0)
            machines[name] = _fit(levels, targets, metric, _NEAR if name == "near" else _WIDE)
        return machines[name]

    names = ["plain", "near", "weighted", "reweighted"]
    names += ["turned", "white", "white-turned"] if n_features <= MOST_WHITENED else []
    return {
        f"kernel {name}": fitted(name)
        for name in names
        if wanted is None or f"kernel {name}" in wanted
    }


def _fit(levels: np.ndarray, D: Tensor, metric: Tensor, apart: float) -> KernelMachine:
    real = torch.from_numpy(levels).float()
    # The median leaves a sparse column's zeros as they are.
    centre = real[:1_000].median(0).values
    rows = _measure(real - centre, metric)
    scale = apart / (2 * rows.var(0, correction=0).sum()).sqrt().clamp_min(1e-9)
    metric, rows = metric * scale, rows * scale
    landmarks, lengths = rows, rows.square().sum(1)
    if rows.count_nonzero() < 0.05 * rows.numel():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            landmarks = rows.to_sparse_csr()
    kernel = _distances(landmarks, lengths, rows).fill_diagonal_(0).neg_().exp_()
    targets = torch.stack([D.T, D.T.sqrt()])
    offset = targets.mean(2, keepdim=True)
    weights = []
    for penalty in _PENALTIES:
        factor = torch.linalg.cholesky(kernel.fill_diagonal_(1 + penalty).T)
        weights.append(torch.cholesky_solve((targets - offset).flatten(0, 1).T, factor).T)
    weight = torch.stack(weights).view(len(_PENALTIES), *targets.shape)
    return KernelMachine(metric, centre, landmarks, lengths, weight, offset)


def _learn_metric(machine: KernelMachine, turn: bool) -> Tensor:
    """Return the machine's metric, stretched by the mean outer product of its gradients."""
    landmarks = machine.landmarks.to_dense()
    rows = landmarks[:_GRADIENT_ROWS]
    distances = _distances(machine.landmarks, machine.lengths, rows)
    slopes = (distances.neg().exp() / distances).where(distances > 5e-3, 0).T
    weight = machine.weight[:2, 0].mean(0)
    if len(weight) > _GRADIENT_LABELS:
        weight = torch.linalg.svd(weight, full_matrices=False)[0][:, :_GRADIENT_LABELS].T @ weight
    pulls = (slopes * label for label in weight)
    gradients = torch.cat([pull @ landmarks - pull.sum(1, keepdim=True) * rows for pull in pulls])
    if not turn:
        relevance = gradients.square().sum(0) + 1e-20
        return machine.metric * (relevance / relevance.max()) ** 0.35
    relevance, axes = torch.linalg.eigh((gradients.T @ gradients).double())
    relevance = relevance.relu() + 1e-20
    stretch = (axes * (relevance / relevance.max()) ** 0.25).T.float()
    return stretch * machine.metric if machine.metric.ndim == 1 else stretch @ machine.metric


def _measure(centred: Tensor, metric: Tensor) -> Tensor:
    return centred * metric if metric.ndim == 1 else centred @ metric.T


def _distances(landmarks: Tensor, lengths: Tensor, rows: Tensor) -> Tensor:
    """Return the (landmarks, rows) Euclidean distances."""
    squares = (landmarks @ (-2 * rows.T).contiguous()).add_(rows.square().sum(1))
    return squares.add_(lengths[:, None]).clamp_min_(0).sqrt_()
