"""The optional outputs that say how far off a predicted degree may be."""

import numpy as np

from spikeldl.export.graph import Graph
from spikeldl.network import Affine, Uncertainty
from spikeldl.network.parts import ODDS_FLOOR


def add_spread(graph: Graph, distribution: str, uncertainty: Uncertainty) -> tuple[str, str, str]:
    """Return what `network.uncertainty.spread` does. The rest of the graph computes in float32."""
    knots, curves = uncertainty.knots, uncertainty.curves
    graph.real = np.float32
    Q = graph.cast(distribution, np.float32)
    odds = graph.add("Div", graph.add("Add", Q, ODDS_FLOOR), graph.add("Sub", 1 + ODDS_FLOOR, Q))
    past = graph.add("Sub", graph.add("Unsqueeze", graph.add("Log", odds), [2]), knots[:-1])
    ramps = graph.add("Clip", graph.add("Div", past, np.diff(knots)), 0.0, 1.0)
    rises = graph.add("MatMul", ramps, np.diff(curves, axis=0))
    sizes = graph.add("Exp", graph.add("Add", rises, curves[0] + uncertainty.offsets))
    deviation, below, above = (graph.add("Gather", sizes, index, axis=2) for index in range(3))
    low = graph.add("Clip", graph.add("Sub", Q, below), 0.0, 1.0)
    return deviation, low, graph.add("Clip", graph.add("Add", Q, above), 0.0, 1.0)


def add_matrix_spread(
    graph: Graph, outputs: str, matrix: Affine, n_labels: int, dtype: type
) -> str:
    """Return the standard deviation of each label's row of the label distribution matrix."""
    # Subtracting each row's mean is linear, so it folds into the weights.
    weight = matrix.weight.reshape(n_labels, -1, matrix.n_in)
    weight = (weight - weight.mean(axis=1, keepdims=True)).reshape(-1, matrix.n_in)
    bias = matrix.bias.reshape(n_labels, -1)
    bias = (bias - bias.mean(axis=1, keepdims=True)).ravel()
    deviations = graph.add("Gemm", outputs, graph.stored_as(weight.T, dtype), bias)
    rows = graph.add("Reshape", deviations, np.array([0, n_labels, matrix.n_out // n_labels]))
    return graph.add("Sqrt", graph.add("ReduceMean", graph.add("Mul", rows, rows), [2], keepdims=0))
