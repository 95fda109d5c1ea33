"""Fit an `Uncertainty` to answers on rows that their model did not learn from."""

import numpy as np
import torch
from torch import Tensor

from spikeldl.network import Uncertainty
from spikeldl.network.uncertainty import COVERAGE, log_odds, ramps

# With fewer, even the largest error seen is exceeded more than one time in ten.
_FEWEST_ROWS = 9
_N_KNOTS, _N_ITERATIONS = 5, 25
_FITTED_CELLS, _FEWEST_FITTED_ROWS = 2**13, 64
# Ranks about this near to the coverage share the gradient of its quantile.
_RANK_BLUR = 0.04
# Width alone would give the hardest cells up. So a miss costs this much for each unit of distance.
_MISS_COST = 4.0
# Reach that clipping cuts off still costs this share, or it would have no gradient.
_CLIPPED_COST = 0.02
_CURVE_PENALTY, _LABEL_PENALTY = 3.0, 10.0
_OPTIMISM = 0.2
# Of the mean squared error, added to every cell's: a rare large error may not have been seen.
_LEAST_VARIANCE = 0.01
_TINY = 1e-6


def fit_uncertainty(Q: np.ndarray, D: np.ndarray) -> Uncertainty | None:
    """Return the narrowest intervals about the answers `Q` that cover each label of `D`.

    NaN in `D` marks an unobserved label. Too few rows give None.
    """
    errors = D - Q
    if len(D) < _FEWEST_ROWS or np.count_nonzero(np.isfinite(errors)) < 2 * _FEWEST_ROWS:
        return None
    if is_one_hot(D):
        return _for_classes(Q[D == 1], D.shape[1])
    knots = np.quantile(log_odds(Q), np.linspace(0.01, 0.99, _N_KNOTS)) + 0.01 * np.arange(_N_KNOTS)
    some = slice(None, None, -(-len(Q) // max(_FITTED_CELLS // Q.shape[1], _FEWEST_FITTED_ROWS)))
    basis = ramps(knots, Q) - 0.5
    rises, offsets = _fit_shape(basis[some], Q[some], errors[some])
    _, below, above = np.moveaxis(np.exp(basis @ rises + offsets), 2, 0)
    offsets[:, 1:] += np.log(_thresholds(np.maximum(-errors / below, errors / above)))[:, None]
    curves = np.vstack([np.zeros(3), rises.cumsum(axis=0)]) - rises.sum(axis=0) / 2
    return Uncertainty(knots, curves, offsets)


def is_one_hot(D: np.ndarray) -> bool:
    return bool((D == 1).any() and np.isin(D[~np.isnan(D)], (0, 1)).all())


def _fit_shape(
    basis: np.ndarray, answers: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rise of each curve between knots, (K - 1, 3), and the offsets, (L, 3).

    The deviation maximises a normal likelihood. The interval minimises its width once it has been
    stretched to the coverage, so its scale is left open.
    """
    is_seen = np.isfinite(errors)
    unit = float(np.sqrt(np.nanmean(np.square(errors)))) + _TINY
    counts = np.maximum(is_seen.sum(axis=0), 1)
    # Labels lie along the rows here, since sorting is fastest so.
    ramp, Q, error, seen = (
        torch.tensor(np.swapaxes(each, 0, 1), dtype=torch.float32).contiguous()
        for each in (basis, answers, np.nan_to_num(errors) / unit, is_seen)
    )
    ranks = (torch.arange(len(errors)) + 0.5) / torch.from_numpy(counts)[:, None]
    blur = (-0.5 * ((1 - ranks - COVERAGE) / _RANK_BLUR) ** 2).softmax(1)
    outward, room = torch.stack([-error, error]), torch.stack([Q, 1 - Q]) / unit
    squared = error.square() + _LEAST_VARIANCE
    start = 0.5 * (((squared * seen).sum(1) + 0.1) / (seen.sum(1) + 0.1)).log()
    rises = torch.zeros(3, _N_KNOTS - 1, requires_grad=True)
    shared = torch.zeros(3, 1, requires_grad=True)
    own = torch.zeros(3, len(Q), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [rises, shared, own], max_iter=_N_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        curves = (rises @ ramp.flatten(0, 1).T).view(3, *Q.shape)
        logs = (curves + (shared + own + start)[..., None]).clamp(-15, 15)
        log_loss = logs[0] + 0.5 * squared * (-2 * logs[0]).exp()
        reach = logs[1:].exp()
        scores = (outward / reach).amax(0).sort(descending=True).values
        reach = reach * (blur * scores).sum(1, keepdim=True)
        width = torch.lerp(reach.minimum(room), reach, _CLIPPED_COST)
        cost = ((width + _MISS_COST * (outward - reach).relu()) * seen).sum()
        penalty = _CURVE_PENALTY * rises.square().sum() + _LABEL_PENALTY * own.square().sum()
        total = (cost + _TINY).log() + ((log_loss * seen).sum() + penalty) / seen.sum()
        total.backward()
        return total

    optimiser.step(loss)
    offsets = (shared + own + start).detach().numpy().T + np.log(unit)
    return rises.detach().numpy().T, offsets


def _thresholds(scores: np.ndarray) -> np.ndarray:
    """Return, for each label, the score that a new row stays within at the coverage."""
    columns = [column[np.isfinite(column)] for column in scores.T]
    pooled = np.concatenate(columns)
    # The shape was fitted to these very cells, which flatters it.
    level = COVERAGE + _OPTIMISM / len(pooled) ** 0.5
    # Weibull's rank, p(n + 1), is the one that allows for the new row.
    found = [
        np.quantile(column if len(column) >= _FEWEST_ROWS else pooled, level, method="weibull")
        for column in columns
    ]
    return np.maximum(found, _TINY)


def _for_classes(true_degrees: np.ndarray, n_labels: int) -> Uncertainty:
    """Return intervals that reach 0 and 1, each unless the answer rules it out.

    The truth is 0 or 1, so the narrowest intervals would all be points, which say nothing.
    """
    rare = np.quantile(true_degrees, 1 - COVERAGE, method="weibull")
    doubt = float(np.clip(rare, 1e-4, 1 - COVERAGE))
    half = np.unique([0, 1e-3, 1e-2, 0.99 * doubt, doubt, 0.25]).astype(np.float64)
    half = half[np.r_[np.diff(log_odds(half)) > 1e-4, True]]
    q = np.r_[half, 0.5, 1 - half[::-1]]
    is_open = np.r_[half > 0.995 * doubt, np.ones(len(half) + 1, bool)]
    sizes = np.column_stack([np.sqrt(q * (1 - q) + 1e-4), is_open[::-1], is_open])
    return Uncertainty(log_odds(q), np.log(sizes + 1e-9), np.zeros((n_labels, 3)))
