"""Muon: momentum whose update is made orthogonal, so that all of a layer's directions learn alike.

torch has it too, but only in bfloat16, which is very slow on a CPU without that type.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_N_ITERATIONS = 4
# This odd polynomial, iterated, drives singular values in (0, 1] to near 1.
_A, _B, _C = 3.4445, -4.775, 2.0315
# Where the CPU has bfloat16, the iteration takes 40% less time in it. Older torch cannot tell.
_HAS_BFLOAT16 = hasattr(torch.cpu, "get_capabilities") and torch.cpu.get_capabilities().get(
    "avx512_bf16"
)


class Muon(torch.optim.Optimizer):
    """For weight matrices only. Its steps are as large as Adam's usually are at the same rate."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for matrix in group["params"]:
            alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", 0 * gradients)
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalise(gradients.lerp_(momentum, _MOMENTUM))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * 0.2 * max(shape) ** 0.5)


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if _HAS_BFLOAT16 and matrices.is_cpu:
        matrices = matrices.bfloat16()
    for _ in range(_N_ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_A)
    return matrices.float()
