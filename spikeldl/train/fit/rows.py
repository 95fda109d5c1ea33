"""The rows of a fit, encoded, and which of them are held out."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from spikeldl.data.checks import has_labels
from spikeldl.data.splits import assign_folds
from spikeldl.network import Encoding
from spikeldl.schema import Schema
from spikeldl.train.model.refinement import rarity

_MOST_FOLD_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Rows:
    levels: np.ndarray  # (n, I) uint8
    D: np.ndarray  # (n, L); NaN where a label is unobserved
    weights: np.ndarray  # (n,) float32, 1 on average
    encoding: Encoding
    schema: Schema

    def __len__(self) -> int:
        return len(self.D)

    def __getitem__(self, at: np.ndarray) -> "Rows":
        return replace(self, levels=self.levels[at], D=self.D[at], weights=self.weights[at])

    @property
    def is_labelled(self) -> np.ndarray:
        return has_labels(self.D)

    @property
    def n_active_inputs(self) -> float:
        """Return how many inputs of the average row are not zero."""
        return np.count_nonzero(self.levels) / len(self)

    @property
    def emphasis(self) -> np.ndarray:
        """Return how often to draw each row, so that rare labels are not lost in a sample."""
        return np.sqrt(np.where(self.is_labelled, rarity(self.D), self.D.shape[1]))

    def sample(self, n_rows: int) -> "Rows":
        """Return up to `n_rows` of the rows."""
        return self if len(self) <= n_rows else self[self.draw(n_rows)]

    def draw(self, n_rows: int) -> np.ndarray:
        """Return the numbers of up to `n_rows` different rows."""
        return np.argsort(torch.rand(len(self)).numpy() / self.emphasis)[:n_rows]


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers. The first fold is held out for validation."""

    labelled: np.ndarray
    folds: list[np.ndarray]  # Places in `labelled`.
    held: np.ndarray  # The validation rows.
    kept: np.ndarray  # The rows outside the first fold, labelled or not.
    by: str | None  # "group" or "time", where those are held out whole.
    held_groups: np.ndarray | None = None  # Of the validation rows.


def hold_out(
    D: np.ndarray, n_folds: int, groups: np.ndarray | None = None, times: np.ndarray | None = None
) -> Split:
    """Deal the labelled rows into folds. Groups and stretches of time stay whole."""
    labelled = np.flatnonzero(has_labels(D))
    known = {"group": groups, "time": times}
    by = next((k for k, v in known.items() if v is not None and np.ptp(v[labelled]) > 0), None)
    n_folds = min(n_folds, len(labelled) // 2)
    n_dealt = n_folds if by else max(n_folds, len(labelled) // _MOST_FOLD_ROWS)
    numbers = assign_folds(
        D[labelled],
        n_dealt,
        None if groups is None else groups[labelled],
        None if times is None else times[labelled],
        seed=int(torch.randint(2**31, ())),
    )
    # With times, the last fold is the latest, and so the most like the rows to come.
    folds = [np.flatnonzero(numbers == k) for k in range(numbers.max(), -1, -1)[:n_folds]]
    first = labelled[folds[0]]
    is_kept = np.ones(len(D), bool)
    is_kept[first] = False
    if groups is not None and by == "group":
        is_kept &= ~np.isin(groups, groups[first])
    held = first[:: 1 + (len(first) - 1) // (2 * _MOST_FOLD_ROWS)]
    held_groups = groups[held] if groups is not None and by == "group" else None
    return Split(labelled, folds, held, np.flatnonzero(is_kept), by, held_groups)
