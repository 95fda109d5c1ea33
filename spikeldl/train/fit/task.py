"""Check an estimator's settings and data, and make one value of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from spikeldl.data import training_data
from spikeldl.data.checks import check_rows, has_labels
from spikeldl.errors import DataError, SettingError
from spikeldl.network import Network
from spikeldl.runtime.foreign import ForeignModel
from spikeldl.schema import Schema
from spikeldl.train.fit.warm_start import load_start
from spikeldl.train.losses import LOSSES
from spikeldl.train.optim.loop import choose_device
from spikeldl.train.recipe import Recipe, check_settings, make_recipe


@dataclass(frozen=True, eq=False)
class Task:
    """The checked data of a fit, and what is wanted of it."""

    X: np.ndarray
    D: np.ndarray
    weights: np.ndarray
    schema: Schema
    recipe: Recipe
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    spiking: bool = True
    with_rival: bool = False
    start: Network | None = None
    teacher: ForeignModel | None = None
    device: torch.device | str = "cpu"
    rival_recipe: Recipe | None = None  # Where `recipe` would not train a small MLP well.


def make_task(
    X: Any,
    D: Any,
    schema: Schema | None,
    settings: dict[str, Any],
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
) -> Task:
    """Refuse what cannot be trained, before any time is spent."""
    check_settings(settings)
    if settings["loss"] not in LOSSES:
        raise SettingError(f"Unknown loss {settings['loss']!r}. Choose one of {', '.join(LOSSES)}.")
    device = choose_device(settings["device"])
    settings = {"graph": "none"} | settings
    start = None if settings["warm_start"] is None else load_start(settings["warm_start"])
    if start is not None:
        settings |= _shape_of(start, settings)
    X, D, schema = training_data(X, D, schema)
    weights = _weights(sample_weight, len(D))
    if not weights.all():
        D = np.where(weights[:, None] > 0, D, np.float32("nan"))
    is_labelled = has_labels(D)
    check_rows(X, D, n_labelled := int(is_labelled.sum()))
    if settings["balance"]:
        mass = np.nan_to_num(D)
        weights = weights * (mass @ (1 / np.maximum(weights @ mass, weights.mean())))
    weights = np.where(is_labelled, weights / weights[is_labelled].mean(), 1).astype(np.float32)

    teacher = None
    if settings["teacher"] is not None:
        if settings["distil"] is False:
            raise SettingError("A teacher was given, but distilling is off. Leave one of them out.")
        teacher = ForeignModel(settings["teacher"], X.shape[1], schema.label_names)
        settings["distil"] = True
    recipe = make_recipe(settings, n_labelled, X.shape[1], D.shape[1])
    rival_recipe = None
    if settings["preset"] == "paper":
        kept = {name: settings[name] for name in ("epochs", "time_budget")}
        rival_recipe = make_recipe(kept, n_labelled, X.shape[1], D.shape[1])
    if groups is not None:
        groups = np.unique(_one_for_each_row(groups, len(X), "groups"), return_inverse=True)[1]
    if times is not None:
        times = np.unique(_one_for_each_row(times, len(X), "times"), return_inverse=True)[1]
    return Task(
        X,
        D,
        weights,
        schema,
        recipe,
        groups,
        times,
        start=start,
        teacher=teacher,
        device=device,
        rival_recipe=rival_recipe,
    )


def _one_for_each_row(values: Any, n_rows: int, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (n_rows,):
        raise DataError(
            f"{name} has shape {values.shape}. Give one value for each of {n_rows} rows."
        )
    if len(missing := np.flatnonzero((values != values) | (values == None))):  # noqa: E711
        raise DataError(
            f"{name} has no value for row {missing[0] + 1}. Fill it in or drop the row."
        )
    return values


def _weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _one_for_each_row(sample_weight, n_rows, "sample_weight")
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("sample_weight holds something other than numbers from 0. Correct it.")
    return weights.astype(np.float64)


def _shape_of(start: Network, settings: dict[str, Any]) -> dict[str, int]:
    projection = start.projection.n_out if start.projection else 0
    shape = {"width": start.widths[0], "depth": len(start.widths), "projection": projection}
    for name, size in shape.items():
        if settings[name] not in (None, size):
            raise SettingError(
                f"The warm start has {name} {size}, not {settings[name]}. Leave {name} out."
            )
    return (
        shape if settings["key_width"] is not None else shape | {"key_width": start.head.key_width}
    )
