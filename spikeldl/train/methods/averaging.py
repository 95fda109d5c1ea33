"""Methods that average training distributions: all of them, neighbours, or tree leaves."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from spikeldl.errors import DataError, SettingError
from spikeldl.train.fit.validation import mean_distribution
from spikeldl.train.methods.base import Method, lift_zeros
from spikeldl.train.methods.scaling import Scaling

# The search is exact, so its time is the product of the rows. This many pairs take minutes.
MAX_PAIRS = 10**11


@dataclass(eq=False, repr=False)
class TrainingMean(Method):
    """Predicts the mean training distribution for every row."""

    reads_unobserved = True

    def _fit(self, X: np.ndarray, D: np.ndarray) -> None:
        self.mean_ = mean_distribution(D)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return np.tile(self.mean_, (len(X), 1))


@dataclass(eq=False, repr=False)
class AAkNN(Method):
    """The mean distribution of the nearest rows, by Euclidean distance on unscaled features."""

    n_neighbors: int = 5

    def _fit(self, X: np.ndarray, D: np.ndarray) -> None:
        # The fast distance formula cancels badly far from the origin.
        self.centre_ = X.mean(axis=0, dtype=np.float64)
        self.model_ = KNeighborsRegressor(min(self.n_neighbors, len(X))).fit(X - self.centre_, D)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        if len(X) * self.model_.n_samples_fit_ > MAX_PAIRS:
            raise DataError(
                f"AA-kNN would compare {len(X):,} rows with {self.model_.n_samples_fit_:,} each, "
                f"but its limit is {MAX_PAIRS:,} pairs. Use fewer rows, or extra-trees."
            )
        return self.model_.predict(X - self.centre_)


@dataclass(eq=False, repr=False)
class ExtraTreesLDL(Method):
    """Extremely randomised trees that regress the degrees. A split tries 8 features or more."""

    n_estimators: int = 200
    min_samples_leaf: int = 3
    max_features: float = 0.33
    random_state: int | None = 0

    def _fit(self, X: np.ndarray, D: np.ndarray) -> None:
        if not 0 < self.max_features <= 1:
            raise SettingError(f"max_features is {self.max_features}. Give a share up to 1.")
        # Trees take a column whose range is below 1e-7 for a constant.
        self.scaling_, self.mean_ = Scaling.of(X), D.mean(axis=0)
        n_tried = max(round(self.max_features * X.shape[1]), min(X.shape[1], 8))
        trees = ExtraTreesRegressor(**self.get_params() | {"max_features": n_tried})
        self.model_ = trees.fit(self.scaling_(X), D)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return lift_zeros(self.model_.predict(self.scaling_(X)), self.mean_)
