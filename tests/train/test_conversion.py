from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import random_network, random_rows
from spikingjelly.activation_based import neuron

from spikeldl.network import Affine, Layer, encode, simulate, weights_read
from spikeldl.network.integer import on_grid
from spikeldl.network.simulation import trunk_outputs
from spikeldl.train.recipe import MODES
from spikeldl.train.spiking.conversion import (
    convert,
    converted_trunk,
    equalise,
    spikingjelly_predictor,
)
from spikeldl.train.spiking.sparsity import activity_cost, drop_silent

STEPS = 15


def make_ann():
    """Return an ANN whose weights already lie on the 8-bit grid, as SpikingJelly rounds none."""
    ann, layers = random_network(n_steps=None, depth=5), []
    for layer in ann.layers:
        grid, step = on_grid(layer.affine.weight)
        shortcut = None if layer.shortcut is None else np.ones_like(layer.shortcut)
        layers.append(Layer(Affine(grid * step[:, None], layer.affine.bias), shortcut))
    return replace(ann, layers=tuple(layers))


ANN, X = make_ann(), random_rows(200)
CENTRED = torch.from_numpy(np.rint(encode(ANN.encoding, X)) - ANN.encoding.mean)


def threshold(snn, ann=ANN):
    return float(ann.layers[0].affine.bias[0] / snn.layers[0].affine.bias[0])


def assert_same_counts(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert 0.1 < np.mean(ours > 0) < 0.9
        # A potential within float32 rounding of the threshold may fire a step apart.
        assert np.mean(ours != theirs.numpy()) < 0.002


def test_stepwise_gives_the_spikes_of_spikingjellys_converted_net():
    trunk = converted_trunk(ANN, X).eval()
    nodes = [module for module in trunk.modules() if isinstance(module, neuron.IFNode)]
    spikes = {node: [] for node in nodes}
    for node in nodes:
        node.v = 0.5
        node.register_forward_hook(lambda node, _, fired: spikes[node].append(fired))
    with torch.no_grad():
        for _ in range(STEPS):
            trunk(CENTRED)
    counts = [sum(spikes[node]) for node in nodes]
    assert_same_counts(trunk_outputs(convert(ANN, X), X, "stepwise"), counts)


def test_count_equals_if_nodes_driven_layer_by_layer():
    snn, signals = convert(ANN, X), [CENTRED]
    for layer in snn.layers:
        current = signals[-1] @ torch.tensor(layer.affine.weight).T + torch.tensor(
            layer.affine.bias
        )
        if layer.shortcut is not None:
            current += torch.tensor(layer.shortcut) * signals[-2]
        node = neuron.IFNode(v_reset=None).eval()
        node.v = 0.5
        signals.append(sum(node(current) for _ in range(STEPS)) / STEPS)
    assert_same_counts(trunk_outputs(snn, X), [(STEPS * rates).round() for rates in signals[1:]])


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_sets_the_threshold_that_it_names(mode):
    first = trunk_outputs(ANN, X)[0]
    shares = {"max": 1, "1/2": 1 / 2, "1/3": 1 / 3, "1/4": 1 / 4, "1/5": 1 / 5}
    expected = first.max() * shares[mode] if mode in shares else np.quantile(first, 0.999)
    assert threshold(convert(ANN, X, mode)) == pytest.approx(expected, rel=1e-4)


def test_many_steps_approach_the_ann():
    expected = simulate(ANN, X)
    gaps = [np.abs(simulate(convert(ANN, X, n_steps=n), X) - expected).mean() for n in (3, 127)]
    assert gaps[1] < gaps[0] / 4
    assert np.abs(spikingjelly_predictor(ANN, X, 200)(X) - expected).mean() < 0.01


@pytest.mark.parametrize("n_rows", [200, 5_000])
def test_row_order_does_not_matter(n_rows):
    rows = random_rows(n_rows)
    shuffled = np.random.default_rng(0).permutation(rows)
    for one, other in zip(convert(ANN, rows).layers, convert(ANN, shuffled).layers, strict=True):
        np.testing.assert_array_equal(one.affine.weight, other.affine.weight)


@pytest.mark.parametrize("mode", ["99.9%", "max"])
def test_an_outlier_row_does_not_move_the_thresholds(mode):
    spoilt = np.vstack([np.full((1, 12), 1e6, np.float32), X])
    assert threshold(convert(ANN, spoilt, mode)) == threshold(convert(ANN, X, mode))


def test_a_dead_layer_converts_and_stays_silent():
    layers = list(ANN.layers)
    layers[1] = Layer(Affine(layers[1].affine.weight, np.full(24, -100)))
    dead = replace(ANN, layers=tuple(layers))
    snn = convert(dead, X, n_steps=127)
    assert not trunk_outputs(snn, X)[1].any()
    assert np.abs(simulate(snn, X) - simulate(dead, X)).mean() < 0.005


def test_equalising_keeps_the_function_and_makes_the_conversion_finer():
    first, second, *later = random_network(n_steps=None, depth=2).layers
    sizes = np.geomspace(0.25, 1, 24)
    first = Layer(Affine(first.affine.weight * sizes[:, None], first.affine.bias * sizes))
    second = Layer(Affine(second.affine.weight / sizes, second.affine.bias))
    uneven = replace(random_network(n_steps=None, depth=2), layers=(first, second, *later))
    expected, even = simulate(uneven, X), equalise(uneven, X)
    np.testing.assert_allclose(simulate(even, X), expected, atol=1e-5)
    np.testing.assert_allclose(simulate(equalise(ANN, X), X), simulate(ANN, X), atol=1e-5)
    gaps = [
        np.abs(simulate(convert(ann, X, n_steps=7), X) - expected).mean() for ann in (even, uneven)
    ]
    assert gaps[0] < 0.8 * gaps[1]


def test_silent_neurons_are_dropped_down_to_a_multiple_of_16():
    snn = random_network(width=96, depth=4)
    layers = list(snn.layers)
    bias = np.where(np.arange(96) % 4 == 0, layers[1].affine.bias, -100)
    layers[1] = Layer(Affine(layers[1].affine.weight, bias))
    snn = replace(snn, layers=tuple(layers))
    dropped = drop_silent(snn, X)
    assert dropped.widths[1] == 32 and weights_read(dropped, X) < weights_read(snn, X)
    # The next layer's 8-bit grid is finer without the dropped weights.
    assert np.abs(simulate(dropped, X) - simulate(snn, X)).mean() < 0.01


def test_the_penalty_prefers_few_neurons_to_many_that_send_the_same_spikes():
    few, many = torch.zeros(2, 1, 8)
    few[0, 0], many[0, :4] = 4 / STEPS, 1 / STEPS
    assert activity_cost([few]) < 0.5 * activity_cost([many])
