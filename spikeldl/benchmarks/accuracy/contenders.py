"""A method as a sweep sees it: an estimator, and the labels that are hidden from it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator

from spikeldl import train
from spikeldl.errors import SettingError
from spikeldl.network.integer import SCHEDULES
from spikeldl.train.methods.catalogue import (
    ENHANCERS,
    PREDICTORS,
    configure,
    look_up,
    make_method,
    parse_method,
)
from spikeldl.train.recipe import check_settings

# Scored through an exported file. name: estimator
EXPORTED = dict.fromkeys(("snn", "ann", "converted"), "SpikingLDL") | {"mlp": "BaselineMLP"}
NAMES = EXPORTED | PREDICTORS | ENHANCERS
_CONVERSION = ("mode", "n_steps")


@dataclass(frozen=True)
class Hiding:
    """What is taken from the training labels. Test labels are never touched."""

    missing_rows: float = 0.0
    missing_cells: float = 0.0
    drop_unlabelled: bool = False

    def __post_init__(self) -> None:
        for name in ("missing_rows", "missing_cells"):
            share = getattr(self, name)
            if not (isinstance(share, Real) and 0 <= float(share) < 1):
                raise SettingError(f"{name} is {share!r}. Give a share from 0 to below 1.")
        if not isinstance(self.drop_unlabelled, bool):
            raise SettingError(f"drop_unlabelled is {self.drop_unlabelled!r}. Give true or false.")


@dataclass(frozen=True, eq=False)
class MethodSpec:
    title: str  # As the user wrote it.
    name: str
    estimator: BaseEstimator
    hiding: Hiding
    export_options: dict[str, Any]  # What acts after the fit, so that methods can share one.
    fixed_seed: bool  # The settings name a random_state, which the sweep's seed must not replace.

    @property
    def enhances(self) -> bool:
        return self.name in ENHANCERS


def make_contender(text: str, training: dict[str, Any] | None = None, **hiding: Any) -> MethodSpec:
    """Build `NAME:setting=value,...`, whose settings win over `hiding` and over `training`.

    `training` holds keywords of `SpikingLDL`. It applies to the `EXPORTED` methods only.
    """
    name, settings = parse_method(text)
    look_up(NAMES, name, "method")
    hidden = Hiding(**hiding | _take(settings, *vars(Hiding())))
    export_options = {}
    if name in EXPORTED:
        export_options = _take(settings, "precision", "schedule")
        if name == "converted":
            given = training or {}
            export_options |= _take(dict(given), *_CONVERSION) | _take(settings, *_CONVERSION)
        estimator = _exported_estimator(name, training or {}, settings, export_options)
    else:
        estimator = make_method(name, **settings)
    if name in ENHANCERS and hidden != Hiding():
        raise SettingError(f"{name} needs every label. Do not hide labels from it.")
    return MethodSpec(text, name, estimator, hidden, export_options, "random_state" in settings)


def _exported_estimator(
    name: str, training: dict[str, Any], settings: dict[str, Any], export_options: dict[str, Any]
) -> BaseEstimator:
    """Check every setting now, and not after minutes of other folds. This loads torch and onnx."""
    from spikeldl.export import PRECISIONS
    from spikeldl.train.fit.warm_start import load_start

    for key, choices in (("precision", PRECISIONS), ("schedule", SCHEDULES)):
        look_up(dict.fromkeys(choices), export_options.get(key, choices[0]), key)
    check_settings(export_options)
    estimator = getattr(train, EXPORTED[name])()
    shared = {key: value for key, value in training.items() if key in estimator.get_params()}
    check_settings(configure(estimator, name, shared | settings).get_params())
    if estimator.warm_start is not None:
        # Read now, so that a kept fold depends on its content and a cluster needs no copy.
        estimator.warm_start = load_start(estimator.warm_start)
    return estimator


def _take(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: settings.pop(key) for key in keys if key in settings}
