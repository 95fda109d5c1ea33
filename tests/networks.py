"""Random networks in which a fair share of neurons fire."""

from dataclasses import replace

import numpy as np

from spikeldl.network import Affine, Encoding, Head, Layer, Network
from spikeldl.network.parts import head_rows
from spikeldl.schema import Schema


def random_rows(n_rows, n_features=12, seed=1):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features)).astype(np.float32)


def random_network(
    n_features=12,
    width=24,
    depth=4,
    n_labels=5,
    n_steps=15,
    key_width=4,
    output="softmax",
    views=False,
    bent=False,
    seed=0,
    projection=None,
    n_extra_inputs=0,
    gaps=(),
):
    """Return a network for standard normal features; an ANN where `n_steps` is None."""
    rng = np.random.default_rng(seed)

    def affine(n_in, n_out, size):
        weight = rng.normal(size=(n_out, n_in)) * size / np.sqrt(n_in)
        return Affine(weight, rng.normal(size=n_out) * 0.1)

    n_inputs = n_features + n_extra_inputs
    ones = np.ones(n_inputs)
    if bent:
        encoding = Encoding(0 * ones, 40 * ones, rng.random(n_inputs) / 64, 63 * ones, 63 * ones)
    else:
        encoding = Encoding(-4 * ones, 16 * ones, 0 * ones, 0 * ones, 64 * ones)
    if n_extra_inputs:
        source = np.r_[:n_features, np.sort(rng.integers(n_features, size=n_extra_inputs))]
        shift = np.r_[np.zeros(n_features), rng.uniform(0, 3, n_extra_inputs)]
        encoding = replace(encoding, centre=encoding.centre + shift, source=source)
    if gaps:
        encoding = replace(encoding, gap=rng.integers(128, size=n_inputs))
    front = affine(n_inputs, projection, 1) if projection else None
    layers = [Layer(affine(projection or n_inputs, width, 0.4 / 16), ceiling=3.0)]
    for index in range(1, depth):
        shortcut = rng.uniform(0.3, 0.8, width) if index % 2 == 0 else None
        layers.append(Layer(affine(width, width, 1.2), shortcut, ceiling=3.0))
    readout = affine(width, n_labels * head_rows(key_width), 3)
    head = Head(readout, key_width, output, affine(width, 2 * n_labels**2, 1))
    masks = rng.random((n_steps, n_inputs)) < 0.8 if views else None
    schema = replace(Schema.unnamed(n_labels), gaps=gaps)
    return Network(encoding, tuple(layers), head, schema, n_steps, masks, front)
