"""Make spikes rare and gather them in blocks, since the event engine skips a silent block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spikeldl.network import BLOCK, Affine, Layer, Network, encode
from spikeldl.network.simulation import active_blocks, trunk_outputs

# The engines pad a layer to a multiple of this, so narrowing it further gains nothing.
_LANES = 64
_RAREST_KEPT = 1e-3
_GROUP_WEIGHT = 0.3


@dataclass(frozen=True)
class ActivityPenalty:
    """An activity penalty of `weight`, which rests while at most `share` of blocks are active."""

    weight: float = 0.0
    share: float = 0.0


def activity_cost(rates: Sequence[Tensor], n_steps: int) -> tuple[Tensor, float]:
    """Return a smooth stand-in for the share of blocks that are active, and that share itself.

    It is concave in a block's spikes, so the first spike costs most, and concave in a block's use
    over the batch, so a rarely used block falls silent and can be dropped. It counts a
    block by the width of the layer that it feeds, which is what its spikes cost.
    """
    padded = [torch.nn.functional.pad(rate, (0, -rate.shape[1] % BLOCK)) for rate in rates]
    spikes = torch.nn.functional.avg_pool1d(torch.cat(padded, 1), BLOCK) * (BLOCK * n_steps)
    reaches = [rate.shape[1] for rate in rates[1:]] + [_LANES]
    costs = torch.cat(
        [p.new_full((p.shape[1] // BLOCK,), n) for p, n in zip(padded, reaches, strict=True)]
    )
    costs /= costs.sum()
    use = (2 * spikes / (spikes + 2)).mean(0)
    penalty = (use + _GROUP_WEIGHT * (use + 1e-2).sqrt()) @ costs
    return penalty, float(spikes.detach().sign().mean())


def gather_blocks(network: Network, X: np.ndarray) -> Network:
    """Return the same network, with neurons that fire on the same rows of `X` side by side."""
    outputs = trunk_outputs(network, X)
    orders: dict[int, np.ndarray] = {}
    for chain in _chains(network):
        fired = np.concatenate([outputs[index] > 0 for index in chain]).astype(np.float32)
        orders |= dict.fromkeys(chain, _greedy_blocks(fired))
    return _select(network, orders)


def drop_silent(network: Network, X: np.ndarray) -> Network:
    """Return `network` without the blocks that are active on next to none of the rows `X`."""
    outputs = trunk_outputs(network, X)
    orders: dict[int, np.ndarray] = {}
    for chain in _chains(network):
        width = network.widths[chain[0]]
        use = sum(active_blocks(outputs[i]).mean(axis=0) for i in chain)
        n_kept = max(1, int(np.count_nonzero(use >= _RAREST_KEPT))) * BLOCK
        order = np.argsort(-np.repeat(use, BLOCK)[:width], kind="stable")
        orders |= dict.fromkeys(chain, np.sort(order[: n_kept + -n_kept % _LANES]))
    return _select(network, orders)


def weights_read(network: Network, X: np.ndarray) -> float:
    """Return how many weights one of the rows `X` makes an engine read: the cost of a model."""
    sizes = [layer.affine.n_out for layer in network.layers] + [network.head.readout.n_out]
    if network.n_steps is None:
        return float(np.dot([network.n_features, *network.widths], sizes))
    signals = [np.rint(encode(network.encoding, X)), *trunk_outputs(network, X)]
    return float(np.dot([active_blocks(s).sum() for s in signals], sizes)) * BLOCK / len(X)


def _chains(network: Network) -> list[list[int]]:
    """Group the layers that shortcuts tie together, whose neurons must keep one order."""
    chains: dict[int, list[int]] = {}
    for index, layer in enumerate(network.layers):
        chains[index] = [*(chains.pop(index - 2) if layer.shortcut is not None else []), index]
    return list(chains.values())


def _greedy_blocks(fired: np.ndarray) -> np.ndarray:
    """Start a block with the busiest free neuron, and fill it with those most like it."""
    together = fired.T @ fired
    counts = together.diagonal()
    overlap = together / np.maximum(counts[:, None] + counts - together, 1)
    free = np.ones(len(counts), bool)
    order: list[int] = []
    while free.any():
        block = order[len(order) - len(order) % BLOCK :]
        appeal = overlap[block].sum(axis=0) if block else counts
        order.append(int(np.where(free, appeal, -1).argmax()))
        free[order[-1]] = False
    return np.array(order)


def _select(network: Network, orders: dict[int, np.ndarray]) -> Network:
    """Keep, of each layer, the neurons that `orders` lists."""
    layers, inputs = [], np.arange(network.n_features)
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
