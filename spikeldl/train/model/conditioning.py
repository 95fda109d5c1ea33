"""Scale and decorrelate levels, so that a model learns from them well."""

import numpy as np
import torch
from torch import Tensor

# Whitening costs P³ once and P² a row, so wider data is only scaled.
MOST_WHITENED = 1_024
_SAMPLE_ROWS = 8_192


def sparse_columns(levels: np.ndarray) -> Tensor:
    """Return which columns are at level 0 in most rows."""
    return torch.from_numpy((levels[:: max(1, len(levels) // _SAMPLE_ROWS)] == 0).mean(0) > 0.5)


def fit_conditioner(levels: np.ndarray, whitening: float = 0.0) -> Tensor:
    """Return what gives centred levels a mean variance of one: (P,) factors or a (P, P) matrix.

    Sparse columns share one factor, since their own deviations would blow up the rarest.
    `whitening`, up to 0.5, is the power by which directions of large variance are shrunk.
    """
    sample = torch.from_numpy(levels[:: max(1, len(levels) // _SAMPLE_ROWS)]).float()
    centred = sample - sample.mean(0)
    deviations = centred.square().mean(0).sqrt()
    factors = 1 / torch.where(sparse_columns(levels), 40, deviations.clamp_min(4))
    centred *= factors
    if whitening and len(factors) <= MOST_WHITENED:
        variances, axes = torch.linalg.eigh((centred.T @ centred / len(centred)).double())
        gains = (variances.clamp_min(0) + variances.median().clamp_min(1e-3)) ** -whitening
        turn = ((axes * gains) @ axes.T).float()
        centred, factors = centred @ turn, turn * factors
    return factors / centred.square().mean().sqrt().clamp_min(1e-2)
