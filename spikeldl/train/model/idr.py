"""The IDR model in torch, and its passage to and from a `Network`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from spikeldl.network import Encoding, Network
from spikeldl.schema import Schema
from spikeldl.train.model.head import AttentionHead
from spikeldl.train.model.trunk import Trunk


class Outputs(NamedTuple):
    distribution: Tensor  # (n, L)
    matrix: Tensor  # (n, L, n_points)
    layers: list[Tensor]  # Each trunk layer's (n, width).


class IDR(nn.Module):
    """Maps (n, P) levels to `Outputs`."""

    mean: Tensor
    views: Tensor | None

    def __init__(self, encoding: Encoding, trunk: Trunk, head: AttentionHead) -> None:
        super().__init__()
        self.encoding, self.trunk, self.head = encoding, trunk, head
        self.register_buffer("mean", torch.tensor(encoding.mean))
        self.register_buffer("views", None)

    @classmethod
    def unfold(cls, network: Network, conditioner: Tensor) -> "IDR":
        """Return a trainable model, with frozen coordinates, that computes what `network` does."""
        views = None if network.views is None else torch.tensor(network.views)
        seen = None if views is None else views.mean(0)
        trunk = Trunk(network.widths, conditioner, network.n_steps, seen)
        trunk.load(network.layers)
        model = cls(network.encoding, trunk, AttentionHead.unfold(network.head))
        model.views = views
        return model

    def forward(self, levels: Tensor) -> Outputs:
        layers = self.trunk(levels - self.mean)
        distribution, matrix = self.head(layers[-1], rounded=bool(self.trunk.n_steps))
        return Outputs(distribution, matrix, layers)

    @torch.no_grad()
    def fold(self, schema: Schema, levels: Tensor) -> Network:
        """Return the model as a `Network`. `levels` show how large its activations get."""
        outputs = self.trunk(levels.to(self.mean.device) - self.mean)
        ceilings = [1.0 if self.trunk.n_steps else float(out.max()) or 1.0 for out in outputs]
        views = None if self.views is None else self.views.cpu().numpy()
        layers = self.trunk.layers(ceilings)
        return Network(self.encoding, layers, self.head.fold(), schema, self.trunk.n_steps, views)
