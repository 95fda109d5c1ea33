"""The scikit-learn estimators: the spiking IDR model, and the MLP that it is measured against."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from spikeldl import metrics
from spikeldl.data import model_features, model_labels
from spikeldl.formats import PathLike
from spikeldl.network import Network, simulate
from spikeldl.schema import Schema
from spikeldl.train.fit.calibration import calibration_rows
from spikeldl.train.fit.pipeline import Fit, finished_models, run_stages
from spikeldl.train.fit.summary import summarise
from spikeldl.train.fit.task import Task, make_task
from spikeldl.train.optim.loop import seed_of, seeded
from spikeldl.train.optim.progress import Progress


@dataclass(eq=False, repr=False, kw_only=True)
class _IDREstimator(BaseEstimator):
    _is_spiking: ClassVar[bool]

    preset: str = "auto"
    width: int | None = None
    depth: int | None = None
    projection: int | None = None
    max_kb: float | None = None
    epochs: int | None = None
    time_budget: float | None = None
    loss: str = "kl"
    n_subtasks: int | None = None
    warm_start: PathLike | Network | None = None
    distil: bool | None = None
    teacher: PathLike | None = None
    balance: bool = False
    augment: str | None = None
    output: str | None = None
    key_width: int | None = None
    lookup: bool = True
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    loss_weight: float | None = None
    l1_weight: float | None = None
    prior_weight: float | None = None
    perceptual_weight: float | None = None
    device: str = "auto"
    progress: bool = False
    random_state: int | None = 0

    def fit(
        self,
        X: ArrayLike,
        D: ArrayLike,
        schema: Schema | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from features (n, P) and distributions (n, L).

        NaN in `D` marks an unobserved label, and a row of NaN an unlabelled row. Validation holds
        whole `groups` out, or else stretches of `times`. After Ctrl-C the estimator holds its best
        model so far, and the interrupt goes on to the caller.
        """
        return self._fit(X, D, schema, False, groups, times, sample_weight)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the (n, L) distributions, as the exported model will give them."""
        check_is_fitted(self)
        return simulate(self.network_, model_features(X, self.network_.schema, self.n_features_in_))

    def score(self, X: ArrayLike, D: ArrayLike) -> float:
        """Return minus the mean KL, so that model selection, which maximises, lowers KL."""
        Q = self.predict(X)
        return -metrics.kl(model_labels(D, self.network_.schema), Q)

    def _fit(
        self,
        X: Any,
        D: Any,
        schema: Schema | None,
        with_rival: bool,
        groups: Any = None,
        times: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        # A grid search passes NumPy's numbers, which JSON cannot hold.
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params(deep=False).items()
        }
        task = make_task(X, D, schema, settings, groups, times, sample_weight)
        task = replace(task, spiking=self._is_spiking, with_rival=with_rival)
        seed, fit, is_interrupted = seed_of(self.random_state), None, True
        with seeded(seed), closing(Progress(self.progress)) as progress:
            try:
                for fit in run_stages(task, progress):  # noqa: B007 (the last one is kept)
                    pass
                is_interrupted = False
            finally:
                if fit is not None:
                    self._keep(fit, task, {"seed": seed, "interrupted": is_interrupted})
        return self

    def _keep(self, fit: Fit, task: Task, facts: dict[str, Any]) -> None:
        holdout, final = finished_models(fit, task)
        network = final.snn if self._is_spiking else final.mlp
        if network is None:
            return
        self.network_, self.ann_network_, self.mlp_network_ = network, final.ann, final.mlp
        self.n_features_in_ = network.n_features
        self.holdout_, self.validation_ = holdout, fit.validation
        like = holdout.snn or holdout.mlp or network
        self.calibration_ = calibration_rows(network, like, task, fit.split, fit.teacher)
        facts |= {"preset": self.preset, "n_rows": len(task.X), "balanced": self.balance}
        facts["foreign_teacher"] = task.teacher is not None
        self.summary_ = facts | summarise(fit, holdout, final)


@dataclass(eq=False, repr=False, kw_only=True)
class SpikingLDL(_IDREstimator):
    """The IDR model: trained as an ANN, converted to a spiking network, and thinned out.

    A setting left at None is the preset's to choose. docs/training.md describes them all.

    Attributes
    ----------
    network_ : Network
        The spiking network, ready for `spikeldl.export.export`.
    ann_network_ : Network
        The ANN that it was converted from.
    summary_ : dict
        What was chosen and why, with scores and costs on validation rows.
    """

    _is_spiking: ClassVar[bool] = True

    mode: str = "99.9%"
    n_steps: int | None = None
    views: bool = False
    graph: str | None = None
    accuracy_budget: float = 0.03

    def fit_with_baseline(
        self, X: ArrayLike, D: ArrayLike, schema: Schema | None = None, **row_facts: Any
    ) -> Self:
        """As `fit`, and find the cheapest MLP that is as accurate, as `mlp_network_`."""
        return self._fit(X, D, schema, True, **row_facts)


@dataclass(eq=False, repr=False, kw_only=True)
class BaselineMLP(_IDREstimator):
    """`SpikingLDL`'s recipe with no spikes, no activity penalty and no graph."""

    _is_spiking: ClassVar[bool] = False
