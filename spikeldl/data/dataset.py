"""Rows of features with their label distributions."""

from dataclasses import dataclass

import numpy as np

from spikeldl.errors import DataError
from spikeldl.schema import Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    X: np.ndarray  # (n, P) float32; a category's code; NaN only in `schema.gaps`
    D: np.ndarray  # (n, L) float32; NaN where a label is unobserved, all NaN if unlabelled
    schema: Schema
    groups: np.ndarray | None = None  # (n,) int64: the subject, session or device of each row
    times: np.ndarray | None = None  # (n,) float64

    def __post_init__(self) -> None:
        if self.D.shape != (len(self.X), len(self.schema.label_names)):
            raise DataError(
                f"{self.name} has {len(self.X)} rows of features and "
                f"{len(self.schema.label_names)} label names, but labels of shape {self.D.shape}. "
                "Give one row of labels for each row of features."
            )
