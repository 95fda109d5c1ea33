"""Synthetic rows that cover where new rows may fall, for the teacher to label."""

import numpy as np
import torch
from torch import Tensor

from spikeldl.network import TOP_LEVEL
from spikeldl.train.fit.rows import Rows
from spikeldl.train.model.conditioning import sparse_columns
from spikeldl.train.model.decoding import discrete_inputs, reconcile
from spikeldl.train.teacher.neighbourhoods import Neighbourhoods

_CHUNK_CELLS = 2**21
_SOURCE_CELLS = 2**25
# The share of rows left as they are.
_REAL_SHARE = 0.1
_SWAP = 0.7
# The most that a row may be mixed, shifted and jittered. In a neighbourhood it overshoots less.
_ANYWHERE, _WITHIN_NEIGHBOURHOODS = (0.4, 0.3, 0.8), (1.0, 0.3, 1.2)


def synthetic_rows(
    rows: Rows, n_rows: int, neighbourhoods: Neighbourhoods | None = None
) -> np.ndarray:
    """Return (n_rows, I) uint8 levels, each made from one of `rows` and a few others.

    Dense inputs move towards a second row, along the difference of two more, and by a little noise
    of their own. Sparse inputs, categories and gaps are swapped with the second row's. With
    `neighbourhoods`, every second row stays in its own: only its departure from the centre moves.
    """
    rows = rows.sample(_SOURCE_CELLS // rows.encoding.n_inputs)
    levels = torch.empty(n_rows, rows.encoding.n_inputs, dtype=torch.uint8)
    _fill(levels[::2] if neighbourhoods else levels, rows, None)
    if neighbourhoods:
        _fill(levels[1::2], rows, neighbourhoods.centres_of(torch.from_numpy(rows.levels).float()))
    reconcile(rows.encoding, rows.schema, levels.numpy())
    return levels.numpy()


def _fill(levels: Tensor, rows: Rows, centres: Tensor | None) -> None:
    most_mix, most_shift, most_jitter = _ANYWHERE if centres is None else _WITHIN_NEIGHBOURHOODS
    encoding, real = rows.encoding, torch.from_numpy(rows.levels)
    is_alone = torch.from_numpy(np.bincount(encoding.source)[encoding.source] == 1)
    is_swapped = sparse_columns(rows.levels) & is_alone
    is_swapped |= torch.from_numpy(discrete_inputs(encoding, rows.schema))
    # The inputs of one feature are swapped together.
    features, feature_of = torch.from_numpy(encoding.source)[is_swapped].unique(return_inverse=True)
    centres = None if centres is None else centres[:, ~is_swapped]
    dense = real[:, ~is_swapped].float() - (0 if centres is None else centres)
    rare, own_spread = real[:, is_swapped], _own_spread(dense)
    places = torch.cat([(~is_swapped).nonzero(), is_swapped.nonzero()]).flatten().argsort()
    chances = torch.from_numpy(rows.emphasis)
    for chunk in levels.split(max(1, _CHUNK_CELLS // real.shape[1])):
        first = torch.multinomial(chances, len(chunk), replacement=True)
        second, ahead, behind = torch.randint(len(real), (3, len(chunk)))
        is_moved = torch.rand(len(chunk), 1) > _REAL_SHARE
        mix, shift, jitter = torch.rand(3, len(chunk), 1) * is_moved
        moved = dense[first].lerp_(dense[second], most_mix * mix)
        moved += most_shift * shift * (dense[ahead] - dense[behind])
        moved += torch.randn_like(moved).mul_(own_spread).mul_(most_jitter * jitter)
        if centres is not None:
            moved += centres[first]
        swapped = torch.rand(len(chunk), len(features)) < _SWAP * mix
        swapped = swapped if len(features) == len(feature_of) else swapped[:, feature_of]
        parts = [
            moved.round_().clamp_(0, TOP_LEVEL).byte(),
            rare[second].where(swapped, rare[first]),
        ]
        chunk.copy_(torch.cat(parts, 1).index_select(1, places))


def _own_spread(dense: Tensor) -> Tensor:
    """Return each column's deviation, less the part that one common factor explains."""
    centred = dense[:4_096] - dense[:4_096].mean(0)
    deviations = centred.square().mean(0).sqrt()
    scaled = centred / deviations.clamp_min(1)
    factor = scaled.square().sum(1).sqrt()
    for _ in range(10):
        factor = torch.nn.functional.normalize(scaled @ (scaled.T @ factor), dim=0)
    return (deviations.square() - (factor @ centred).square() / len(centred)).relu().sqrt()
