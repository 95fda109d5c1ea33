"""ANN to SNN through SpikingJelly's ann2snn. No other file imports SpikingJelly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from spikingjelly.activation_based import ann2snn, functional
from spikingjelly.activation_based.ann2snn.modules import VoltageHook
from torch import Tensor, fx, nn

from spikeldl.network import Affine, Layer, Network, encode
from spikeldl.network.simulation import distribution
from spikeldl.train.recipe import MODES, VISIBLE_SHARE

_CALIBRATION_ROWS = 2_048
# torch.quantile refuses much more than this.
_CALIBRATION_CELLS = 2**23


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
        float(converted.get_submodule(f"stages.{index}.spiking_0.scaler1").get_buffer("scale"))
        for index in range(len(ann.layers))
    ]
    units = [1 if views is None else 1 / VISIBLE_SHARE, *thresholds]

    def rescaled(affine: Affine, unit: float, threshold: float = 1.0) -> Affine:
        return Affine(affine.weight * (unit / threshold), affine.bias / threshold)

    layers = tuple(
        Layer(
            rescaled(layer.affine, units[index], threshold),
            None if layer.shortcut is None else layer.shortcut * (units[index - 1] / threshold),
        )
        for index, (layer, threshold) in enumerate(zip(ann.layers, thresholds, strict=True))
    )
    matrix = ann.head.matrix and rescaled(ann.head.matrix, units[-1])
    head = replace(ann.head, readout=rescaled(ann.head.readout, units[-1]), matrix=matrix)
    return replace(ann, layers=layers, head=head, n_steps=n_steps, views=views)


def converted_trunk(ann: Network, X: np.ndarray, mode: str = "99.9%") -> fx.GraphModule:
    """Return SpikingJelly's own conversion: centred levels in, one step of scaled spikes out."""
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
        centred = torch.from_numpy(encode(ann.encoding, rows) - ann.encoding.mean)
        rates = torch.stack([trunk(centred) for _ in range(n_steps)]).mean(0).numpy()
        return distribution(ann.head, rates @ projection.weight.T + projection.bias)

    return predict


def _calibration_batch(ann: Network, X: np.ndarray) -> Tensor:
    """Return one batch that does not depend on the order of the rows, without lone outliers.

    SpikingJelly averages its statistic over batches with a momentum, so several would not do.
    """
    centred = encode(ann.encoding, X) - ann.encoding.mean
    lengths = np.square(centred).sum(axis=1, dtype=np.float64)
    ties = (centred * np.arange(1, X.shape[1] + 1)).sum(axis=1)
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
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.linear, self.relu = nn.Linear(layer.affine.n_in, layer.affine.n_out), nn.ReLU()
        self.linear.weight.data = torch.tensor(layer.affine.weight)
        self.linear.bias.data = torch.tensor(layer.affine.bias)
        self.has_shortcut = layer.shortcut is not None
        assert layer.shortcut is None or (layer.shortcut == 1).all(), "an ANN's shortcuts are 1"

    def forward(self, signal: Tensor, earlier: Tensor) -> Tensor:
        current = self.linear(signal)
        return self.relu(current + earlier if self.has_shortcut else current)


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
