"""The implicit representation: a feature map, and coordinates at which it is looked up.

The coordinates never see the sample, so the lookup is a linear map of the trunk's output. Each
module here returns that map as a weight (L, n_points, width) and a bias (L, n_points).
"""

import warnings
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

_NODE_WIDTHS = (64, 64, 128, 256)


def label_graph(D: np.ndarray, kind: str) -> Tensor | None:
    """Return (L, L) edge weights: all ones, positive label correlations, or None for no graph."""
    if kind == "none":
        return None
    if kind == "complete":
        return torch.ones(D.shape[1], D.shape[1])
    labels = torch.from_numpy(D[:10_000])
    centred = (labels - labels.nanmean(0)).nan_to_num()
    directions = nn.functional.normalize(centred, dim=0)
    return (directions.T @ directions).relu().fill_diagonal_(1)


class Coordinates(nn.Module):
    """Four graph convolutions from random node features to (L, n_points, 2) points in (−1, 1).

    With no `graph` they are plain linear layers, as in the paper's baseline.
    """

    nodes: Tensor

    def __init__(self, n_labels: int, n_points: int, graph: Tensor | None) -> None:
        super().__init__()
        sizes = list(pairwise([*_NODE_WIDTHS, 2 * n_points]))
        self.register_buffer("nodes", torch.randn(n_labels, _NODE_WIDTHS[0]))
        self.register_buffer("graph", graph)
        layer = nn.Linear if graph is None else _graph_convolution()
        self.layers = nn.ModuleList(layer(*size) for size in sizes)
        # Spread out, the points read different cells, and the matrix has full rank.
        nn.init.uniform_(self.layers[-1].get_parameter("bias"), -1, 1)

    def forward(self) -> Tensor:
        signal = self.nodes
        for index, layer in enumerate(self.layers):
            signal = signal.relu() if index else signal
            signal = layer(signal) if self.graph is None else layer(signal, self.graph)[0]
        return signal.tanh().view(len(self.nodes), -1, 2)


class Lookup(nn.Module):
    """A linear layer to an L × side × side map, of which only the looked-up cells are computed.

    Label l is read from channel l, bilinearly, as `grid_sample` does with `align_corners`.
    """

    def __init__(self, width: int, coordinates: Coordinates, side: int) -> None:
        super().__init__()
        self.coordinates, self.side = coordinates, side
        n_cells = len(coordinates.nodes) * side**2
        self.weight = nn.Parameter(torch.randn(n_cells, width) * (0.5 / width**0.5))
        self.bias = nn.Parameter(torch.zeros(n_cells))

    def forward(self) -> tuple[Tensor, Tensor]:
        places = (self.coordinates() + 1) * ((self.side - 1) / 2)
        corners = places.detach().floor().clamp(0, self.side - 2)
        x, y = (places - corners).unbind(2)
        shares = torch.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], 2)
        column, row = corners.long().unbind(2)
        channel = torch.arange(len(row), device=row.device)[:, None]
        first = (channel * self.side + row) * self.side + column
        cells = first[..., None] + first.new_tensor([0, 1, self.side, self.side + 1])
        weights = self.weight.index_select(0, cells.flatten()).view(*cells.shape, -1)
        biases = self.bias.index_select(0, cells.flatten()).view_as(cells)
        return (shares[..., None] * weights).sum(2), (shares * biases).sum(2)


class FrozenLookup(nn.Module):
    """The lookup once its coordinates are fixed: the looked-up values are learnt directly."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias.flatten())

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.bias.view(self.weight.shape[:2])


def _graph_convolution() -> type[nn.Module]:
    """Import torch-geometric, which takes seconds, only for a model that has a graph."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from torch_geometric.nn import DenseGCNConv

    return DenseGCNConv
