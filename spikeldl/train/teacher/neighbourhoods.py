"""Find the neighbourhoods that rows lie in, such as one person's photographs, without labels.

A row is often easier to read beside its neighbours: what differs from the person's usual face is
the expression. Every row sharpens that picture, so this is where unlabelled rows help.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from spikeldl.train.model.conditioning import fit_conditioner

_MOST_ROWS = 8_000
_N_LINKS, _N_HOPS, _N_ROUNDS = 10, 4, 3
# A link that only one of its ends asks for often leads out of the neighbourhood.
_ONE_WAY = 0.05
_N_NEAREST = 6
_WHITENING, _SHRINKAGE = 0.25, 0.3
# Neighbourhoods are found imperfectly, so only this share of a centre is taken from its rows.
_TRUST = 0.7
_CHUNK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Known rows, each with the centre of its neighbourhood. These may shade into one another."""

    metric: Tensor  # (P, P): rows of one neighbourhood lie close under it
    mean: Tensor  # (P,)
    landmarks: Tensor  # (n, P), measured
    centres: Tensor  # (n, P) levels

    def centres_of(self, rows: Tensor) -> Tensor:
        """Return the centres of the neighbourhoods that (n, P) levels fall in."""
        nearest = _nearest((rows - self.mean) @ self.metric.T, self.landmarks, _N_NEAREST)
        return embedding_bag(nearest, self.centres, mode="mean")


def describe(levels: np.ndarray, neighbourhoods: Neighbourhoods | None) -> np.ndarray:
    """Return (n, 2P) features: how each row departs from its neighbourhood, and the centre.

    With no neighbourhoods, the features are the levels.
    """
    if neighbourhoods is None:
        return levels
    rows = torch.from_numpy(levels).float()
    centres = neighbourhoods.centres_of(rows)
    return torch.cat([rows.sub(centres, alpha=_TRUST), centres], 1).numpy()


def find_neighbourhoods(levels: np.ndarray) -> Neighbourhoods:
    """Alternate between averaging each row's neighbourhood and learning what sets those apart."""
    levels = levels[:: 1 + (len(levels) - 1) // _MOST_ROWS]
    real = torch.from_numpy(levels).float()
    mean, scale = real.mean(0), fit_conditioner(levels)
    centred, metric = real - mean, fit_conditioner(levels, _WHITENING)
    for _ in range(_N_ROUNDS):
        centres = _average_nearby(centred, centred @ metric.T)
        metric = _separate((centred - centres) * scale, centres * scale) * scale
    landmarks = centred @ metric.T
    return Neighbourhoods(metric, mean, landmarks, _average_nearby(real, landmarks))


def _average_nearby(values: Tensor, places: Tensor) -> Tensor:
    """Return the mean of `values` where a short random walk between near `places` ends."""
    nearest = _nearest(places, places, _N_LINKS + 1)[:, 1:]
    is_mutual = (nearest[nearest] == torch.arange(len(places))[:, None, None]).any(2)
    chances = torch.where(is_mutual, 1, _ONE_WAY)
    chances /= chances.sum(1, keepdim=True)
    for _ in range(_N_HOPS):
        values = embedding_bag(nearest, values, mode="sum", per_sample_weights=chances)
    return values


def _separate(departures: Tensor, centres: Tensor) -> Tensor:
    """Return the (P, P) map onto the directions in which centres vary more than departures do."""
    variances, axes = torch.linalg.eigh((departures.T @ departures / len(departures)).double())
    whitener = axes * (variances + _SHRINKAGE * variances.mean() + 1e-6) ** -0.5
    white = centres.double() @ whitener
    ratios, axes = torch.linalg.eigh(white.T @ white / len(white))
    return (whitener @ (axes * (ratios.relu() / (1 + ratios)).sqrt())).T.float()


def _nearest(rows: Tensor, landmarks: Tensor, count: int) -> Tensor:
    """Return each row's nearest landmarks by number, the nearest first."""
    half_lengths = landmarks.square().sum(1) / 2
    return torch.cat(
        [
            torch.addmm(-half_lengths, chunk, landmarks.T).topk(min(count, len(landmarks))).indices
            for chunk in rows.split(_CHUNK_CELLS // len(landmarks))
        ]
    )
