"""The graph of a ReLU trunk and its projection, in the forms that onnxruntime fuses best."""

import numpy as np

from spikeldl.export.graph import Graph
from spikeldl.network import TOP_LEVEL, Affine, Layer, Network
from spikeldl.network.integer import on_grid
from spikeldl.network.parts import PROJECTED_MEAN

_TOP_ACTIVATION = 255
# Without VNNI, x86 adds two byte products in 16 bits, and 2 · 255 · 64 just fits.
_TOP_WEIGHT = 64
_LARGEST_INT32_BIAS = 2**30


def add_float_trunk(
    graph: Graph, levels: str, network: Network, precision: str, *, half: bool
) -> tuple[str, str]:
    """Return the last layer's activations and the projection's output."""
    signal = graph.add("Clip", levels, 0.0, float(TOP_LEVEL))
    if half:
        graph.real = np.float16
        signal = graph.cast(signal, np.float16)

    def linear(value: str, affine: Affine, mean: np.ndarray | None = None) -> str:
        weight = affine.weight.astype(precision)
        bias = affine.bias if mean is None else affine.bias - weight.astype(np.float64) @ mean
        return graph.add("Gemm", value, graph.stored_as(weight.T, precision), bias)

    mean: np.ndarray | None = network.encoding.mean
    if network.projection is not None:
        ends = float(-PROJECTED_MEAN), float(TOP_LEVEL - PROJECTED_MEAN)
        signal, mean = graph.add("Clip", linear(signal, network.projection, mean), *ends), None
    signals = [signal]
    for index, layer in enumerate(network.layers):
        current = linear(signals[-1], layer.affine, None if index else mean)
        signals.append(graph.add("Relu", _add_shortcut(graph, current, layer, signals)))
    return signals[-1], linear(signals[-1], network.head.readout)


def add_int8_trunk(graph: Graph, levels: str, network: Network) -> tuple[str, str]:
    """As `add_float_trunk`, statically quantised: no row's scale depends on its batch."""

    def quantise(value: str, ceiling: float) -> tuple[str, np.float32]:
        # Unsigned bytes saturate at both ends, which also does the ReLU's work.
        unit = np.float32(ceiling / _TOP_ACTIVATION)
        grid = graph.constant(unit), graph.constant(np.uint8(0))
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", value, *grid), *grid), unit

    def linear(value: str, unit: np.float32, affine: Affine, mean: np.ndarray | None = None) -> str:
        # A neuron with next to no weights still needs a step on which its bias fits 32 bits.
        smallest_step = np.abs(affine.bias) / (unit * _LARGEST_INT32_BIAS)
        grid, step = on_grid(affine.weight, _TOP_WEIGHT, smallest_step)
        bias = affine.bias if mean is None else affine.bias - (grid @ mean) * step
        zeros = np.zeros(affine.n_out, np.int8)
        weight = graph.add("DequantizeLinear", grid.T, step, zeros, axis=1)
        whole_bias = np.rint(bias / (unit * step)).astype(np.int32)
        offset = graph.add("DequantizeLinear", whole_bias, unit * step, axis=0)
        return graph.add("Gemm", value, weight, offset)

    signal, unit = quantise(levels, TOP_LEVEL)
    signals = [signal]
    for index, layer in enumerate(network.layers):
        current = linear(signal, unit, layer.affine, None if index else network.encoding.mean)
        signal, unit = quantise(_add_shortcut(graph, current, layer, signals), layer.ceiling)
        signals.append(signal)
    return signal, linear(signal, unit, network.head.readout)


def _add_shortcut(graph: Graph, current: str, layer: Layer, earlier: list[str]) -> str:
    if layer.shortcut is None:
        return current
    is_identity = (layer.shortcut == 1).all()
    passed = earlier[-2] if is_identity else graph.add("Mul", earlier[-2], layer.shortcut)
    return graph.add("Add", current, passed)
