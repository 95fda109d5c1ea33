"""ANN to SNN through SpikingJelly's ann2snn. No other file imports SpikingJelly."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from spikingjelly.activation_based import ann2snn, functional
from spikingjelly.activation_based.ann2snn.modules import VoltageHook
from torch import Tensor, fx, nn

from spikeldl.network import Affine, Layer, Network
from spikeldl.network.simulation import distribution, trunk_inputs, trunk_outputs
from spikeldl.train.recipe import MODES, VISIBLE_SHARE

_CALIBRATION_ROWS = 2_048
# torch.quantile refuses much more than this.
_CALIBRATION_CELLS = 2**23
# A neuron that seldom fires may yet reach this share of its layer's peak on new rows.
_LEAST_PEAK = 0.2


def convert(
    ann: Network,
    X: np.ndarray,
    mode: str = "99.9%",
    n_steps: int = 15,
    views: np.ndarray | None = None,
) -> Network:
    """Return the spiking form of `ann`, with each layer's threshold calibrated on the rows `X`.

    SpikingJelly divides each layer's current by its threshold and multiplies the spikes by it
    again. Both factors are folded into the weights here.
    """
    converted = converted_trunk(ann, X, mode)
    thresholds = [
        converted.get_submodule(f"stages.{index}.spiking_0.scaler1").get_buffer("scale").numpy()
        for index in range(len(ann.layers))
    ]
    snn = _in_units(ann, [1 if views is None else 1 / VISIBLE_SHARE, *thresholds])
    return replace(snn, n_steps=n_steps, views=views)


def equalise(ann: Network, X: np.ndarray) -> Network:
    """Return the same function, with all neurons of a layer reaching 1 on the rows `X`.

    A layer has one threshold, so a neuron with small outputs would otherwise get few counts.
    """
    peaks = [outputs.max(axis=0) for outputs in trunk_outputs(ann, X)]
    return _in_units(ann, [1, *(np.maximum(peak, _LEAST_PEAK * peak.max() or 1) for peak in peaks)])


def _in_units(ann: Network, units: list[Any]) -> Network:
    """Divide the trunk's input and each layer's output by a unit, or by one for each neuron."""

    def rescaled(affine: Affine, unit_in: Any, unit_out: Any = 1.0) -> Affine:
        weight = affine.weight * unit_in / np.reshape(unit_out, (-1, 1))
        return Affine(weight, affine.bias / unit_out)

    layers = tuple(
        Layer(
            rescaled(layer.affine, units[index], unit),
            None if layer.shortcut is None else layer.shortcut * (units[index - 1] / unit),
        )
        for index, (layer, unit) in enumerate(zip(ann.layers, units[1:], strict=True))
    )
    matrix = ann.head.matrix and rescaled(ann.head.matrix, units[-1])
    head = replace(ann.head, readout=rescaled(ann.head.readout, units[-1]), matrix=matrix)
    return replace(ann, layers=layers, head=head)


def converted_trunk(ann: Network, X: np.ndarray, mode: str = "99.9%") -> fx.GraphModule:
    """Return SpikingJelly's own conversion, from the trunk's inputs to one step of spikes."""
    recipe = _Recipe([_calibration_batch(ann, X)], mode=MODES[mode])
    with torch.random.fork_rng(devices=[]):
        return ann2snn.Converter(recipe).convert(_PlainTrunk(ann))


def spikingjelly_predictor(
    ann: Network, X: np.ndarray, n_steps: int = 15, mode: str = "99.9%"
) -> Callable[[np.ndarray], np.ndarray]:
    """Return raw rows → distributions through SpikingJelly's converted net, a peer to time."""
    trunk, projection = converted_trunk(ann, X, mode).eval(), ann.head.readout

    @torch.no_grad()
    def predict(rows: np.ndarray) -> np.ndarray:
        functional.reset_net(trunk)
        centred = torch.from_numpy(trunk_inputs(ann, rows))
        rates = torch.stack([trunk(centred) for _ in range(n_steps)]).mean(0).numpy()
        return distribution(ann.head, rates @ projection.weight.T + projection.bias)

    return predict


def _calibration_batch(ann: Network, X: np.ndarray) -> Tensor:
    """Return one batch that does not depend on the order of the rows, without lone outliers.

    SpikingJelly averages its statistic over batches with a momentum, so several would not do.
    """
    centred = trunk_inputs(ann, X)
    lengths = np.square(centred).sum(axis=1, dtype=np.float64)
    ties = (centred * np.arange(1, centred.shape[1] + 1)).sum(axis=1)
    order = np.lexsort((ties, lengths))
    n_spared = len(X) - max(1, len(X) // 100)
    n_usual = np.count_nonzero(lengths <= 4 * np.quantile(lengths, 0.9, method="lower"))
    order = order[: max(n_spared, int(n_usual))]
    n_rows = min(len(order), _CALIBRATION_ROWS, _CALIBRATION_CELLS // max(ann.widths))
    return torch.from_numpy(centred[order[np.linspace(0, len(order) - 1, n_rows).astype(int)]])


class _Recipe(ann2snn.RateCodingRecipe):
    """Rate coding that prints nothing, and accepts a layer that is (almost) always silent."""

    @torch.no_grad()
    def calibrate(self, converter: ann2snn.Converter, fx_model: fx.GraphModule) -> fx.GraphModule:
        def revive(hook: VoltageHook, inputs: tuple[Tensor], _: Tensor) -> None:
            if hook.scale <= 0:
                hook.scale = torch.tensor(float(inputs[0].max()) or 1.0)

        for module in fx_model.modules():
            if isinstance(module, VoltageHook):
                module.register_forward_hook(revive)
        fx_model(*self.dataloader)
        return fx_model


class _Stage(nn.Module):
    gains: Tensor

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.linear, self.relu = nn.Linear(layer.affine.n_in, layer.affine.n_out), nn.ReLU()
        self.linear.weight.data = torch.tensor(layer.affine.weight)
        self.linear.bias.data = torch.tensor(layer.affine.bias)
        self.has_shortcut = layer.shortcut is not None
        self.register_buffer("gains", torch.tensor(layer.shortcut) if self.has_shortcut else None)

    def forward(self, signal: Tensor, earlier: Tensor) -> Tensor:
        current = self.linear(signal)
        return self.relu(current + earlier * self.gains if self.has_shortcut else current)


class _PlainTrunk(nn.Module):
    """The trunk from the only parts that ann2snn accepts: `nn.Linear`, `nn.ReLU` and sums."""

    def __init__(self, ann: Network) -> None:
        super().__init__()
        self.stages = nn.ModuleList(map(_Stage, ann.layers))

    def forward(self, signal: Tensor) -> Tensor:
        earlier = signal
        for stage in self.stages:
            earlier, signal = signal, stage(signal, earlier)
        return signal
