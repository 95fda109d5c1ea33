"""A network as integer products, the form that the simulator and every engine run.

Sums of small integers are exact in any order. So a row's spikes do not depend on its batch, the
engine or the CPU. An int8 MLP has the same form, with activations of up to 127 for counts.
"""

from dataclasses import dataclass

import numpy as np

from spikeldl.errors import SettingError
from spikeldl.network.parts import PROJECTED_MEAN, TOP_LEVEL, Affine, Encoding, Network
from spikeldl.schema import Schema

SCHEDULES = ("count", "stepwise")
TOP_WEIGHT = 127
START_POTENTIAL = 0.5
_SMALLEST_STEP = 1e-20  # For a neuron whose weights are all zero.


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """current = (input @ weight.T)·gain + bias + shortcut·(input two back), in float32."""

    weight: np.ndarray  # (n_out, n_in) int8
    gain: np.ndarray  # (n_out,)
    bias: np.ndarray  # (n_out,), or (n_steps, n_out) where each step sees its own view
    shortcut: np.ndarray | None = None  # (n_out,)


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """All that an engine needs.

    The projection gives clip(floor(current), 0, TOP_LEVEL). Under `count` a trunk layer gives
    clip(floor(current), 0, `top`): its current is its charge after all steps, starting potential
    included. Under `stepwise` it is the current of one step. The readout gives its current.
    """

    encoding: Encoding
    projection: IntegerLayer | None
    trunk: tuple[IntegerLayer, ...]
    readout: IntegerLayer
    key_width: int
    output: str
    schema: Schema
    n_steps: int | None  # None for an MLP, whose schedule is `count`.
    schedule: str
    views: np.ndarray | None = None  # Only under `stepwise`.
    densities: tuple[float, ...] | None = None  # As in `Network`.

    @property
    def top(self) -> int:
        return self.n_steps or TOP_LEVEL

    @property
    def widths(self) -> list[int]:
        return [len(layer.gain) for layer in self.trunk]

    @property
    def n_labels(self) -> int:
        return len(self.schema.label_names)


def on_grid(
    weight: np.ndarray, top: int = TOP_WEIGHT, smallest_step: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 weights within ±`top`, and the size of one step for each output."""
    peak = np.abs(weight).max(axis=1).astype(np.float64)
    step = np.maximum(peak / top, np.maximum(smallest_step, _SMALLEST_STEP))
    return np.rint(weight / step[:, None]).astype(np.int8), step


def check_schedule(schedule: str) -> None:
    if schedule not in SCHEDULES:
        raise SettingError(f"Unknown schedule {schedule!r}. Choose {' or '.join(SCHEDULES)}.")


def to_integers(network: Network, schedule: str = "count") -> IntegerNetwork:
    """Lower `network`. An ANN becomes an int8 MLP, and ignores `schedule`."""
    check_schedule(schedule)
    schedule = schedule if network.n_steps else "count"
    counting = schedule == "count"
    start = START_POTENTIAL if counting else 0.0
    # The counts that stand for an output of 1, in each layer.
    counts = [network.n_steps or TOP_LEVEL / layer.ceiling for layer in network.layers]
    scales = counts if counting else [1.0] * len(counts)

    mean, projection = network.encoding.mean.astype(np.float64), None
    if network.projection is not None:
        projection = _lower(network.projection, 1, 1, PROJECTED_MEAN + 0.5, mean)
        mean = np.full(network.projection.n_out, float(PROJECTED_MEAN))
    first, views = network.layers[0].affine, network.views
    if views is not None and counting:
        first, views = Affine(first.weight * views.mean(axis=0), first.bias), None
    trunk = [_lower(first, 1, scales[0], start, mean if views is None else mean * views)]
    for index, layer in enumerate(network.layers[1:], 1):
        shortcut = layer.shortcut
        if shortcut is not None:
            shortcut = shortcut * np.float32(scales[index] / scales[index - 2])
        trunk.append(_lower(layer.affine, scales[index - 1], scales[index], start, None, shortcut))
    head = network.head
    return IntegerNetwork(
        network.encoding,
        projection,
        tuple(trunk),
        _lower(head.readout, counts[-1], 1, 0.0),
        head.key_width,
        head.output,
        network.schema,
        network.n_steps,
        schedule,
        views,
        network.densities,
    )


def _lower(
    affine: Affine,
    scale_in: float,
    scale_out: float,
    start: float,
    mean: np.ndarray | None = None,
    shortcut: np.ndarray | None = None,
) -> IntegerLayer:
    grid, step = on_grid(affine.weight)
    bias = affine.bias if mean is None else affine.bias - (mean @ grid.T) * step
    gain, bias = step * (scale_out / scale_in), scale_out * bias + start
    return IntegerLayer(grid, gain.astype(np.float32), bias.astype(np.float32), shortcut)
