"""The residual trunk, as an ANN or through the spike count rule."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from spikeldl.network import Affine, Layer
from spikeldl.network.integer import START_POTENTIAL, TOP_WEIGHT

_MOST_MUON_INPUTS = 4_096


def count_spikes(current: Tensor, n_steps: int) -> Tensor:
    """Return the firing rate under a constant `current`, with a straight-through gradient."""
    clipped = nn.functional.hardtanh(current, 0, 1)
    rate = (clipped.detach() * n_steps).add_(START_POTENTIAL).floor_().div_(n_steps)
    return clipped + rate.sub_(clipped.detach())


def on_grid(weight: Tensor) -> Tensor:
    """Round each row to its 8-bit grid, with a straight-through gradient."""
    exact = weight.detach()
    step = exact.abs().amax(1, keepdim=True).clamp_min_(1e-18) / TOP_WEIGHT
    return weight + (exact / step).round_().mul_(step).sub_(exact)


def to_affine(weight: Tensor, bias: Tensor) -> Affine:
    """Return a copy that later training cannot change."""
    return Affine(weight.detach().cpu().numpy().copy(), bias.detach().cpu().numpy().copy())


def shortcut_layers(depth: int) -> range:
    """Return the layers with a shortcut: every second one, ending with the last."""
    return range(depth - 1, 1, -2)


class Trunk(nn.Module):
    """Maps centred levels to the output of every layer: ReLUs, or rates over `n_steps` steps.

    A shortcut adds the layer two back before the nonlinearity, so that only spikes pass on.
    `conditioner` scales each feature, and `seen` is the share of steps in which it is visible.
    """

    conditioner: Tensor
    seen: Tensor | None

    def __init__(
        self,
        widths: Sequence[int],
        conditioner: Tensor,
        n_steps: int | None = None,
        seen: Tensor | None = None,
        activation: Callable[[Tensor], Tensor] = torch.relu_,
    ) -> None:
        super().__init__()
        self.n_steps, self.activation = n_steps, activation
        self.register_buffer("conditioner", conditioner)
        self.register_buffer("seen", seen)
        sizes = list(pairwise([len(conditioner), *widths]))
        self.weights = nn.ParameterList(torch.randn(out, n) / n**0.5 for n, out in sizes)
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths)
        self.shortcuts = dict.fromkeys(shortcut_layers(len(widths)), 1.0)

    def forward(self, centred: Tensor) -> list[Tensor]:
        weights = self._weights()
        if self.seen is not None:
            weights[0] = weights[0] * self.seen
        outputs = [centred]
        for index, (weight, bias) in enumerate(zip(weights, self.biases, strict=True)):
            current = linear(outputs[-1], on_grid(weight) if self.n_steps else weight, bias)
            if index in self.shortcuts:
                current = current.add_(outputs[-2], alpha=self.shortcuts[index])
            outputs.append(
                count_spikes(current, self.n_steps) if self.n_steps else self.activation(current)
            )
        return outputs[1:]

    def matrices_for_muon(self) -> list[Tensor]:
        """Return the weights, but for a first layer so wide that Muon would be slow on it."""
        return [weight for weight in self.weights if weight.shape[1] <= _MOST_MUON_INPUTS]

    def layers(self, ceilings: Sequence[float]) -> tuple[Layer, ...]:
        """Return the layers for a `Network`, with the conditioner folded in."""
        affines = map(to_affine, self._weights(), self.biases)
        gains = [self.shortcuts.get(index) for index in range(len(ceilings))]
        return tuple(
            Layer(affine, None if gain is None else np.full(affine.n_out, gain), ceiling)
            for affine, gain, ceiling in zip(affines, gains, ceilings, strict=True)
        )

    @torch.no_grad()
    def load(self, layers: Sequence[Layer], *, first: bool = True) -> None:
        """Take over `layers`, and the first of them only if asked."""
        for index, layer in list(enumerate(layers))[0 if first else 1 :]:
            weight = torch.from_numpy(layer.affine.weight)
            self.weights[index].copy_(weight if index else weight / self.conditioner)
            self.biases[index].copy_(torch.from_numpy(layer.affine.bias))
        self.shortcuts = {
            index: float(layer.shortcut[0])
            for index, layer in enumerate(layers)
            if layer.shortcut is not None
        }

    def _weights(self) -> list[Tensor]:
        first, *rest = self.weights
        return [first * self.conditioner, *rest]
