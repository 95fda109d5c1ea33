"""Validation rows, and how models are compared on them."""

from dataclasses import dataclass

import numpy as np
import torch

from spikeldl.network import Network, simulate

_FLOOR = 1e-9
# With this many validation rows, their labels count as much as the teacher's answers.
_EVEN_ROWS = 1_000
_MOST_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers. The first fold is held out for validation."""

    labelled: np.ndarray
    folds: list[np.ndarray]  # Places in `labelled`.
    held: np.ndarray
    known: np.ndarray  # The labelled rows that are not held.
    kept: np.ndarray  # All rows that are not held.


def hold_out(D: np.ndarray, n_folds: int) -> Split:
    labelled = np.flatnonzero(~np.isnan(D).all(axis=1))
    folds = make_folds(D[labelled], n_folds, torch.randperm(len(labelled)).numpy())
    held, known = labelled[folds[0]], np.delete(labelled, folds[0])
    return Split(labelled, folds, held, known, np.delete(np.arange(len(D)), held))


def make_folds(D: np.ndarray, n_folds: int, shuffled: np.ndarray) -> list[np.ndarray]:
    """Deal the `shuffled` row numbers into folds, each top label evenly. Large folds are cut."""
    order = shuffled[np.nan_to_num(D).argmax(axis=1)[shuffled].argsort(kind="stable")]
    stride = max(min(n_folds, len(D) // 2), len(D) // _MOST_ROWS)
    return [np.sort(order[start::stride]) for start in range(min(n_folds, stride))]


def observed_kl(D: np.ndarray, Q: np.ndarray) -> float:
    """Return the mean KL(D‖Q), where a row's unobserved labels count as one label."""
    hidden, known = np.isnan(D), np.nan_to_num(D).astype(np.float64)
    rest = np.maximum(1 - known.sum(axis=1), 0) * hidden.any(axis=1)
    truth, guess = np.column_stack([known, rest]), np.column_stack([Q, (Q * hidden).sum(axis=1)])
    return float((truth * np.log((truth + _FLOOR) / (guess + _FLOOR))).sum(axis=1).mean())


def mean_distribution(D: np.ndarray) -> np.ndarray:
    """Return the mean of each label's observed degrees, scaled to sum to one."""
    mean = np.nansum(D, axis=0, dtype=np.float64) / np.maximum((~np.isnan(D)).sum(axis=0), 1)
    return (mean + _FLOOR) / (mean + _FLOOR).sum()


@dataclass(frozen=True, eq=False)
class Validation:
    """Validation rows, with the answers of the training mean and of the teacher, if any."""

    X: np.ndarray
    D: np.ndarray
    mean: np.ndarray  # (L,)
    teacher_answers: np.ndarray | None = None  # (n, L)

    @classmethod
    def of(cls, X: np.ndarray, D: np.ndarray, split: Split) -> "Validation":
        return cls(X[split.held], D[split.held], mean_distribution(D[split.known]))

    def kl(self, network: Network) -> float:
        """Return the network's KL on the validation rows."""
        return observed_kl(self.D, simulate(network, self.X))

    def risk(self, network: Network) -> float:
        """Return an estimate of the KL on new rows that is steadier than `kl`, for comparisons.

        A few hundred labels are too noisy to show a difference of 1%. The distance from the
        teacher's answers is not, and adds to the teacher's own KL if those are right on average.
        """
        Q = simulate(network, self.X)
        if self.teacher_answers is None:
            return observed_kl(self.D, Q)
        expected = observed_kl(self.D, self.teacher_answers) + observed_kl(self.teacher_answers, Q)
        trust = len(Q) / (len(Q) + _EVEN_ROWS)
        return trust * observed_kl(self.D, Q) + (1 - trust) * expected

    def stake(self, risk: float) -> float:
        """Return what tolerances are shares of: a model's KL, or its gain on the mean if less.

        A weak signal would be used up by a loss that looks small as a share of KL.
        """
        gain = observed_kl(self.D, np.broadcast_to(self.mean, self.D.shape)) - risk
        return min(max(gain, 0.02 * risk), risk)
