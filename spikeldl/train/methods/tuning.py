"""Choosing an epoch or a penalty on inner splits of the training rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
from sklearn.model_selection import KFold

N_SPLITS = 5
# Further splits are scored until about this many rows have been held out.
ENOUGH_ROWS = 200


def best_candidate(
    curve: Callable[[np.ndarray, np.ndarray], Sequence[float]], n_rows: int, seed: int | None
) -> int:
    """Return the place of the lowest mean score along `curve(kept rows, held-out rows)`.

    A curve may end early, once it has stopped improving; its last score then stands for the rest.
    """
    splits = KFold(N_SPLITS, shuffle=True, random_state=seed).split(range(n_rows))
    curves = [curve(*split) for split in islice(splits, math.ceil(N_SPLITS * ENOUGH_ROWS / n_rows))]
    length = max(map(len, curves))
    padded = [np.pad(scores, (0, length - len(scores)), mode="edge") for scores in curves]
    return int(np.nan_to_num(np.mean(padded, axis=0), nan=np.inf).argmin())


def has_stalled(scores: Sequence[float], patience: int) -> bool:
    """Tell whether the lowest score is at least `patience` places back."""
    return len(scores) - 1 - int(np.argmin(scores)) >= patience


def until_stalled(scores: Iterable[float], patience: int = 2) -> list[float]:
    """Draw `scores` until `patience` of them in a row bring no improvement."""
    drawn: list[float] = []
    for score in scores:
        drawn.append(score)
        if has_stalled(drawn, patience):
            break
    return drawn
