"""The projection and the residual trunk, as an ANN or through the spike count rule."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from spikeldl.network import TOP_LEVEL, Affine, Layer
from spikeldl.network.integer import START_POTENTIAL, TOP_WEIGHT
from spikeldl.network.parts import PROJECTED_MEAN

# The projected levels for one unit of the trained weights: their range is about ±3.5 units.
_PROJECTED_UNIT = 18.0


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
    `conditioner` scales each input, and `seen` is the share of steps in which it is visible.
    `pace` scales the first layer's weights, and so their updates.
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
        projection: int = 0,
        pace: float = 1.0,
    ) -> None:
        super().__init__()
        self.n_steps, self.activation, self.pace = n_steps, activation, pace
        self.is_projected = bool(projection)
        self.register_buffer("conditioner", conditioner * (_PROJECTED_UNIT if projection else pace))
        self.register_buffer("seen", seen)
        sizes = [len(conditioner), *([projection] if projection else []), *widths]
        self.weights = [nn.Parameter(torch.randn(out, n) / n**0.5) for n, out in pairwise(sizes)]
        self.biases = [nn.Parameter(torch.zeros(size)) for size in sizes[1:]]
        # Plain lists are several times quicker to walk than this one, which registers them.
        self._registered = nn.ParameterList([*self.weights, *self.biases])
        # Each neuron's gain on the layer two back, or None for 1.
        self.shortcuts: dict[int, Tensor | None] = dict.fromkeys(shortcut_layers(len(widths)))

    def forward(self, centred: Tensor) -> list[Tensor]:
        weights, biases = self._affines()
        if self.seen is not None:
            weights[0] = weights[0] * self.seen
        if self.n_steps:
            weights = [on_grid(weight) for weight in weights]
        if self.is_projected:
            centred = linear(centred, weights.pop(0), biases.pop(0))
            if self.n_steps:
                centred = centred.clamp(-PROJECTED_MEAN, TOP_LEVEL - PROJECTED_MEAN)
                centred = centred + ((centred + 0.5).floor() - centred).detach()
        outputs = [centred]
        for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            current = linear(outputs[-1], weight, bias)
            if (gain := self.shortcuts.get(index)) is not None:
                current = current.addcmul_(outputs[-2], gain.to(current.device))
            elif index in self.shortcuts:
                current = current.add_(outputs[-2])
            outputs.append(
                count_spikes(current, self.n_steps) if self.n_steps else self.activation(current)
            )
        return outputs[1:]

    @torch.no_grad()
    def fold(self, centred: Tensor) -> tuple[Affine | None, tuple[Layer, ...]]:
        """Return the projection and layers for a `Network`. `centred` rows set an ANN's ranges."""
        weights, biases = self._affines()
        if self.is_projected and not self.n_steps:
            low, high = linear(centred, weights[0], biases[0]).aminmax(dim=0)
            # New rows may reach a little further than these.
            middle, gain = (low + high) / 2, 0.9 * TOP_LEVEL / (high - low).clamp_min(1)
            biases[:2] = gain * (biases[0] - middle), biases[1] + weights[1] @ middle
            weights[:2] = gain[:, None] * weights[0], weights[1] / gain
        affines = list(map(to_affine, weights, biases))
        projection, layers = affines.pop(0) if self.is_projected else None, []
        for index, (affine, output) in enumerate(zip(affines, self(centred), strict=True)):
            gains = self.shortcuts.get(index)
            if gains is None and index in self.shortcuts:
                gains = torch.ones(affine.n_out)
            ceiling = 1.0 if self.n_steps else float(output.max()) or 1.0
            layers.append(Layer(affine, None if gains is None else gains.numpy(), ceiling))
        return projection, tuple(layers)

    @torch.no_grad()
    def load(self, projection: Affine | None, layers: Sequence[Layer], first: bool = True) -> None:
        """Take over a network's weights, and those that read its inputs only if asked."""
        affines = [*([projection] if projection else []), *(layer.affine for layer in layers)]
        for index, affine in list(enumerate(affines))[0 if first else 1 :]:
            self.weights[index].copy_(torch.from_numpy(affine.weight))
            self.biases[index].copy_(torch.from_numpy(affine.bias))
        if first:
            self.weights[0].div_(self.conditioner)
            self.biases[0].div_(_PROJECTED_UNIT if self.is_projected else 1)
        if self.is_projected:
            self.weights[1].div_(self.pace / _PROJECTED_UNIT)
        self.shortcuts = {
            index: None if (layer.shortcut == 1).all() else torch.tensor(layer.shortcut)
            for index, layer in enumerate(layers)
            if layer.shortcut is not None
        }

    def _affines(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the weights and biases in a `Network`'s units."""
        weights: list[Tensor] = [self.weights[0] * self.conditioner, *self.weights[1:]]
        biases: list[Tensor] = [*self.biases]
        if self.is_projected:
            weights[1] = weights[1] * (self.pace / _PROJECTED_UNIT)
            biases[0] = biases[0] * _PROJECTED_UNIT
        return weights, biases
