"""The validation rows, and how models are compared on them."""

from dataclasses import dataclass

import numpy as np

from spikeldl.network import Network, simulate

_FLOOR = 1e-9
# With this many validation rows, their labels count as much as the teacher's answers.
_EVEN_ROWS = 2_000
_FEWEST_GROUPS = 4


def observed_kl(D: np.ndarray, Q: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the mean KL(D‖Q), where a row's unobserved labels count as one label."""
    return float(np.average(_kl_by_row(D, Q), weights=weights))


def _kl_by_row(D: np.ndarray, Q: np.ndarray) -> np.ndarray:
    hidden, known = np.isnan(D), np.nan_to_num(D).astype(np.float64)
    rest = np.maximum(1 - known.sum(axis=1), 0) * hidden.any(axis=1)
    truth, guess = np.column_stack([known, rest]), np.column_stack([Q, (Q * hidden).sum(axis=1)])
    return (truth * np.log((truth + _FLOOR) / (guess + _FLOOR))).sum(axis=1)


def mean_distribution(D: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the mean of each label's observed degrees, scaled to sum to one."""
    weights = np.ones(len(D)) if weights is None else weights.astype(np.float64)
    mean = weights @ np.nan_to_num(D) / np.maximum(weights @ ~np.isnan(D), _FLOOR)
    return (mean + _FLOOR) / (mean + _FLOOR).sum()


@dataclass(frozen=True, eq=False)
class Validation:
    """Validation rows, with the answers of the training mean and of the teacher, if any."""

    X: np.ndarray
    D: np.ndarray
    weights: np.ndarray
    mean: np.ndarray  # (L,)
    teacher_answers: np.ndarray | None = None  # (n, L)
    groups: np.ndarray | None = None  # (n,)

    def kl(self, Q: np.ndarray) -> float:
        """Return the KL of the answers `Q`, or of one answer for all rows."""
        return observed_kl(self.D, np.broadcast_to(Q, self.D.shape), self.weights)

    def risk(self, network: Network) -> float:
        """Return an estimate of the KL on new rows that is steadier than `kl`, for comparisons.

        A few hundred labels are too noisy to show a difference of 1%. The distance from the
        teacher's answers is not, and adds to the teacher's own KL if those are right on average.
        """
        Q, answers = simulate(network, self.X), self.teacher_answers
        if answers is None:
            return self.kl(Q)
        expected = self.kl(answers) + observed_kl(answers, Q, self.weights)
        trust = len(Q) / (len(Q) + _EVEN_ROWS)
        return trust * self.kl(Q) + (1 - trust) * expected

    def is_clearly_worse(self, Q: np.ndarray, other: np.ndarray, allowed_kl: float = 0) -> bool:
        """Return whether the answers `Q` lose more than `allowed_kl` on `other`, beyond chance."""
        ours, theirs = (_kl_by_row(self.D, np.broadcast_to(A, self.D.shape)) for A in (Q, other))
        excess = (ours - theirs) * self.weights / self.weights.mean()
        deviations = excess - excess.mean()
        if self.groups is not None and len(np.unique(self.groups)) >= _FEWEST_GROUPS:
            # The rows of one group err together.
            deviations = np.bincount(self.groups, deviations)
        return bool(excess.mean() - 2 * np.linalg.norm(deviations) / len(excess) > allowed_kl)

    def stake(self, risk: float) -> float:
        """Return what tolerances are shares of: about a model's KL.

        It is less where the model gains little on the mean, since a loss that looks small as a
        share of KL would use a weak signal up. It is more where next to no KL is left.
        """
        gain = max(self.kl(self.mean) - risk, 0.02 * risk)
        return max(min((gain * risk) ** 0.5, risk), 0.05 * gain, _FLOOR)
