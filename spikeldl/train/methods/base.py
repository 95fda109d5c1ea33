"""What every comparison method shares: checked input, checked settings and a score."""

import logging
import math
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from spikeldl import metrics
from spikeldl.data import check_distributions, check_features, model_labels
from spikeldl.data.checks import check_rows, frame_columns
from spikeldl.errors import DataError, SettingError
from spikeldl.limits import MAX_WIDTH
from spikeldl.schema import Schema

logger = logging.getLogger(__name__)

_MAY_BE_ZERO = ("n_subtasks", "random_state")
_MOST = {
    "random_state": 2**32 - 1,
    "width": MAX_WIDTH,
    "depth": 10,
    "n_trees": 100,
    "n_estimators": 10_000,
}


class Method(BaseEstimator):
    """Base of the predictors. A subclass is a dataclass of settings, with `_fit` and `_predict`."""

    reads_unobserved: ClassVar[bool] = False

    def fit(self, X: ArrayLike, D: ArrayLike) -> Self:
        """Learn from features (n, P) and distributions (n, L). All-NaN rows of `D` are left out."""
        check_settings(self)
        names, label_names = frame_columns(X), frame_columns(D)
        X, D = check_features(X, training=True), check_distributions(D, allow_missing=True)
        unobserved = np.isnan(D)
        labelled = ~unobserved.all(axis=1)
        check_rows(X, D, int(labelled.sum()))
        if unobserved[labelled].any() and not self.reads_unobserved:
            row = np.argmax(labelled & unobserved.any(axis=1)) + 1
            raise DataError(
                f"Row {row} has unobserved labels, which {type(self).__name__} cannot learn from. "
                "Use incomldl, a deep method such as s-incomldl, or snn; or fill in the cells."
            )
        if not labelled.all():
            logger.info("%s leaves out %d unlabelled rows.", type(self).__name__, (~labelled).sum())
            X, D = X[labelled], D[labelled]
        self.n_features_in_, self.feature_names_ = X.shape[1], names
        self.schema_ = Schema(tuple(label_names)) if label_names else Schema.unnamed(D.shape[1])
        self._fit(X, D)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return one distribution for each row of `X`. A data frame is matched by name."""
        check_is_fitted(self)
        X = check_features(X, self.n_features_in_, self.feature_names_)
        Q = self._predict(X).astype(np.float64)
        return checked_output(self, Q / Q.sum(axis=1, keepdims=True))

    def score(self, X: ArrayLike, D: ArrayLike) -> float:
        """Return minus the mean KL, so that model selection, which maximises, lowers KL."""
        Q = self.predict(X)
        return -metrics.kl(model_labels(D, self.schema_), Q)

    def _fit(self, X: np.ndarray, D: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def lift_zeros(Q: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Raise each degree to a twentieth of its label's `mean`, since KL punishes a zero."""
    Q = np.maximum(Q, mean / 20 + 1e-6)
    return Q / Q.sum(axis=1, keepdims=True)


def checked_output(method: BaseEstimator, Q: np.ndarray) -> np.ndarray:
    """Return `Q` if it is finite."""
    if not np.isfinite(Q).all():
        raise SettingError(f"{method} diverged. Use settings nearer to the defaults.")
    return Q


def check_settings(method: Any) -> None:
    """Hold each setting of a dataclass to its annotation. No number here may be negative."""
    for field in fields(method):
        value, kinds = getattr(method, field.name), get_args(field.type) or (field.type,)
        if value is None and type(None) in kinds:
            continue
        if int in kinds:
            least = 0 if field.name in _MAY_BE_ZERO else 1
            most = _MOST.get(field.name, 10**6)
            fits = isinstance(value, Integral) and least <= int(value) <= most
            wanted = f"a count from {least}, at most {most:,}"
        elif float in kinds:
            fits, wanted = (
                isinstance(value, Real) and 0 <= float(value) < math.inf,
                "a number from 0",
            )
        else:
            fits, wanted = isinstance(value, kinds[0]), f"a {kinds[0].__name__}"
        if not fits:
            raise SettingError(
                f"{type(method).__name__}'s {field.name} is {value!r}. Give {wanted}."
            )
