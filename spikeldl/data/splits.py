"""Folds whose held-out rows are as new to the model as the rows to come."""

import numpy as np

# A class is starved where the rows left for training hold less than this much of its fair share.
_LEAST_FAIR_SHARE = 0.5


def assign_folds(
    D: np.ndarray,
    n_folds: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Return each row's fold, (n,), from 0. No fold is empty, and the last suits a single split.

    There are `n_folds`, or as many as there are groups or different times if those are fewer.

    Parameters
    ----------
    D
        (n, L) distributions, with NaN for missing labels. The folds get a like share of each label.
    groups
        (n,) subjects, sessions or devices, each of which stays whole. They win over `times`.
    times
        (n,) moments. Each fold is then a stretch of time, and the last is the latest.
    """
    mass, rng = np.nan_to_num(D), np.random.default_rng(seed)
    if groups is not None and len(np.unique(groups)) > 1:
        return _by_group(mass, np.unique(groups, return_inverse=True)[1], n_folds, rng)
    top = np.where(mass.any(axis=1), mass.argmax(axis=1), -1)
    if times is not None and np.ptp(times) > 0:
        return _by_time(mass, top, np.asarray(times), n_folds)
    folds = np.empty(len(D), np.int64)
    folds[np.lexsort((rng.random(len(D)), top))] = np.arange(len(D)) % n_folds
    return folds


def _by_group(
    mass: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal the groups out, largest first, each to the fold that most lacks what it holds."""
    sizes = np.bincount(groups)
    loads = np.column_stack([sizes, *(np.bincount(groups, label) for label in mass.T)])
    loads = loads / np.maximum(loads.sum(axis=0), 1e-12)
    loads[:, 0] *= np.sqrt(mass.shape[1])  # Size counts as much as all the labels together.
    n_folds = min(n_folds, len(sizes))
    held, fold_of = np.zeros((n_folds, loads.shape[1])), np.empty(len(sizes), np.int64)
    # The jitter lets another seed deal another hand.
    for group in np.argsort(-np.linalg.norm(loads, axis=1) * rng.uniform(0.8, 1.2, len(sizes))):
        fold_of[group] = np.argmin(held @ loads[group])
        held[fold_of[group]] += loads[group]
    # The last fold must not be the one that takes a class with it.
    starves = held[:, 1:].max(axis=1) > 1 - _LEAST_FAIR_SHARE * (1 - 1 / n_folds)
    places = np.argsort(np.lexsort((rng.random(n_folds), ~starves)))
    return places[fold_of[groups]]


def _by_time(mass: np.ndarray, top: np.ndarray, times: np.ndarray, n_folds: int) -> np.ndarray:
    folds = _stretches(times, n_folds)
    n_folds = int(folds.max()) + 1
    held = np.array([mass[folds == fold].sum(axis=0) for fold in range(n_folds)])
    left = held.sum(axis=0) - held.max(axis=0)
    starved = left < _LEAST_FAIR_SHARE * (1 - 1 / n_folds) * held.sum(axis=0)
    # One activity after another: each stretch would test a single class, or one never seen.
    bouts = np.count_nonzero(np.diff(top[np.argsort(times, kind="stable")])) + 1
    is_class = mass.max(axis=1)[top >= 0].min(initial=1) == 1
    if is_class and bouts < n_folds * mass.shape[1]:
        starved[:] = True
    for label in np.flatnonzero(starved):
        if (rows := np.flatnonzero(top == label)).size:
            own = _stretches(times[rows], n_folds)
            # A class with too few rows for every fold still has its latest in the last.
            folds[rows] = own + n_folds - 1 - own.max() if own.any() else 0
    folds = np.unique(folds, return_inverse=True)[1]
    return folds if folds.any() else _stretches(times, n_folds)


def _stretches(times: np.ndarray, n_folds: int) -> np.ndarray:
    """Cut into stretches of about as many rows. Rows of one moment stay together."""
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = (np.cumsum(counts) - counts / 2) / len(times)
    stretch = (middles * n_folds).astype(np.int64) if len(counts) > n_folds else middles
    return np.unique(stretch, return_inverse=True)[1][moment]
