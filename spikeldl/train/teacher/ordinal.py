"""For ordered labels: correct a distribution's place and width by the value that it expects."""

from dataclasses import dataclass

import torch
from torch import Tensor

_N_NEWTON_STEPS, _PENALTY = 8, 1.0


@dataclass(frozen=True, eq=False)
class OrdinalLink:
    """A softmax regression on seven terms, with the answer's own log odds among them."""

    mean: Tensor  # (L,)
    values: Tensor  # The expected values that were seen, between −1 and 1.
    weight: Tensor

    def __call__(self, Q: Tensor) -> Tensor:
        return (self.weight @ self._terms(Q) + self.mean.log()).softmax(1).float()

    @classmethod
    def fit(cls, Q: Tensor, D: Tensor, row_weights: Tensor, mean: Tensor) -> "OrdinalLink":
        """Fit out-of-fold answers `Q` to `D`, with a pull towards leaving them as they are."""
        start = torch.eye(7, dtype=torch.double)[-1]
        link = cls(mean, Q @ torch.linspace(-1, 1, len(mean)), start.clone())
        terms, weights = link._terms(Q), row_weights[:, None, None]
        for _ in range(_N_NEWTON_STEPS):
            P = link(Q)[:, None]
            centred = terms - (terms * P).sum(2, keepdim=True)
            slope = (weights * terms * (P - D[:, None])).sum((0, 2)) + _PENALTY * (
                link.weight - start
            )
            curvature = torch.einsum("nal,nbl->ab", weights * P * centred, centred)
            step = torch.linalg.solve(curvature + _PENALTY * torch.eye(len(start)), slope)
            link.weight.sub_(step / step.norm().clamp_min(1))
        return link

    def _terms(self, Q: Tensor) -> Tensor:
        """Return (n, 7, L): a tilt and a bend, each times 1, z and z² − 1, and the log odds."""
        places, seen = torch.linspace(-1, 1, len(self.mean)), self.values
        z = ((Q @ places).clamp(seen.min(), seen.max()) - seen.mean()) / (seen.std() + 1e-6)
        powers = torch.stack([torch.ones_like(z), z, z * z - 1], 1)
        shapes = torch.linalg.qr(torch.vander(places, 3, increasing=True))[0].T[1:]
        odds = ((Q + 1e-7) / self.mean).log()[:, None]
        return torch.cat([(powers[:, :, None, None] * shapes).flatten(1, 2), odds], 1).double()
