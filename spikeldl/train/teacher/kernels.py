"""Kernel ridge regression with a Laplace kernel under several measures, and a Gaussian one.

Some measures are learnt: they stretch the directions along which an earlier fit changes most, as
recursive feature machines do.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.model.conditioning import MOST_WHITENED, fit_conditioner
from spikeldl.train.teacher.examples import Examples

# The kernel is exact on a sample of rows, so its cost stops growing: fewer while all measures
# are being compared.
_MOST_ROWS, _MOST_COMPARED_ROWS = 8_000, 4_000
_PENALTIES = (0.02, 0.4, 3.0)
# How far apart two typical rows are, in the kernel's widths. "near" heeds only close neighbours.
_WIDE, _APART = 0.5, {"near": 4.0, "gaussian": 0.8}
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
_TURNING = ("turned", "white-turned")
KERNELS = {
    f"kernel {name}": name for name in ("plain", "near", "gaussian", "reweighted", *_TURNING)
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
    is_gaussian: bool

    def __call__(self, levels: np.ndarray) -> Tensor:
        """Return (variants, n, L) degrees, not yet normalised."""
        outputs = []
        for chunk in torch.from_numpy(levels).split(max(128, _CHUNK_CELLS // len(self.lengths))):
            rows = _measure(chunk - self.centre, self.metric)
            kernel = _kernel(_distances(self.landmarks, self.lengths, rows), self.is_gaussian)
            outputs.append(self.weight @ kernel + self.offset)
        degrees, roots = torch.cat(outputs, 3).unbind(1)
        # A squared mean root falls short of the mean degree by the root's variance.
        shortfall = 0.8 * (self.offset[0] - self.offset[1].square())
        return torch.cat([degrees, roots.relu().square() + shortfall]).transpose(1, 2)


def fit_kernels(
    examples: Examples, wanted: Mapping[str, Tensor | None]
) -> dict[str, KernelMachine]:
    """Return the machines that are `wanted`, by name.

    Where `wanted` weighs a machine's variants, it learns from more rows, and only those variants.
    """
    examples = examples.sample(_MOST_ROWS)
    few = examples[np.arange(min(len(examples), _MOST_COMPARED_ROWS))]

    @cache
    def metric_of(name: str) -> Tensor:
        if name not in _LEARNT:
            return fit_conditioner(few.features, _WHITENING if name == "white" else 0)
        parent, turn = _LEARNT[name]
        return _learn_metric(fitted(parent), turn)

    @cache
    def fitted(name: str, used: Tensor | None = None) -> KernelMachine:
        if used is None:
            return _fit(few, metric_of(name), name, [True] * len(_PENALTIES))
        return _fit(examples, metric_of(name), name, used.view(2, -1).any(0).tolist())

    may_turn = examples.features.shape[1] <= MOST_WHITENED
    return {
        key: fitted(name) if wanted[key] is None else fitted(name, wanted[key])
        for key, name in KERNELS.items()
        if key in wanted and (may_turn or name not in _TURNING)
    }


def _fit(examples: Examples, metric: Tensor, name: str, is_used: list[bool]) -> KernelMachine:
    real, D = torch.from_numpy(examples.features).float(), torch.from_numpy(examples.D)
    row_weights = torch.from_numpy(examples.weights)
    # The median leaves a sparse column's zeros as they are.
    centre = real[:1_000].median(0).values
    rows = _measure(real - centre, metric)
    scale = _APART.get(name, _WIDE) / (2 * rows.var(0, correction=0).sum()).sqrt().clamp_min(1e-9)
    metric, rows = metric * scale, rows * scale
    landmarks, lengths = rows, rows.square().sum(1)
    if rows.count_nonzero() < 0.05 * rows.numel():
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            landmarks = rows.to_sparse_csr()
    kernel = _kernel(_distances(landmarks, lengths, rows), name == "gaussian")
    targets = torch.stack([D.T, D.T.sqrt()])
    offset = (targets * row_weights).sum(2, keepdim=True) / row_weights.sum()
    weight = targets.new_zeros(len(_PENALTIES), *targets.shape)
    for index in np.flatnonzero(is_used):
        kernel.diagonal().copy_(1 + _PENALTIES[index] / row_weights.clamp(1e-3, 5))
        factor = torch.linalg.cholesky(kernel.T)
        solved = torch.cholesky_solve((targets - offset).flatten(0, 1).T, factor)
        weight[index] = solved.T.reshape(targets.shape)
    return KernelMachine(metric, centre, landmarks, lengths, weight, offset, name == "gaussian")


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


def _kernel(distances: Tensor, is_gaussian: bool) -> Tensor:
    return (distances.square_() if is_gaussian else distances).neg_().exp_()


def _measure(centred: Tensor, metric: Tensor) -> Tensor:
    return centred * metric if metric.ndim == 1 else centred @ metric.T


def _distances(landmarks: Tensor, lengths: Tensor, rows: Tensor) -> Tensor:
    """Return the (landmarks, rows) Euclidean distances."""
    squares = (landmarks @ (-2 * rows.T).contiguous()).add_(rows.square().sum(1))
    return squares.add_(lengths[:, None]).clamp_min_(0).sqrt_()
