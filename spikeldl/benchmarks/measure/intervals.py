"""95% intervals across rounds, and what counts as a significant difference."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

# Rounds cannot see a bias that lasts the whole run, such as where a process's memory happens to
# lie. So a difference must clear this share as well as its interval.
MARGIN = 0.02


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float
    margin: float = MARGIN

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def side(self) -> Literal["below", "above", "level"]:
        """Say where a ratio lies against 1."""
        if self.high < 1 / (1 + self.margin):
            return "below"
        return "above" if self.low > 1 + self.margin else "level"


def mean_interval(values: ArrayLike) -> Interval:
    """Return the mean of one or more values, with Student's interval."""
    values = np.asarray(values, dtype=float)
    mean, n = float(values.mean()), len(values)
    half = _t(n) * float(values.std(ddof=1)) / math.sqrt(n) if n > 1 else math.inf
    return Interval(mean, mean - half, mean + half)


def ratio_interval(tops: ArrayLike, bottoms: ArrayLike) -> Interval | None:
    """Return the ratio of two paired means with Fieller's interval, or None without two pairs.

    The interval holds each r for which a paired t-test finds top − r·bottom no different from
    zero. It is unbounded where the bottom may itself be zero, as an idle-subtracted energy may.
    """
    pairs = np.array([tops, bottoms], dtype=float)
    n = pairs.shape[1]
    if n < 2 or not (pairs.mean(axis=1) > 0).all():
        return None
    top, bottom = pairs.mean(axis=1)
    (top_error, joint), (_, bottom_error) = np.cov(pairs / bottom) * _t(n) ** 2 / n
    ratio, certainty = float(top / bottom), 1 - bottom_error
    if certainty <= 0:
        return Interval(ratio, 0.0, math.inf)
    centre = float((ratio - joint) / certainty)
    half = math.sqrt(max(centre**2 - (ratio**2 - top_error) / certainty, 0))
    return Interval(ratio, max(centre - half, 0.0), centre + half)


def _t(n: int) -> float:
    return float(stdtrit(n - 1, 0.975))
