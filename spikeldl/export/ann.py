"""The graph of an ANN's layers in floating point, in the form that onnxruntime fuses best."""

import numpy as np

from spikeldl.export.graph import Graph
from spikeldl.network import TOP_LEVEL, Affine, Layer, Network
from spikeldl.network.parts import PROJECTED_MEAN


def add_float_trunk(
    graph: Graph, levels: str, network: Network, precision: str, *, half: bool
) -> tuple[str, str]:
    """Return the last layer's activations and the readout's output."""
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


def _add_shortcut(graph: Graph, current: str, layer: Layer, earlier: list[str]) -> str:
    if layer.shortcut is None:
        return current
    is_identity = (layer.shortcut == 1).all()
    passed = earlier[-2] if is_identity else graph.add("Mul", earlier[-2], layer.shortcut)
    return graph.add("Add", current, passed)
