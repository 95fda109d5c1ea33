"""What a model learns from: real rows, or synthetic rows with a teacher's answers."""

from dataclasses import dataclass

import numpy as np

from spikeldl.train.fit.rows import Rows
from spikeldl.train.optim.clock import is_late
from spikeldl.train.teacher import Teacher, synthetic_rows

_MOST_BYTES = 2**28
_MOST_ROWS = 300_000
_CHUNK_ROWS = 8_192
# How often a student sees each synthetic row. Making more gains little.
_PASSES = 4
# An epoch of distillation has this many rows for each real one, within these bounds.
_EPOCH_ROWS_PER_ROW, _EPOCH_ROWS = 8, (2_048, 5_120)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    levels: np.ndarray  # (n, I) uint8
    D: np.ndarray  # (n, L). Only real rows can have NaN.
    epoch_rows: int
    real: Rows | None = None  # The same rows, if they are real.


def real_set(rows: Rows) -> TrainingSet:
    """Return those of `rows` that have labels."""
    rows = rows if rows.is_labelled.all() else rows[rows.is_labelled]
    return TrainingSet(rows.levels, rows.D, len(rows), rows)


def synthetic_set(
    teacher: Teacher,
    rows: Rows,
    epochs: float,
    deadline: float | None,
    epoch_rows: int | None = None,
) -> TrainingSet:
    """Return enough rows for `epochs`, made from `rows`, and what `teacher` says of them."""
    epoch_rows = epoch_rows or int(np.clip(_EPOCH_ROWS_PER_ROW * len(rows), *_EPOCH_ROWS))
    row_bytes = rows.levels[0].nbytes + rows.D[0].nbytes
    n_rows = min(max(1_024, round(epochs * epoch_rows / _PASSES)), _MOST_ROWS)
    pool = synthetic_rows(rows, min(n_rows, _MOST_BYTES // row_bytes), teacher.neighbourhoods)
    answers = []
    for start in range(0, len(pool), _CHUNK_ROWS):
        answers.append(teacher.predict(pool[start : start + _CHUNK_ROWS]))
        if is_late(deadline):
            break
    D = np.concatenate(answers)
    return TrainingSet(pool[: len(D)], D, epoch_rows)
