"""Judge a fitted estimator's 90% intervals on test rows, beside intervals of constant width."""

from typing import Any

import numpy as np
from scipy.stats import spearmanr

from spikeldl.network.uncertainty import COVERAGE, spread


def judge_intervals(model: Any, X: np.ndarray, D: np.ndarray) -> dict[str, float]:
    """Return coverages and mean widths over the observed cells, and a rank correlation.

    The constant interval has one width for each label, is centred on the answer, is clipped to
    [0, 1], and is calibrated on the rows that the model's own was. The correlation is Spearman's,
    between a row's mean standard deviation and its mean absolute error.
    """
    Q, is_seen = model.predict(X), ~np.isnan(D)
    deviation, low, high = spread(model.network_.uncertainty, Q)
    answers, truth = model.calibration_
    reach = np.nanquantile(np.abs(truth - answers), COVERAGE, axis=0, method="weibull")
    ends = {"": (low, high), "constant_": (np.maximum(Q - reach, 0), np.minimum(Q + reach, 1))}
    found = {}
    for prefix, (low, high) in ends.items():
        found[f"{prefix}coverage"] = float(((low <= D) & (high >= D))[is_seen].mean())
        found[f"{prefix}width"] = float((high - low)[is_seen].mean())
    rows = is_seen.any(axis=1)
    by_row = deviation[rows].mean(axis=1), np.nanmean(np.abs(D - Q)[rows], axis=1)
    return found | {"row_correlation": float(spearmanr(*by_row).statistic)}
