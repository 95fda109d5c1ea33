"""Categories and gaps as plain numbers, for methods that know neither."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spikeldl.schema import Schema


@dataclass(frozen=True, eq=False)
class PlainFeatures:
    """One 0/1 column for each name of a category. A gap becomes the median, and sets a flag."""

    schema: Schema
    medians: np.ndarray  # Of the training rows, for each of `schema.gaps`.

    @classmethod
    def fit(cls, X: np.ndarray, schema: Schema) -> Self:
        filled = (column[~np.isnan(column)] for column in X[:, list(schema.gaps)].T)
        return cls(schema, np.array([np.median(one) if one.size else 0 for one in filled], X.dtype))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the numeric features, then the names of each category, then the flags."""
        categories, gaps = self.schema.categories, list(self.schema.gaps)
        if not categories and not gaps:
            return X
        flags, filled = np.isnan(X[:, gaps]), X.copy()
        filled[:, gaps] = np.where(flags, self.medians, X[:, gaps])
        names = [X[:, [at]] == np.arange(len(of)) for at, of in categories.items()]
        return np.hstack([np.delete(filled, list(categories), axis=1), *names, flags])
