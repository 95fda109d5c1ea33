"""The ten metrics of S-LDL's Table 5, and those for classes and ordered values.

Each takes the truth `D` and the prediction `Q`, both (n, L), and returns the mean over rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spikeldl.errors import DataError
from spikeldl.schema import Schema

# Degrees are raised to this before a logarithm or a division, as in published LDL tables.
FLOOR = float(np.finfo(np.float64).eps)


def chebyshev(D: ArrayLike, Q: ArrayLike) -> float:
    """Largest absolute difference."""
    D, Q = _pair(D, Q)
    return float(np.abs(D - Q).max(axis=1).mean())


def clark(D: ArrayLike, Q: ArrayLike) -> float:
    """Euclidean norm of |d − q| / (d + q). A shared zero adds nothing."""
    return float(np.linalg.norm(_relative_gaps(D, Q), axis=1).mean())


def canberra(D: ArrayLike, Q: ArrayLike) -> float:
    """Sum of |d − q| / (d + q). A shared zero adds nothing."""
    return float(_relative_gaps(D, Q).sum(axis=1).mean())


def kl(D: ArrayLike, Q: ArrayLike) -> float:
    """KL(truth‖prediction) in nats. A predicted zero costs about 36·d, not infinity."""
    D, Q = (np.clip(side, FLOOR, 1) for side in _pair(D, Q))
    return float((D * np.log(D / Q)).sum(axis=1).mean())


def cosine(D: ArrayLike, Q: ArrayLike) -> float:
    """Cosine of the angle between the rows."""
    return _mean_cosine(*_pair(D, Q))


def intersection(D: ArrayLike, Q: ArrayLike) -> float:
    """Sum of min(d, q)."""
    return float(np.minimum(*_pair(D, Q)).sum(axis=1).mean())


def spearman(D: ArrayLike, Q: ArrayLike) -> float:
    """Correlation of average ranks. A constant row ranks nothing and scores 0."""
    D, Q = _pair(D, Q)
    middle = (D.shape[1] + 1) / 2
    return _mean_cosine(_ranks(D) - middle, _ranks(Q) - middle)


def kendall(D: ArrayLike, Q: ArrayLike) -> float:
    """Kendall's tau-b. A constant row ranks nothing and scores 0."""
    # Ranks as small integers, one label a row, make the L² comparisons cheap.
    first, second = (np.array(2 * _ranks(side).T, np.int32, order="C") for side in _pair(D, Q))
    agreement, untied_first, untied_second = np.zeros((3, first.shape[1]))
    for label in range(1, len(first)):
        a, b = np.sign(first[:label] - first[label]), np.sign(second[:label] - second[label])
        agreement += np.einsum("ji,ji->i", a, b)
        untied_first += np.einsum("ji,ji->i", a, a)
        untied_second += np.einsum("ji,ji->i", b, b)
    return float((agreement / np.sqrt(np.maximum(untied_first * untied_second, 1))).mean())


def zero_one_loss(D: ArrayLike, Q: ArrayLike) -> float:
    """Share of rows whose top labels differ. Among tied labels the first is the top one."""
    D, Q = _pair(D, Q)
    return float((D.argmax(axis=1) != Q.argmax(axis=1)).mean())


def error_probability(D: ArrayLike, Q: ArrayLike) -> float:
    """One minus the true degree of the predicted top label."""
    D, Q = _pair(D, Q)
    return float(1 - D[np.arange(len(D)), Q.argmax(axis=1)].mean())


def accuracy(D: ArrayLike, Q: ArrayLike) -> float:
    """Share of rows whose top labels agree."""
    return 1 - zero_one_loss(D, Q)


def auc(D: ArrayLike, Q: ArrayLike) -> float:
    """Area under the ROC curve, each class against the rest, averaged over the classes present.

    It is NaN where all rows have one class.
    """
    D, Q = _pair(D, Q)
    members = D.argmax(axis=1) == np.arange(D.shape[1])[:, None]
    sizes = members.sum(axis=1)
    pairs = sizes * (len(D) - sizes)
    if not pairs.any():
        return float("nan")
    wins = (_ranks(Q.T) * members).sum(axis=1) - sizes * (sizes + 1) / 2
    return float((wins[pairs > 0] / pairs[pairs > 0]).mean())


def mae(D: ArrayLike, Q: ArrayLike, values: ArrayLike) -> float:
    """Mean absolute error of the expected value, where label j stands for `values[j]`."""
    D, Q = _pair(D, Q)
    return float(np.abs((D - Q) @ np.asarray(values)).mean())


def epsilon_error(D: ArrayLike, Q: ArrayLike, values: ArrayLike) -> float:
    """1 − exp(−(x − μ)² / 2σ²): x is the predicted mean; μ and σ describe the true distribution."""
    D, Q = _pair(D, Q)
    values = np.asarray(values, dtype=np.float64)
    mean = D @ values
    variance = (D * (values - mean[:, None]) ** 2).sum(axis=1)
    return float(1 - np.exp(-((Q @ values - mean) ** 2) / (2 * variance + FLOOR)).mean())


METRICS: dict[str, Callable[[ArrayLike, ArrayLike], float]] = {
    metric.__name__: metric
    for metric in (
        chebyshev,
        clark,
        canberra,
        kl,
        cosine,
        intersection,
        spearman,
        kendall,
        zero_one_loss,
        error_probability,
    )
}
TASK_METRICS = ("accuracy", "auc", "mae", "epsilon_error")
HIGHER_IS_BETTER = frozenset({"cosine", "intersection", "spearman", "kendall", "accuracy", "auc"})


def score(
    D: ArrayLike, Q: ArrayLike, schema: Schema | None = None, recorded: ArrayLike | None = None
) -> dict[str, float]:
    """Return the ten metrics by name, and those of the `schema`'s task.

    `recorded` holds the rows' ordered values, where some may lie beyond the labels' range.
    """
    D, Q = _pair(D, Q)
    scores = {name: metric(D, Q) for name, metric in METRICS.items()}
    if schema and schema.task == "classes":
        scores |= {"accuracy": accuracy(D, Q), "auc": auc(D, Q)}
    if schema and schema.label_values:
        values = schema.label_values
        scores |= {"mae": mae(D, Q, values), "epsilon_error": epsilon_error(D, Q, values)}
        if recorded is not None:
            scores["mae"] = float(np.abs(Q @ values - np.asarray(recorded)).mean())
    return scores


@dataclass(frozen=True)
class ByClass:
    counts: list[int]
    recalls: list[float | None]  # None for a class with no rows.
    confusion: list[list[int]]  # A row for each true class, a column for each predicted one.


def by_class(D: ArrayLike, Q: ArrayLike) -> ByClass:
    """Count the rows of each top label, and what each is taken for."""
    D, Q = _pair(D, Q)
    n_labels = D.shape[1]
    pairs = D.argmax(axis=1) * n_labels + Q.argmax(axis=1)
    confusion = np.bincount(pairs, minlength=n_labels**2).reshape(n_labels, n_labels).tolist()
    recalls = [row[at] / sum(row) if any(row) else None for at, row in enumerate(confusion)]
    return ByClass(list(map(sum, confusion)), recalls, confusion)


def _pair(D: ArrayLike, Q: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    D, Q = (np.atleast_2d(np.asarray(side, dtype=np.float64)) for side in (D, Q))
    if D.shape != Q.shape or D.ndim != 2 or not D.size:
        raise DataError(
            f"The truth has shape {D.shape} and the prediction {Q.shape}. "
            "Give both the same rows and labels, and at least one of each."
        )
    for name, side in (("truth", D), ("prediction", Q)):
        if not np.isfinite(side).all():
            row = np.argwhere(~np.isfinite(side))[0, 0] + 1
            raise DataError(f"Row {row} of the {name} is not finite. Score complete rows only.")
    return D, Q


def _relative_gaps(D: ArrayLike, Q: ArrayLike) -> np.ndarray:
    D, Q = (np.clip(side, FLOOR, 1) for side in _pair(D, Q))
    return np.abs(D - Q) / (D + Q)


def _mean_cosine(A: np.ndarray, B: np.ndarray) -> float:
    lengths = np.linalg.norm(A, axis=1) * np.linalg.norm(B, axis=1)
    return float(((A * B).sum(axis=1) / np.maximum(lengths, FLOOR)).mean())


def _ranks(values: np.ndarray) -> np.ndarray:
    """Rank each row from 1, with ties at their average. Devices have no SciPy to do this."""
    order = values.argsort(axis=1)
    starts = np.diff(np.take_along_axis(values, order, axis=1), axis=1, prepend=-np.inf) > 0
    runs = starts.cumsum() - 1
    places = np.tile(np.arange(1, values.shape[1] + 1), len(values))
    averages = np.bincount(runs, places) / np.bincount(runs)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, averages[runs].reshape(values.shape), axis=1)
    return ranks
