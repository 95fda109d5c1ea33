"""Make spikes rare, since the event engine skips a silent neuron."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from spikeldl.network import Affine, Layer, Network
from spikeldl.network.simulation import trunk_outputs

# The engines pad a layer to a multiple of this, so narrowing it further gains nothing.
_LANES = 16
# A part of each batch shows the activity well enough.
_PENALISED_ROWS = 128
# The last layer feeds only the readout, so its spikes cost less.
_LAST_LAYER_COST = 0.25


def activity_cost(layers: Sequence[Tensor]) -> Tensor:
    """Return a smooth stand-in for the share of neurons that fire, in an ANN or an SNN.

    It is concave in a neuron's output, so the first spike costs most. Its scale is the layer's.
    """
    costs = []
    for outputs in layers:
        outputs = outputs[:_PENALISED_ROWS]
        scale = outputs.detach().norm() / (2 * outputs.numel() ** 0.5) + 1e-3
        costs.append((outputs / (outputs + scale)).mean())
    return sum(costs[:-1], _LAST_LAYER_COST * costs[-1]) / (len(costs) - 1 + _LAST_LAYER_COST)


def drop_silent(network: Network, X: np.ndarray) -> Network:
    """Return `network` without the neurons that fire on none of the rows `X`."""
    outputs = trunk_outputs(network, X)
    kept: dict[int, np.ndarray] = {}
    for chain in _chains(network):
        use = sum(np.count_nonzero(outputs[index], axis=0) for index in chain)
        n_kept = max(1, int(np.count_nonzero(use)))
        order = np.argsort(-np.asarray(use), kind="stable")
        kept |= dict.fromkeys(chain, np.sort(order[: n_kept + -n_kept % _LANES]))
    return _select(network, kept)


def _chains(network: Network) -> list[list[int]]:
    """Group the layers that shortcuts tie together, whose neurons must keep one order."""
    chains: dict[int, list[int]] = {}
    for index, layer in enumerate(network.layers):
        chains[index] = [*(chains.pop(index - 2) if layer.shortcut is not None else []), index]
    return list(chains.values())


def _select(network: Network, orders: dict[int, np.ndarray]) -> Network:
    """Keep, of each layer, the neurons that `orders` lists."""
    layers, inputs = [], np.arange(network.layers[0].affine.n_in)
    for index, layer in enumerate(network.layers):
        kept, affine = orders[index], layer.affine
        shortcut = None if layer.shortcut is None else layer.shortcut[kept]
        affine = Affine(affine.weight[np.ix_(kept, inputs)], affine.bias[kept])
        layers.append(Layer(affine, shortcut, layer.ceiling))
        inputs = kept

    def narrowed(affine: Affine) -> Affine:
        return Affine(affine.weight[:, inputs], affine.bias)

    head = network.head
    matrix = head.matrix and narrowed(head.matrix)
    head = replace(head, readout=narrowed(head.readout), matrix=matrix)
    return replace(network, layers=tuple(layers), head=head)
