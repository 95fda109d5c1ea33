"""Split a data set, and fit and score one method on one split."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from spikeldl import metrics
from spikeldl.benchmarks.accuracy.contenders import EXPORTED, Hiding, MethodSpec
from spikeldl.data import Dataset
from spikeldl.data.checks import has_labels
from spikeldl.data.plain import PlainFeatures
from spikeldl.data.splits import assign_folds
from spikeldl.errors import DataError, SettingError, SpikeLDLError
from spikeldl.train.methods.logical import to_logical

Scores = dict[str, float]
_Answers = tuple[np.ndarray, list[np.ndarray], float]  # The truth, each fold's answer, CPU seconds.

# torch's random state and the thread limits belong to the whole process, and a Dask worker
# may run several tasks in threads.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Splits:
    """Repeat r has the seed `seed + r`. See `fold_numbers`."""

    n_folds: int = 10
    first: int | None = None  # Run only this many folds of each repeat.
    n_repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        bounds = {
            "folds": (self.n_folds, 2, 10**6),
            "first": (1 if self.first is None else self.first, 1, self.n_folds),
            "repeats": (self.n_repeats, 1, 1000),
            "seed": (self.seed, 0, 2**31),
        }
        for name, (value, least, most) in bounds.items():
            if not least <= value <= most:
                raise SettingError(f"--{name} is {value}. Give {least} to {most:,}.")


@dataclass(frozen=True, eq=False)
class Fold:
    dataset: Dataset
    contender: MethodSpec
    n_folds: int  # 1 for label enhancement, which recovers the rows that it is given.
    index: int
    seed: int


def plan_folds(dataset: Dataset, contender: MethodSpec, splits: Splits) -> list[Fold]:
    """Return the folds of one method on one data set."""
    n_folds, first = (1, 1) if contender.enhances else (splits.n_folds, splits.first)
    if len(dataset.X) < n_folds:
        raise DataError(
            f"{dataset.name} has {len(dataset.X)} rows, too few for {n_folds} folds. Lower --folds."
        )
    folds = []
    for seed in range(splits.seed, splits.seed + splits.n_repeats):
        n_made = 1 if contender.enhances else fold_numbers(dataset, n_folds, seed).max() + 1
        indices = range(min(first or n_folds, n_made))
        folds += [Fold(dataset, contender, n_folds, index, seed) for index in indices]
    return folds


def fold_numbers(dataset: Dataset, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold: by whole groups, by stretches of time, or else as the papers do."""
    if dataset.groups is not None or dataset.times is not None:
        return assign_folds(dataset.D, n_folds, dataset.groups, dataset.times, seed)
    numbers = np.empty(len(dataset.X), np.int64)
    for number, (_, test) in enumerate(
        KFold(n_folds, shuffle=True, random_state=seed).split(numbers)
    ):
        numbers[test] = number
    return numbers


def group_by_fit(folds: Sequence[Fold]) -> list[list[Fold]]:
    """Gather the folds that differ only in what happens after the fit."""
    groups: dict[object, list[Fold]] = {}
    digest = cache(joblib.hash)
    for fold in folds:
        contender = fold.contender
        # Only exported methods have a step after the fit, and others may not be hashable.
        fit = digest(contender.estimator) if contender.name in EXPORTED else contender
        method = fit, contender.hiding, contender.fixed_seed
        split = id(fold.dataset), fold.n_folds, fold.index, fold.seed
        groups.setdefault((method, split), []).append(fold)
    return list(groups.values())


def score_folds(folds: Sequence[Fold]) -> list[tuple[Scores, float]]:
    """Fit once for a group from `group_by_fit`. Return each fold's metrics and the CPU seconds.

    A fit runs on one thread, so that its result does not depend on where it runs.
    """
    fold = folds[0]
    estimator = clone(fold.contender.estimator)
    if not fold.contender.fixed_seed:
        seeds = [key for key in estimator.get_params() if key.endswith("random_state")]
        estimator.set_params(**dict.fromkeys(seeds, fold.seed))
    run = _recover if fold.contender.enhances else _cross_validate
    try:
        with _ONE_AT_A_TIME, threadpool_limits(1), _without_notes():
            truth, answers, fit_cpu_s = run(folds, estimator)
        return [(metrics.score(truth, Q, fold.dataset.schema), fit_cpu_s) for Q in answers]
    except SpikeLDLError as error:
        raise type(error)(f"{fold.contender.title} on {fold.dataset.name}: {error}") from error


def hide_labels(
    X: np.ndarray, D: np.ndarray, hiding: Hiding, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return training rows, or their numbers, with the chosen shares of their labels set to NaN."""
    rng, D = np.random.default_rng(seed), D.copy()
    D[rng.permutation(len(D))[: round(hiding.missing_rows * len(D))]] = np.nan
    if hiding.missing_cells:
        D.flat[rng.permutation(D.size)[: round(hiding.missing_cells * D.size)]] = np.nan
    kept = has_labels(D) if hiding.drop_unlabelled else slice(None)
    return X[kept], D[kept]


def _cross_validate(folds: Sequence[Fold], estimator: BaseEstimator) -> _Answers:
    fold, contenders = folds[0], [each.contender for each in folds]
    dataset, contender = fold.dataset, fold.contender
    X, D = dataset.X, dataset.D
    held_out = fold_numbers(dataset, fold.n_folds, fold.seed) == fold.index
    training, test = np.flatnonzero(~held_out), np.flatnonzero(held_out & ~np.isnan(D).any(axis=1))
    if not len(test):
        raise DataError(f"fold {fold.index + 1} has no row with every label. Lower --folds.")
    training, seen = hide_labels(training, D[training], contender.hiding, fold.seed + fold.index)
    known: dict[str, object] = {
        name: values[training]
        for name, values in (("groups", dataset.groups), ("times", dataset.times))
        if values is not None and has_fit_parameter(estimator, name)
    }
    if is_exported := contender.name in EXPORTED:
        from spikeldl.benchmarks.accuracy.exported import least_work, predict_through_file

        known["schema"] = dataset.schema
        estimator = least_work(estimator, [each.name for each in contenders])
    else:
        X = PlainFeatures.fit(X[training], dataset.schema).transform(X)
    start = time.process_time()
    estimator.fit(X[training], seen, **known)
    fit_cpu_s = time.process_time() - start
    if is_exported:
        answers = [predict_through_file(c, estimator, X[training], X[test]) for c in contenders]
    else:
        answers = [estimator.predict(X[test])]
    return D[test], answers, fit_cpu_s


def _recover(folds: Sequence[Fold], estimator: BaseEstimator) -> _Answers:
    fold = folds[0]
    complete = ~np.isnan(fold.dataset.D).any(axis=1)
    X, D = fold.dataset.X[complete], fold.dataset.D[complete]
    X = PlainFeatures.fit(X, fold.dataset.schema).transform(X)
    start = time.process_time()
    recovered = estimator.fit_transform(X, to_logical(D))
    return D, [recovered], time.process_time() - start


@contextmanager
def _without_notes() -> Iterator[None]:
    """Keep each fit's running commentary out of a sweep's progress. Warnings still show."""
    logger = logging.getLogger("spikeldl.train")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
