"""SOAP (Vyas et al. 2024): Adam in the axes along which a weight matrix's gradients vary.

All directions of a layer then learn alike, so a small net needs far fewer updates than with Adam.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.9, 0.98
# Finding axes costs the cube of a side. So it is seldom done, and never for a longer side.
_REFRESH, _EARLY_REFRESHES, _LONGEST_SIDE = 20, (1, 3, 8), 512


class Soap(torch.optim.Optimizer):
    """For weight matrices only. Those of one shape are updated together."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        alike = defaultdict(list)
        for matrix in self.param_groups[0]["params"]:
            alike[matrix.shape].append(matrix)
        self._stacks = [_Stack(matrices) for matrices in alike.values()]
        self._n_updates = 0

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        self._n_updates = count = self._n_updates + 1
        updates = [update for stack in self._stacks for update in stack.updates(count)]
        matrices = [matrix for stack in self._stacks for matrix in stack.matrices]
        unbiased = (1 - _MEMORY**count) ** 0.5 / (1 - _MOMENTUM**count)
        torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(matrices, updates, alpha=-group["lr"] * unbiased)


class _Stack:
    """Adam's moments for some matrices, kept in their axes. Side 0 is the outputs'."""

    def __init__(self, matrices: list[Tensor]) -> None:
        self.matrices = matrices
        self.mean = torch.zeros_like(torch.stack(matrices))
        self.square = torch.zeros_like(self.mean)
        self.covariances = {
            side: self.mean.new_zeros(len(matrices), size, size)
            for side, size in enumerate(matrices[0].shape)
            if size <= _LONGEST_SIDE
        }
        self.axes: dict[int, Tensor] = {}

    def updates(self, count: int) -> tuple[Tensor, ...]:
        gradients = torch.stack([matrix.grad for matrix in self.matrices])  # type: ignore[misc]
        if count % 2 == 0 or count < _REFRESH:
            for side, covariance in self.covariances.items():
                facing = gradients.mT if side else gradients
                covariance.baddbmm_(facing, facing.mT, beta=_MEMORY**2)
        if count % _REFRESH == 0 or count in _EARLY_REFRESHES:
            mean = self._from_axes(self.mean)
            self.axes = {side: _eigenvectors(each) for side, each in self.covariances.items()}
            self.mean = self._to_axes(mean)
        gradients = self._to_axes(gradients)
        self.mean.lerp_(gradients, 1 - _MOMENTUM)
        self.square.lerp_(gradients.square_(), 1 - _MEMORY)
        # Axes that have just turned can pair a large mean with a small square.
        steps = (self.mean / self.square.sqrt().add_(1e-10)).clamp_(-3, 3)
        return self._from_axes(steps).unbind()

    def _to_axes(self, values: Tensor) -> Tensor:
        for side, axes in self.axes.items():
            values = values @ axes if side else axes.mT @ values
        return values

    def _from_axes(self, values: Tensor) -> Tensor:
        for side, axes in self.axes.items():
            values = values @ axes.mT if side else axes @ values
        return values


def _eigenvectors(covariances: Tensor) -> Tensor:
    scales = covariances.diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
    scaled = (covariances / scales).nan_to_num_(0, 0, 0).cpu()
    # Silent neurons give many equal eigenvalues, on which the solver may not converge.
    scaled += torch.linspace(1e-5, 2e-5, scaled.shape[1]).diag()
    return torch.linalg.eigh(scaled)[1].to(covariances.device)
