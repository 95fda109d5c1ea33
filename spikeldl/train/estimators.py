"""The scikit-learn estimators: the spiking IDR model, and the MLP that it is measured against."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from spikeldl import metrics
from spikeldl.data import check_distributions, check_features
from spikeldl.data.checks import check_rows, frame_columns
from spikeldl.errors import DataError, SettingError
from spikeldl.formats import PathLike
from spikeldl.limits import MAX_ROWS, check_limit
from spikeldl.network import Network, simulate
from spikeldl.schema import Schema
from spikeldl.train.fit.pipeline import Fit, run_stages, salvage
from spikeldl.train.fit.summary import summarise
from spikeldl.train.fit.warm_start import load_start
from spikeldl.train.losses import LOSSES
from spikeldl.train.optim.loop import choose_device, seed_of, seeded
from spikeldl.train.recipe import check_settings, make_recipe


@dataclass(eq=False, repr=False, kw_only=True)
class _IDREstimator(BaseEstimator):
    _is_spiking: ClassVar[bool]

    preset: str = "auto"
    width: int | None = None
    depth: int | None = None
    epochs: int | None = None
    time_budget: float | None = None
    loss: str = "kl"
    n_subtasks: int | None = None
    warm_start: PathLike | Network | None = None
    distil: bool | None = None
    augment: str | None = None
    output: str | None = None
    key_width: int | None = None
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

    def fit(self, X: ArrayLike, D: ArrayLike, schema: Schema | None = None) -> Self:
        """Learn from features (n, P) and distributions (n, L).

        NaN in `D` marks an unobserved label, and a row of NaN an unlabelled row. After Ctrl-C the
        estimator holds its best model so far, and the interrupt goes on to the caller.
        """
        return self._fit(X, D, schema, baseline=not self._is_spiking)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the (n, L) distributions, as the exported model will give them."""
        check_is_fitted(self)
        names = self.network_.schema.feature_names
        return simulate(self.network_, check_features(X, self.n_features_in_, names))

    def score(self, X: ArrayLike, D: ArrayLike) -> float:
        """Return minus the mean KL, so that model selection, which maximises, lowers KL."""
        return -metrics.kl(D, self.predict(X))

    def _fit(self, X: Any, D: Any, schema: Schema | None, *, baseline: bool) -> Self:
        # A grid search passes NumPy's numbers, which JSON cannot hold.
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params(deep=False).items()
        }
        check_settings(settings)
        if self.loss not in LOSSES:
            raise SettingError(f"Unknown loss {self.loss!r}. Choose one of {', '.join(LOSSES)}.")
        device = choose_device(self.device)
        start = None if self.warm_start is None else load_start(self.warm_start)
        if start is not None:
            settings |= _shape_of(start, settings)
        X, D, schema = _check_data(X, D, schema)
        n_labelled = int((~np.isnan(D)).any(axis=1).sum())
        check_rows(X, D, n_labelled)
        recipe = make_recipe(settings, n_labelled, X.shape[1], D.shape[1])
        seed = seed_of(self.random_state)
        fit, is_interrupted = None, True
        stages = run_stages(
            X,
            D,
            schema,
            recipe,
            spiking=self._is_spiking,
            baseline=baseline,
            device=device,
            progress=self.progress,
            start=start,
        )
        with seeded(seed):
            try:
                for fit in stages:  # noqa: B007 (the last one is kept)
                    pass
                is_interrupted = False
            finally:
                if fit is not None:
                    self._keep(fit, seed, is_interrupted)
        return self

    def _keep(self, fit: Fit, seed: int, is_interrupted: bool) -> None:
        holdout, final = fit.holdout, fit.refitted if fit.refitted.ann else fit.holdout
        if is_interrupted:
            holdout, final = salvage(fit, spiking=self._is_spiking)
        network = final.snn if self._is_spiking else final.mlp
        if network is None:
            return
        self.network_, self.ann_network_, self.mlp_network_ = network, final.ann, final.mlp
        self.n_features_in_ = network.n_features
        self.holdout_, self.validation_ = holdout, fit.validation
        summary = summarise(fit, holdout, final) | {"interrupted": is_interrupted}
        self.summary_ = {"preset": self.preset, "seed": seed, **summary}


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

    def fit_with_baseline(self, X: ArrayLike, D: ArrayLike, schema: Schema | None = None) -> Self:
        """As `fit`, and train an MLP of the same shape on the same rows, as `mlp_network_`."""
        return self._fit(X, D, schema, baseline=True)


@dataclass(eq=False, repr=False, kw_only=True)
class BaselineMLP(_IDREstimator):
    """`SpikingLDL`'s recipe with no spikes and no graph. `key_width=0` also drops the attention."""

    _is_spiking: ClassVar[bool] = False


def _check_data(X: Any, D: Any, schema: Schema | None) -> tuple[np.ndarray, np.ndarray, Schema]:
    feature_names, label_names = frame_columns(X), frame_columns(D)
    X, D = check_features(X, training=True), check_distributions(D, allow_missing=True)
    check_limit("X", len(X), MAX_ROWS, "rows")
    if schema is None:
        schema = Schema(tuple(label_names)) if label_names else Schema.unnamed(D.shape[1])
        schema = replace(schema, feature_names=tuple(feature_names) if feature_names else None)
    named = len(schema.label_names), len(schema.feature_names or X.T)
    if named != (D.shape[1], X.shape[1]):
        raise DataError(
            f"The schema names {named[0]} labels and {named[1]} features, but the data has "
            f"{D.shape[1]} and {X.shape[1]}. Give one name for each column."
        )
    return X, D, schema


def _shape_of(start: Network, settings: dict[str, Any]) -> dict[str, int]:
    shape = {"width": start.widths[0], "depth": len(start.widths)}
    for name, size in shape.items():
        if settings[name] not in (None, size):
            raise SettingError(
                f"The warm start has {name} {size}, not {settings[name]}. Leave {name} out."
            )
    return shape
