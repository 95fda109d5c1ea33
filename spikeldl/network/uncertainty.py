"""The plain numpy statement of what an `Uncertainty` says about predicted distributions."""

import numpy as np

from spikeldl.network.parts import ODDS_FLOOR, Uncertainty

COVERAGE = 0.9


def log_odds(Q: np.ndarray) -> np.ndarray:
    return np.log((Q + ODDS_FLOOR) / (1 + ODDS_FLOOR - Q))


def ramps(knots: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """Return (n, L, K - 1): how far each degree has come from each knot to the next, 0 to 1."""
    return np.clip((log_odds(Q)[..., None] - knots[:-1]) / np.diff(knots), 0, 1)


def spread(uncertainty: Uncertainty, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the standard deviation, and the low and high ends of the interval, each (n, L)."""
    curves = uncertainty.curves
    logs = ramps(uncertainty.knots, Q) @ np.diff(curves, axis=0) + curves[0] + uncertainty.offsets
    deviation, below, above = np.moveaxis(np.exp(logs), 2, 0)
    return deviation, np.maximum(Q - below, 0), np.minimum(Q + above, 1)
