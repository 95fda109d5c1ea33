"""Find rows that nearly repeat others, which make a random split look better than new rows will."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spikeldl.train.model.conditioning import fit_conditioner

_MOST_CELLS, _MOST_ROWS = 4_000_000, 20_000
_PROBED_ROWS, _N_NEAREST = 500, 64
# A row's copies are this many times nearer than the next row beyond them.
_JUMP = 3.0
# With fewer inputs than this, such jumps and equal rows come about by chance.
_FEWEST_INPUTS = 4
_LEAST_SHARE, _FEWEST_SETS = 0.3, 10
_N_STRETCHES = 20


def find_near_copies(levels: np.ndarray) -> np.ndarray | None:
    """Return a number for each row, shared with its near-copies, or None if few rows have any.

    Overlapping windows form a chain and no sets. They are numbered by stretches of the file.
    """
    n_rows, n_inputs = levels.shape
    if n_inputs < _FEWEST_INPUTS or n_rows < 4 * _FEWEST_SETS:
        return None
    if n_rows > _MOST_ROWS or levels.size > 4 * _MOST_CELLS:
        return None
    points = (torch.from_numpy(levels) - torch.from_numpy(levels[0]).float()) * fit_conditioner(
        levels
    )
    probed = torch.linspace(0, n_rows - 1, min(n_rows, _PROBED_ROWS)).long()
    nearest, is_copy = _copies(points, probed)
    if is_copy.any(1).float().mean() >= _LEAST_SHARE:
        parts = [_copies(points, rows) for rows in torch.arange(n_rows).split(_PROBED_ROWS)]
        nearest, is_copy = (torch.cat(each) for each in zip(*parts, strict=True))
        links = is_copy.nonzero()[:, 0].numpy(), nearest[is_copy].numpy()
        graph = coo_array((np.ones(len(links[0])), links), (n_rows, n_rows))
        n_sets, numbers = connected_components(graph, directed=False)
        return numbers if n_sets >= _FEWEST_SETS else None
    is_adjacent = (nearest[:, 0] - probed).abs() == 1
    if is_adjacent.float().mean() >= _LEAST_SHARE:
        return np.arange(n_rows) * _N_STRETCHES // n_rows
    return None


def _copies(points: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the nearest other rows to each of `rows`, and which of them are its near-copies."""
    distances = torch.cdist(points[rows], points)
    distances[torch.arange(len(rows)), rows] = torch.inf
    distances, nearest = distances.topk(min(_N_NEAREST, len(points) // _FEWEST_SETS), largest=False)
    # Rounding to levels, and in the distances themselves, is no jump.
    is_jump = distances[:, 1:] > _JUMP * (distances[:, :-1] + 0.03 * points.shape[1] ** 0.5)
    return nearest[:, :-1], is_jump.flip(1).cummax(1).values.flip(1)
