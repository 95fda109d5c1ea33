"""Run every method on every data set, through joblib, keeping each fold as it finishes."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config
from tqdm import tqdm

from spikeldl.benchmarks.accuracy.contenders import MethodSpec, make_contender
from spikeldl.benchmarks.accuracy.folds import (
    Fold,
    Scores,
    Splits,
    group_by_fit,
    plan_folds,
    score_folds,
)
from spikeldl.benchmarks.accuracy.store import FoldStore
from spikeldl.benchmarks.accuracy.summary import Result, choose_rivals, summarise
from spikeldl.data import Dataset
from spikeldl.errors import SettingError, needs_extra
from spikeldl.formats import PathLike

logger = logging.getLogger(__name__)


def evaluate(
    datasets: Sequence[Dataset],
    methods: Sequence[str | MethodSpec] = ("snn",),
    splits: Splits | None = None,
    *,
    against: str | None = None,
    cache: PathLike | None = None,
    fresh: bool = False,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Result]:
    """Return one result for each data set and method, in that order.

    Parameters
    ----------
    methods
        Each as `NAME` or `NAME:setting=value,...`.
    against
        The method that the others are tested against. By default a method with subtasks meets
        its plain form, and any other the first method.
    cache
        A folder for finished folds, which later sweeps reuse unless `fresh`.
    n_jobs
        Local processes; by default one for each core.
    scheduler
        The address of a Dask scheduler, whose workers then run the folds.
    """
    contenders = [make_contender(m) if isinstance(m, str) else m for m in methods]
    _check_sweep(datasets, contenders, n_jobs)
    rivals = choose_rivals([contender.title for contender in contenders], against)
    plans = [[plan_folds(d, c, splits or Splits()) for c in contenders] for d in datasets]
    folds = [fold for by_method in plans for plan in by_method for fold in plan]

    store = None if cache is None else FoldStore(cache)
    done = {f: kept for f in folds if (kept := store.get(f))} if store and not fresh else {}
    if store and done:
        logger.info("Reusing %d of %d folds from %s.", len(done), len(folds), store.folder)
    waiting = [fold for fold in folds if fold not in done]
    try:
        for fold, outcome in _run(waiting, n_jobs, scheduler) if waiting else ():
            done[fold] = outcome
            if store:
                store.put(fold, *outcome)
    except BrokenExecutor as error:
        raise SettingError("A worker was killed, probably for memory. Lower --jobs.") from error
    finally:
        if store and 0 < len(done) < len(folds):
            logger.info("%d of %d folds are finished and kept.", len(done), len(folds))

    results = []
    for dataset, by_method in zip(datasets, plans, strict=True):
        outcomes = {plan[0].contender.title: [done[fold] for fold in plan] for plan in by_method}
        results += summarise(dataset.name, outcomes, rivals)
    return results


def _check_sweep(
    datasets: Sequence[Dataset], contenders: Sequence[MethodSpec], n_jobs: int | None
) -> None:
    titles = {"data set": [d.name for d in datasets], "method": [c.title for c in contenders]}
    for kind, names in titles.items():
        if not names:
            raise SettingError(f"Give at least one {kind}.")
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise SettingError(f"The {kind} {twice} is given twice. Give each a name of its own.")
    if len({contender.enhances for contender in contenders}) > 1:
        raise SettingError(
            "Label enhancement is scored on the rows that it was given, so it cannot be ranked "
            "with methods that predict new rows. Evaluate the two kinds separately."
        )
    if n_jobs is not None and n_jobs < 1:
        raise SettingError(f"--jobs is {n_jobs}. Give 1 or more.")
    for dataset in datasets:
        if dataset.groups is not None:
            n_groups = len(np.unique(dataset.groups))
            logger.info("%s: each of its %d groups is held out whole.", dataset.name, n_groups)
        elif dataset.times is not None:
            logger.info("%s: each fold holds out stretches of time.", dataset.name)
        if n_partial := int(np.isnan(dataset.D).any(axis=1).sum()):
            logger.info("%s: %d rows lack labels and are not scored.", dataset.name, n_partial)


def _run(
    folds: list[Fold], n_jobs: int | None, scheduler: str | None
) -> Iterator[tuple[Fold, tuple[Scores, float]]]:
    groups = group_by_fit(folds)
    with _workers(min(n_jobs or cpu_count(), len(groups)), scheduler):
        # One fit a batch, so that each is kept as soon as it is finished.
        parallel = Parallel(return_as="generator_unordered", batch_size=1)
        finished = parallel(delayed(_numbered)(*pair) for pair in enumerate(groups))
        for number, outcomes in tqdm(finished, "Fits", len(groups), leave=False, disable=None):
            yield from zip(groups[number], outcomes, strict=True)


def _numbered(number: int, folds: list[Fold]) -> tuple[int, list[tuple[Scores, float]]]:
    return number, score_folds(folds)


def _workers(n_jobs: int, scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return parallel_config(n_jobs=n_jobs)
    with needs_extra("cluster"):
        from spikeldl.benchmarks.accuracy.cluster import on_cluster

    return on_cluster(scheduler)
