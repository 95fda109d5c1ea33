"""Invented rows that cover where new rows may fall, for the teacher to label."""

import numpy as np
import torch
from torch import Tensor

from spikeldl.network import TOP_LEVEL
from spikeldl.train.model.conditioning import sparse_columns
from spikeldl.train.teacher.groups import Groups

_CHUNK_CELLS = 2**21
_SOURCE_CELLS = 2**25
# The share of rows left as they are.
_REAL_SHARE = 0.1
_SWAP = 0.7
# The most that a row may be mixed, shifted and jittered. Within a group there is less to overshoot.
_ACROSS_GROUPS, _WITHIN_GROUPS = (0.4, 0.3, 0.8), (1.0, 0.3, 1.2)


def synthetic_rows(levels: np.ndarray, n_rows: int, groups: Groups | None = None) -> np.ndarray:
    """Return (n_rows, P) uint8 levels, each made from a row of `levels` and a few others.

    Dense columns move towards a second row, along the difference of two more, and by a little
    noise of their own. Sparse columns are swapped with the second row's, so that they stay sparse.
    With `groups`, every second row stays in its group: only its departure from the centre moves.
    """
    real = torch.from_numpy(levels[:: 1 + levels.size // _SOURCE_CELLS])
    is_sparse = sparse_columns(levels)
    rows = torch.empty(n_rows, levels.shape[1], dtype=torch.uint8)
    _fill(rows[::2] if groups else rows, real, is_sparse, None)
    if groups:
        _fill(rows[1::2], real, is_sparse, groups.centres_of(real.float())[:, ~is_sparse])
    return rows.numpy()


def _fill(rows: Tensor, real: Tensor, is_sparse: Tensor, centres: Tensor | None) -> None:
    most_mix, most_shift, most_jitter = _ACROSS_GROUPS if centres is None else _WITHIN_GROUPS
    dense = real[:, ~is_sparse].float() - (0 if centres is None else centres)
    rare = real[:, is_sparse]
    own_spread = _own_spread(dense)
    places = torch.cat([(~is_sparse).nonzero(), is_sparse.nonzero()]).flatten().argsort()
    for chunk in rows.split(max(1, _CHUNK_CELLS // real.shape[1])):
        first, second, ahead, behind = torch.randint(len(real), (4, len(chunk)))
        mix, shift, jitter = torch.rand(3, len(chunk), 1) * (
            torch.rand(len(chunk), 1) > _REAL_SHARE
        )
        moved = dense[first].lerp_(dense[second], most_mix * mix)
        moved += most_shift * shift * (dense[ahead] - dense[behind])
        moved += torch.randn_like(moved).mul_(own_spread).mul_(most_jitter * jitter)
        if centres is not None:
            moved += centres[first]
        swapped = torch.rand(len(chunk), rare.shape[1]) < _SWAP * mix
        parts = [
            moved.round_().clamp_(0, TOP_LEVEL).byte(),
            rare[second].where(swapped, rare[first]),
        ]
        chunk.copy_(torch.cat(parts, 1)[:, places])


def _own_spread(dense: Tensor) -> Tensor:
    """Return each column's deviation, less the part that one common factor explains."""
    centred = dense[:4_096] - dense[:4_096].mean(0)
    deviations = centred.square().mean(0).sqrt()
    scaled = centred / deviations.clamp_min(1)
    factor = scaled.square().sum(1).sqrt()
    for _ in range(10):
        factor = torch.nn.functional.normalize(scaled @ (scaled.T @ factor), dim=0)
    return (deviations.square() - (factor @ centred).square() / len(centred)).relu().sqrt()
