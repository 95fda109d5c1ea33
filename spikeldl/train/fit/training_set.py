"""What a model learns from: real rows, or invented rows with a teacher's answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spikeldl.train.optim.clock import is_late
from spikeldl.train.teacher import Groups, Teacher, synthetic_rows

# Maps (n, P) levels to (n, L) distributions.
Answers = Callable[[np.ndarray], np.ndarray]

_MOST_BYTES = 2**28
_MOST_ROWS = 300_000
_CHUNK_ROWS = 8_192
# How often a student sees each invented row. Inventing more gains little.
_PASSES = 3
_DISTILLED_EPOCH_ROWS = 5_120


@dataclass(frozen=True, eq=False)
class TrainingSet:
    levels: np.ndarray  # (n, P) uint8
    D: np.ndarray  # (n, L). Only real rows can have NaN.
    epoch_rows: int
    is_real: bool


def real_set(levels: np.ndarray, D: np.ndarray, rows: np.ndarray) -> TrainingSet:
    """Return those of `rows` that have labels."""
    rows = rows[~np.isnan(D).all(axis=1)[rows]]
    return TrainingSet(levels[rows], D[rows], len(rows), is_real=True)


def distillation_set(
    teacher: Teacher, levels: np.ndarray, epochs: float, deadline: float | None
) -> TrainingSet:
    """Return synthetic rows with the teacher's answers."""
    n_rows = _DISTILLED_EPOCH_ROWS
    return synthetic_set(teacher.predict, levels, epochs, n_rows, deadline, teacher.groups)


def synthetic_set(
    teacher: Answers,
    levels: np.ndarray,
    epochs: float,
    epoch_rows: int,
    deadline: float | None,
    groups: Groups | None = None,
) -> TrainingSet:
    """Return enough rows for `epochs`, invented from `levels`, and what `teacher` says of them."""
    row_bytes = levels.shape[1] + teacher(levels[:1]).nbytes
    n_rows = max(1_024, round(epochs * epoch_rows / _PASSES))
    pool = synthetic_rows(levels, min(n_rows, _MOST_ROWS, _MOST_BYTES // row_bytes), groups)
    answers = []
    for start in range(0, len(pool), _CHUNK_ROWS):
        answers.append(teacher(pool[start : start + _CHUNK_ROWS]))
        if is_late(deadline):
            break
    D = np.concatenate(answers)
    return TrainingSet(pool[: len(D)], D, epoch_rows, is_real=False)
