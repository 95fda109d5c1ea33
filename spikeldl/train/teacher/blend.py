"""Weigh the members by their answers on rows that they did not learn from."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spikeldl.train.teacher.examples import Member
from spikeldl.train.teacher.neighbourhoods import Neighbourhoods, describe

_N_PICKS = 12
# A member with less weight than this is not worth its time.
_LEAST_WEIGHT = 0.1
_CHUNK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of members' distributions, sharpened or softened about the mean label."""

    members: dict[str, Member]
    weights: dict[str, Tensor]  # For each member's variants.
    mean: Tensor  # (L,)
    sharpness: float
    neighbourhoods: Neighbourhoods | None = None  # The members see each row beside its own.

    def predict(self, levels: np.ndarray) -> np.ndarray:
        """Return the (n, L) distributions for (n, P) levels."""
        n_chunks = 1 + len(levels) * max(len(self.mean), 64) // _CHUNK_CELLS
        blends = [self._mix(chunk) for chunk in np.array_split(levels, n_chunks)]
        return _sharpen(torch.cat(blends), self.mean, self.sharpness).numpy()

    def _mix(self, levels: np.ndarray) -> Tensor:
        features = describe(levels, self.neighbourhoods)
        answers = torch.cat([self.members[name](features) for name in self.weights])
        weights = torch.cat(list(self.weights.values()))
        return torch.tensordot(weights, normalise(answers, self.mean), 1)


def blend(
    answers: dict[str, Tensor], D: Tensor, row_weights: np.ndarray, mean: Tensor
) -> tuple[Blend, Tensor, float]:
    """Return the best blend, without its members, with its answers and their cross-entropy.

    The weights come from greedy repeated picks.
    """
    sharpnesses = torch.from_numpy(np.geomspace(0.4, 2.5, 31)).float()
    loss = _cross_entropy(D, torch.from_numpy(row_weights))
    while True:
        names = [(name, index) for name in answers for index in range(len(answers[name]))]
        stack = torch.cat(list(answers.values()))
        total, picks, sharpness = torch.zeros_like(D), Counter[tuple[str, int]](), 1.0
        for _ in range(_N_PICKS):
            best = int(loss(_sharpen(total + stack, mean, sharpness)).argmin())
            total += stack[best]
            picks[names[best]] += 1
            tries = _sharpen(total, mean, sharpnesses[:, None, None])
            least, at = loss(tries).min(0)
            sharpness = float(sharpnesses[at])
        weights = {
            name: torch.tensor([picks[name, index] / _N_PICKS for index in range(len(variants))])
            for name, variants in answers.items()
        }
        strong = {name: weight for name, weight in weights.items() if weight.sum() >= _LEAST_WEIGHT}
        if all(name in strong for name, _ in picks):
            return Blend({}, strong, mean, sharpness), tries[at], float(least)
        answers = {name: answers[name] for name in strong}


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


def normalise(degrees: Tensor, mean: Tensor) -> Tensor:
    """Raise each degree to a fiftieth of its label's mean, since KL punishes a zero."""
    degrees = degrees.maximum(mean / 50)
    return degrees / degrees.sum(-1, keepdim=True)


def _sharpen(degrees: Tensor, mean: Tensor, sharpness: float | Tensor) -> Tensor:
    powers = ((degrees / mean).log() * sharpness).exp() * mean
    return powers / powers.sum(-1, keepdim=True)
