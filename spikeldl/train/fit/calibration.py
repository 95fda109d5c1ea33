"""Choose the held-out answers whose errors are most like a final model's, and calibrate on them."""

from dataclasses import replace

import numpy as np

from spikeldl.network import Network, simulate
from spikeldl.train.fit.rows import Split
from spikeldl.train.fit.task import Task
from spikeldl.train.teacher import Teacher
from spikeldl.train.uncertainty import fit_uncertainty, is_one_hot

# A model whose squared error is expected to pass its teacher's by this factor has its own errors.
_FAR_BEHIND = 1.2
_COMPARED_ROWS = 256


def calibrate(
    final: Network, holdout: Network, task: Task, split: Split, teacher: Teacher | None
) -> Network:
    """Return `final` with its uncertainty. `holdout` is its like that never saw `split.held`."""
    Q, D = calibration_rows(final, holdout, task, split, teacher)
    return replace(final, uncertainty=fit_uncertainty(Q, D))


def calibration_rows(
    final: Network, holdout: Network, task: Task, split: Split, teacher: Teacher | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return answers that err as `final` will on new rows, and their true distributions.

    A distilled final model errs about as its teacher does out of fold: it loses a little to the
    teacher, and gains as much from the last fold's rows. The holdout model had only a short trial,
    so its errors serve only where there are no others, or the model is too small to follow.
    """
    D = task.D[split.held]
    Q = simulate(holdout, task.X[split.held])
    if teacher is not None and teacher.out_of_fold is not None:
        rows, answers = teacher.out_of_fold
        # The longer training is taken to gain as much on new rows as it did on old ones.
        old = np.setdiff1d(split.labelled, split.labelled[split.folds[0]])
        old = old[:: 1 + len(old) // _COMPARED_ROWS]
        after, before = (_error(simulate(n, task.X[old]), task.D[old]) for n in (final, holdout))
        share = min(after / before, 1)
        is_held = np.isin(rows, split.held)
        if share * _error(Q, D) <= _FAR_BEHIND * _error(answers[is_held], task.D[rows[is_held]]):
            Q, D = answers, task.D[rows]
        elif not is_one_hot(D):
            Q = Q + (1 - share**0.5) * np.nan_to_num(D - Q)
    return Q, D


def _error(Q: np.ndarray, D: np.ndarray) -> float:
    return float(np.nanmean(np.square(D - Q))) + 1e-12
