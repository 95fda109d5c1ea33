"""The IDR model in torch, and its passage to and from a `Network`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from spikeldl.network import Encoding, Network
from spikeldl.schema import Schema
from spikeldl.train.model.head import AttentionHead, LinearHead, unfold_head
from spikeldl.train.model.trunk import Trunk


class Outputs(NamedTuple):
    distribution: Tensor  # (n, L)
    matrix: Tensor | None  # (n, L, n_points), where the head has a lookup.
    layers: list[Tensor]  # Each trunk layer's (n, width).


class IDR(nn.Module):
    """Maps (n, I) levels to `Outputs`."""

    mean: Tensor
    views: Tensor | None

    def __init__(self, encoding: Encoding, trunk: Trunk, head: AttentionHead | LinearHead) -> None:
        super().__init__()
        self.encoding, self.trunk, self.head = encoding, trunk, head
        self.register_buffer("mean", torch.tensor(encoding.mean))
        self.register_buffer("views", None)

    @classmethod
    def unfold(cls, network: Network, conditioner: Tensor, pace: float = 1.0) -> "IDR":
        """Return a trainable model, with frozen coordinates, that computes what `network` does."""
        views = None if network.views is None else torch.tensor(network.views)
        trunk = Trunk(
            network.widths,
            conditioner,
            network.n_steps,
            seen=None if views is None else views.mean(0),
            projection=network.projection.n_out if network.projection else 0,
            pace=pace,
        )
        trunk.load(network.projection, network.layers)
        model = cls(network.encoding, trunk, unfold_head(network.head))
        model.views = views
        return model

    def forward(self, levels: Tensor) -> Outputs:
        layers = self.trunk(levels - self.mean)
        distribution, matrix = self.head(layers[-1], rounded=bool(self.trunk.n_steps))
        return Outputs(distribution, matrix, layers)

    def matrices(self) -> list[Tensor]:
        """Return the weights that map one layer to the next."""
        is_linear = isinstance(self.head, LinearHead)
        return [*self.trunk.weights, *([self.head.get_parameter("weight")] if is_linear else [])]

    def fold(self, schema: Schema, levels: Tensor) -> Network:
        """Return the model as a `Network`. `levels` show how large its activations get."""
        projection, layers = self.trunk.fold(levels.to(self.mean.device) - self.mean)
        views = None if self.views is None else self.views.cpu().numpy()
        head, n_steps = self.head.fold(), self.trunk.n_steps
        return Network(self.encoding, layers, head, schema, n_steps, views, projection)
