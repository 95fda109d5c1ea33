"""The graph of an `IntegerNetwork`'s layers: a spiking network, or an int8 MLP.

`runtime.tensors` reads the network back from the constants that are named here.
"""

import numpy as np

from spikeldl.export.graph import Graph
from spikeldl.network import TOP_LEVEL
from spikeldl.network.integer import START_POTENTIAL, IntegerLayer, IntegerNetwork


def add_integer_trunk(
    graph: Graph, levels: str, lowered: IntegerNetwork, precision: str, *, half: bool
) -> tuple[str, str]:
    """Return the last layer's counts and the readout's output.

    With `half`, everything after the encoding computes in float16.
    """
    trunk, n_steps, schedule = lowered.trunk, lowered.top, lowered.schedule
    signal = graph.add("Round", graph.add("Clip", levels, 0.0, float(TOP_LEVEL)))
    if half:
        graph.real = np.float16
        signal = graph.cast(signal, np.float16)
    if lowered.projection is not None:
        current = _add_current(graph, "projection", lowered.projection, [signal], precision)
        signal = graph.add("Clip", graph.add("Floor", current), 0.0, float(TOP_LEVEL))
    if schedule == "stepwise":
        # Signals are (step, row, neuron), so one pass over a layer's weights serves every step.
        signal = graph.add("Unsqueeze", signal, [0])
    if lowered.views is not None:
        signal = graph.add("Mul", signal, graph.constant(lowered.views[:, None], "views"))

    signals = [signal]
    for index, layer in enumerate(trunk):
        current = _add_current(graph, f"layer{index}", layer, signals, precision)
        if schedule == "count":
            signals.append(graph.add("Clip", graph.add("Floor", current), 0.0, float(n_steps)))
        elif index == 0 and lowered.views is None:
            signals.append(_add_neurons(graph, [current] * n_steps))
        else:
            signals.append(_add_neurons(graph, graph.split(current, [1] * n_steps, axis=0)))
    counts = signals[-1]
    if schedule == "stepwise":
        counts = graph.add("ReduceSum", counts, [0], keepdims=0)
    return counts, _add_current(graph, f"layer{len(trunk)}", lowered.readout, [counts], precision)


def _add_current(
    graph: Graph, name: str, layer: IntegerLayer, earlier: list[str], precision: str
) -> str:
    if graph.real is np.float16:
        # The integer sums would overflow half precision, so the gain moves into the weights.
        current = graph.add("MatMul", earlier[-1], layer.weight.T * layer.gain)
    else:
        weight = graph.constant(layer.weight.T, f"{name}.weight", precision)
        if precision == "float32":
            sums = graph.add("MatMul", earlier[-1], weight)
        else:
            # Half precision holds the grid exactly, and this cast folds on loading.
            weight = weight if precision == "int8" else graph.cast(weight, np.int8)
            sums = graph.add("MatMulInteger", graph.cast(earlier[-1], np.uint8), weight)
            sums = graph.cast(sums, np.float32)
        current = graph.add("Mul", sums, graph.constant(layer.gain, f"{name}.gain"))
    bias = layer.bias[:, None] if layer.bias.ndim == 2 else layer.bias
    current = graph.add("Add", current, graph.constant(bias, f"{name}.bias"))
    if layer.shortcut is None:
        return current
    passed = graph.add("Mul", earlier[-2], graph.constant(layer.shortcut, f"{name}.shortcut"))
    return graph.add("Add", current, passed)


def _add_neurons(graph: Graph, currents: list[str]) -> str:
    """Unroll integrate-and-fire neurons over `currents`, and stack their spikes."""
    potential, threshold = graph.constant(START_POTENTIAL), graph.constant(1.0)
    train = []
    for step, current in enumerate(currents, start=1):
        charged = graph.add("Add", potential, current)
        train.append(graph.cast(graph.add("GreaterOrEqual", charged, threshold), graph.real))
        if step < len(currents):
            potential = graph.add("Sub", charged, train[-1])
    return graph.add("Concat", *train, axis=0)
