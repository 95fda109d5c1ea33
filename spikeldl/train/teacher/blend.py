"""Weigh the members by their answers on rows that they did not learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.teacher.examples import Member
from spikeldl.train.teacher.neighbourhoods import Neighbourhoods, describe
from spikeldl.train.teacher.ordinal import OrdinalLink

_N_PICKS = 6
_CHUNK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of members' distributions, sharpened or softened about the mean label."""

    members: dict[str, Member]
    weights: dict[str, Tensor]  # For each member's variants.
    mean: Tensor  # (L,)
    sharpness: float
    neighbourhoods: Neighbourhoods | None = None  # The members see each row beside its own.
    link: OrdinalLink | None = None

    def predict(self, levels: np.ndarray) -> np.ndarray:
        """Return the (n, L) distributions for (n, P) levels."""
        n_chunks = 1 + len(levels) * max(len(self.mean), 64) // _CHUNK_CELLS
        blends = [self._mix(chunk) for chunk in np.array_split(levels, n_chunks)]
        Q = _sharpen(torch.cat(blends), self.mean, self.sharpness)
        return (self.link(Q) if self.link else Q).numpy()

    def _mix(self, levels: np.ndarray) -> Tensor:
        features = describe(levels, self.neighbourhoods)
        answers = [
            normalise(name, self.members[name](features), self.mean) for name in self.weights
        ]
        return torch.tensordot(torch.cat(list(self.weights.values())), torch.cat(answers), 1)


def blend(
    answers: dict[str, Tensor], D: Tensor, row_weights: np.ndarray, mean: Tensor
) -> tuple[Blend, Tensor]:
    """Return the best blend, without its members, and its answers.

    The weights come from greedy repeated picks.
    """
    sharpnesses = torch.from_numpy(np.geomspace(0.4, 4, 31)).float()[:, None, None]
    # One row's worth of doubt, so that rows without an error teach no certainty.
    loss = _cross_entropy((len(D) * D + mean) / (len(D) + 1), torch.from_numpy(row_weights))
    stack = torch.cat(list(answers.values()))
    total, shares, sharpness = torch.zeros_like(D), torch.zeros(len(stack)), 1.0
    for _ in range(_N_PICKS):
        best = int(loss(_sharpen(total + stack, mean, sharpness)).argmin())
        total += stack[best]
        shares[best] += 1 / _N_PICKS
        sharpness = float(sharpnesses[loss(_sharpen(total, mean, sharpnesses)).argmin()])
    parts = zip(answers, shares.split([len(each) for each in answers.values()]), strict=True)
    weights = {name: part for name, part in parts if part.any()}
    return Blend({}, weights, mean, sharpness), _sharpen(total, mean, sharpness)


def _cross_entropy(D: Tensor, weights: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the loss of each of several answers. A row's unobserved labels count as one."""
    known, hidden = D.nan_to_num(), D.isnan()
    hidden_mass = (1 - known.sum(1)).relu() * hidden.any(1) * weights

    def loss(Q: Tensor) -> Tensor:
        total = -(known * weights[:, None] * (Q + 1e-9).log()).sum((1, 2))
        if hidden.any():
            total -= ((Q * hidden).sum(2) + 1e-9).log() @ hidden_mass
        return total

    return loss


def normalise(member: str, degrees: Tensor, mean: Tensor) -> Tensor:
    """Raise each degree to a fiftieth of its label's mean, since KL punishes a zero.

    A member that was trained on the cross-entropy may be as sure as it is.
    """
    degrees = degrees.maximum(mean / (1e5 if member in ("linear", "boosting", "net") else 50))
    return degrees / degrees.sum(-1, keepdim=True)


def _sharpen(degrees: Tensor, mean: Tensor, sharpness: float | Tensor) -> Tensor:
    powers = ((degrees / mean).log() * sharpness).clamp_max(80).exp() * mean
    return powers / powers.sum(-1, keepdim=True)
