"""The plain numpy statement of how a `Network` runs. Exports and engines are checked against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spikeldl.network.integer import START_POTENTIAL, IntegerLayer, IntegerNetwork, to_integers
from spikeldl.network.parts import (
    BEND_LIMIT,
    LNF_FLOOR,
    PROJECTED_MEAN,
    TOP_LEVEL,
    Encoding,
    Head,
    Network,
)

Runnable = Network | IntegerNetwork

_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Activity:
    """What one inference does, averaged over rows."""

    firing_share: float  # Of trunk neurons, those whose output is not zero.
    spikes: float | None  # None for an ANN.
    synaptic_ops: float  # Accumulations: one for each spike and each weight that it reaches.
    multiply_adds: float  # Dense products: all of an ANN; an SNN's first layer and attention.


def encode(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return the (n, I) unrounded float32 levels, in [0, TOP_LEVEL], for (n, P) raw features."""
    X = np.asarray(X, dtype=np.float32)
    if X.shape[1] < encoding.n_inputs:
        X = X[:, encoding.source]
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (X - encoding.centre) * encoding.scale
    if not encoding.is_linear:
        scaled = np.clip(scaled, -BEND_LIMIT, BEND_LIMIT)
        scaled = scaled / (np.abs(scaled) * encoding.bend + 1) + encoding.zero
    return np.where(np.isnan(scaled), encoding.gap, np.clip(scaled, 0, TOP_LEVEL))


def decode(encoding: Encoding, levels: np.ndarray) -> np.ndarray:
    """Return the (n, I) float32 raw values at which the inputs have the given levels.

    A bent tail is cut at its last 1%.
    """
    bent = levels - encoding.zero.astype(np.float64)
    scaled = bent / np.maximum(1 - encoding.bend * np.abs(bent), 1e-2)
    offsets = np.divide(scaled, encoding.scale, out=0 * scaled, where=encoding.scale != 0)
    largest = np.finfo(np.float32).max
    return np.clip(encoding.centre + offsets, -largest, largest).astype(np.float32)


def feature_range(encoding: Encoding) -> np.ndarray:
    """Return the (2, P) raw values below and above which no input of a feature changes."""
    ends = np.sort(decode(encoding, np.array([[0], [TOP_LEVEL]])), axis=0)
    low, high = ends[:, : encoding.n_features].copy()
    np.minimum.at(low, encoding.source, ends[0])
    np.maximum.at(high, encoding.source, ends[1])
    return np.stack([low, high])


def fire(potential: np.ndarray, current: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Advance unit-threshold neurons one step; return spikes and potential.

    A potential of exactly 1 fires. The threshold is subtracted, so surplus charge is kept.
    """
    charged = potential + current
    spikes = (charged >= 1).astype(np.float32)
    return spikes, charged - spikes


def trunk_outputs(network: Runnable, X: np.ndarray, schedule: str = "count") -> list[np.ndarray]:
    """Return each layer's output, (n, width): spike counts, or an ANN's activations."""
    return _run(_as_run(network, schedule), X)[:-1]


def simulate(network: Runnable, X: np.ndarray, schedule: str = "count") -> np.ndarray:
    """Return the (n, L) distributions for the raw features X.

    An ANN runs in float32, unless it was lowered. Only a spiking `Network` heeds `schedule`.
    """
    head = network if isinstance(network, IntegerNetwork) else network.head
    batches = _run_in_batches(network, X, schedule)
    return np.concatenate([distribution(head, outputs[-1]) for outputs in batches])


def trunk_inputs(network: Network, X: np.ndarray) -> np.ndarray:
    """Return what the first trunk layer sees, unrounded: centred levels, or their projection."""
    centred = encode(network.encoding, X) - network.encoding.mean
    if network.projection is None:
        return centred
    projected = centred @ network.projection.weight.T + network.projection.bias
    return np.clip(projected, -PROJECTED_MEAN, TOP_LEVEL - PROJECTED_MEAN)


def measure_densities(network: Network, X: np.ndarray) -> tuple[float, ...]:
    """Return the share that is not zero of the inputs, and of each trunk layer's output."""
    signals = [np.rint(encode(network.encoding, X)), *trunk_outputs(network, X)]
    return tuple(np.count_nonzero(signal) / signal.size for signal in signals)


def weights_read(network: Network, X: np.ndarray) -> float:
    """Return how many weights the average row of `X` needs: the cost of a model.

    Zero inputs are skipped, and so are an SNN's silent neurons. An ANN's hidden layers are dense.
    """
    first, *hidden = measure_densities(network, X)
    shares = [first, *([1.0] if network.projection else [])]
    shares += hidden if network.n_steps else [1.0] * len(hidden)
    affines = network.projection, *(layer.affine for layer in network.layers), network.head.readout
    return float(np.dot(shares, [affine.weight.size for affine in affines if affine]))


def measure_activity(network: Network, X: np.ndarray, schedule: str = "count") -> Activity:
    """Count the spikes and operations that the rows X cause."""
    fan_out = [*network.widths[1:], network.head.readout.n_out]
    totals = np.zeros(3)
    for outputs in _run_in_batches(network, X, schedule):
        for output, reach in zip(outputs[:-1], fan_out, strict=True):
            spikes = output.sum(dtype=np.float64)
            totals += np.count_nonzero(output), spikes, spikes * reach
    firing, spikes, synaptic_ops = map(float, totals / len(X))
    share = firing / sum(network.widths)

    key_width = network.head.key_width
    dense = network.n_labels**2 * (key_width + 1) if key_width else 0
    passes = len(network.views) if network.views is not None and schedule == "stepwise" else 1
    dense += passes * network.layers[0].affine.weight.size
    dense += network.projection.weight.size if network.projection else 0
    if network.n_steps is None:
        return Activity(share, None, 0.0, dense + float(np.dot(network.widths, fan_out)))
    return Activity(share, spikes, synaptic_ops, float(dense))


def _as_run(network: Runnable, schedule: str) -> Runnable:
    if isinstance(network, Network) and network.n_steps:
        return to_integers(network, schedule)
    return network


def _run_in_batches(network: Runnable, X: np.ndarray, schedule: str) -> Iterator[list[np.ndarray]]:
    network = _as_run(network, schedule)
    per_row = network.encoding.n_inputs + sum(network.widths) + network.n_labels**2
    n_rows = max(1, _NUMBERS_AT_ONCE // per_row)
    for start in range(0, max(len(X), 1), n_rows):
        yield _run(network, X[start : start + n_rows])


def _run(network: Runnable, X: np.ndarray) -> list[np.ndarray]:
    """Return the output of every trunk layer, and then of the readout."""
    if isinstance(network, Network):
        return _run_ann(network, trunk_inputs(network, X))
    levels = np.rint(encode(network.encoding, X))
    if network.projection is not None:
        levels = np.clip(np.floor(_current(network.projection, [levels])), 0, TOP_LEVEL)
    if network.schedule == "count":
        counts = [levels]
        for layer in network.trunk:
            counts.append(np.clip(np.floor(_current(layer, counts)), 0, network.top))
        del counts[0]
    else:
        counts = _run_stepwise(network.trunk, levels, network.top, network.views)
    return [*counts, _current(network.readout, counts)]


def _run_ann(network: Network, centred: np.ndarray) -> list[np.ndarray]:
    outputs = [centred]
    for layer in network.layers:
        current = outputs[-1] @ layer.affine.weight.T + layer.affine.bias
        if layer.shortcut is not None:
            current += layer.shortcut * outputs[-2]
        outputs.append(np.maximum(current, 0))
    readout = network.head.readout
    return [*outputs[1:], outputs[-1] @ readout.weight.T + readout.bias]


def _run_stepwise(
    trunk: Sequence[IntegerLayer], levels: np.ndarray, n_steps: int, views: np.ndarray | None
) -> list[np.ndarray]:
    counts = [np.zeros((len(levels), len(layer.gain)), np.float32) for layer in trunk]
    potentials = [count + START_POTENTIAL for count in counts]
    for step in range(n_steps):
        signals = [levels if views is None else levels * views[step]]
        for index, layer in enumerate(trunk):
            spikes, potentials[index] = fire(potentials[index], _current(layer, signals, step))
            signals.append(spikes)
            counts[index] += spikes
    return counts


def _current(layer: IntegerLayer, earlier: list[np.ndarray], step: int = 0) -> np.ndarray:
    bias = layer.bias[step] if layer.bias.ndim == 2 else layer.bias
    current = (earlier[-1] @ layer.weight.T.astype(np.float32)) * layer.gain + bias
    return current if layer.shortcut is None else current + earlier[-2] * layer.shortcut


def distribution(head: Head | IntegerNetwork, projected: np.ndarray) -> np.ndarray:
    """Return the (n, L) distributions for the output of the head's readout."""
    scores = projected
    if width := head.key_width:
        rows = projected.reshape(len(projected), 2 * width + 2, head.n_labels)
        queries, keys, values, direct = np.split(rows, [width, 2 * width, 2 * width + 1], axis=1)
        attention = _softmax(queries.transpose(0, 2, 1) @ keys)
        scores = (attention * values).sum(axis=2) + direct[:, 0]
    if head.output == "softmax":
        return _softmax(scores)
    lifted = scores + np.abs(scores.min(axis=1, keepdims=True)) + np.float32(LNF_FLOOR)
    return lifted / lifted.sum(axis=1, keepdims=True)


def _softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
