"""What the teacher's members learn from, and what they become."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# Maps (n, I) features to the (variants, n, L) degrees that its variants predict.
Member = Callable[[np.ndarray], Tensor]


@dataclass(frozen=True, eq=False)
class Examples:
    features: np.ndarray  # (n, I), on the scale of levels.
    D: np.ndarray  # (n, L), with no NaN.
    weights: np.ndarray  # (n,) float32, about 1 on average.

    def __len__(self) -> int:
        return len(self.D)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.D[rows], self.weights[rows])

    def sample(self, n_rows: int) -> "Examples":
        """Return up to `n_rows` of the rows, shuffled."""
        return self[torch.randperm(len(self))[:n_rows].numpy()]

    @property
    def mean(self) -> np.ndarray:
        return np.average(self.D, axis=0, weights=self.weights)

    @property
    def dispersion(self) -> float:
        """Return the labels' variance as a share of that of classes with the same mean."""
        variance = np.average(np.square(self.D - self.mean).sum(axis=1), weights=self.weights)
        return float(variance / (1 - self.mean @ self.mean + 1e-9)) + 1e-6

    @property
    def is_sparse(self) -> bool:
        return bool(np.count_nonzero(self.features) < 0.05 * self.features.size)
