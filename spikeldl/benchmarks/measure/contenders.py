"""Export a run's models as the files that will be timed, and score them on held-out rows."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikeldl import metrics
from spikeldl.benchmarks.results import Model, Name
from spikeldl.export import export
from spikeldl.network import Affine, Network, measure_activity
from spikeldl.runs.reading import Trained
from spikeldl.runtime import Predictor

# Enough rows that a processor cannot learn their branches, and few enough to stay in its cache.
TIMED_ROWS = 512
KL_GROUPS = 20
# Far above any current that a neuron's inputs can take away.
_SATURATING_BIAS = 1e4


@dataclass(frozen=True)
class Entry:
    path: Path
    model: Model | None = None


def export_contenders(
    trained: Trained, folder: Path, precision: str, static_rows: int | None
) -> dict[Name, Entry]:
    """Write each contender into `folder`. All are folded and pass through the same exporter."""
    recipes: dict[Name, tuple[Network, Network, str, str]] = {
        "snn": (trained.snn, trained.holdout_snn, precision, "count"),
        "snn-stepwise": (trained.snn, trained.holdout_snn, precision, "stepwise"),
        "mlp": (trained.mlp, trained.holdout_mlp, "float16", "count"),
        "mlp-int8": (trained.mlp, trained.holdout_mlp, "int8", "count"),
    }
    if static_rows:
        del recipes["mlp-int8"]
    entries: dict[Name, Entry] = {}
    for name, (network, holdout, stored_as, schedule) in recipes.items():
        path = folder / f"{name}.onnx"
        export(holdout, path, stored_as, schedule, static_rows=static_rows)
        Q = Predictor(path, "onnx").predict(trained.X)
        export(network, path, stored_as, schedule, static_rows=static_rows)
        entries[name] = Entry(path, _describe(trained, network, stored_as, schedule, Q))
    if not static_rows:
        entries["snn-dense"] = Entry(folder / "snn-dense.onnx")
        export(always_firing(trained.snn), entries["snn-dense"].path, precision)
    if trained.backbone:
        entries["backbone"] = Entry(trained.backbone)
    return entries


def always_firing(network: Network) -> Network:
    """Return `network` with every neuron firing: the same kernel, with nothing to skip."""
    layers = tuple(
        replace(layer, affine=Affine(layer.affine.weight, layer.affine.bias + _SATURATING_BIAS))
        for layer in network.layers
    )
    return replace(network, layers=layers)


def _describe(
    trained: Trained, network: Network, precision: str, schedule: str, Q: np.ndarray
) -> Model:
    activity = measure_activity(network, trained.X[:TIMED_ROWS], schedule)
    scores = metrics.score(trained.D, Q, network.schema)
    groups = np.array_split(np.arange(len(Q)), min(KL_GROUPS, len(Q)))
    return Model(
        precision,
        network.widths,
        network.n_steps,
        activity.firing_share,
        activity.spikes,
        activity.synaptic_ops,
        activity.multiply_adds,
        {name: value for name, value in scores.items() if math.isfinite(value)},
        [metrics.kl(trained.D[rows], Q[rows]) for rows in groups],
    )
