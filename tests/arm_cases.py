"""Models for emulated CPUs. Run with a folder, this writes them there with the host's answers."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from networks import random_network, random_rows

from spikeldl.export import export
from spikeldl.native import compile_model
from spikeldl.network import Affine
from spikeldl.runtime import Predictor


def heaviest(network):
    """Give the second layer full inputs and equal weights, which 16-bit sums could not hold.

    Its neurons end half-way up their range, so that a wrong sum is not clipped away.
    """
    first, second = network.layers[:2]
    shape = second.affine.weight.shape
    nearly_full = Affine(first.affine.weight / 4, np.full(shape[1], 0.9 * first.ceiling))
    signs = np.where(np.arange(shape[0]) % 2, 1, -1)
    weight = np.ones(shape) * signs[:, None] / (2 * shape[1])
    even = Affine(weight, np.where(signs < 0, second.ceiling, 0.0))
    layers = replace(first, affine=nearly_full), replace(second, affine=even)
    return replace(network, layers=layers)


GENE = {"n_features": 36, "width": 64, "depth": 8, "n_labels": 68}
ODD = {"n_features": 67, "width": 131, "n_labels": 7, "key_width": 3, "bent": True}
PLAIN = {"width": 96, "key_width": 0}
TABLE = {"width": 32, "depth": 3, "projection": 16, "n_extra_inputs": 5, "gaps": (3,)}
CASES = {
    "table": (random_network(**TABLE, key_width=2, bent=True), "float16", "count"),
    "count-float16": (random_network(243, 128, 6, 6, projection=64), "float16", "count"),
    "count-int8-odd-sizes": (random_network(**ODD, output="lnf"), "int8", "count"),
    "count-float32-many-labels": (random_network(**GENE), "float32", "count"),
    "count-int8-heaviest": (heaviest(random_network(**PLAIN, n_steps=127)), "int8", "count"),
    "stepwise-float16": (random_network(**ODD), "float16", "stepwise"),
    "stepwise-int8-views": (random_network(views=True, key_width=0), "int8", "stepwise"),
    "mlp-int8": (random_network(243, 160, 4, 6, n_steps=None, projection=64), "int8", "count"),
    "mlp-int8-heaviest": (heaviest(random_network(**PLAIN, n_steps=None)), "int8", "count"),
}
# Spikes are exact, so only float32 rounding is left. One wrong spike moves about 1e-3.
ROUNDING = 5e-6


def write_case(name, folder):
    """Return the model's path, rows, and what onnxruntime answers to them on the host."""
    (network, precision, schedule), model = CASES[name], Path(folder, f"{name}.onnx")
    export(network, model, precision, schedule)
    rows = random_rows(70, network.n_features)
    rows[::3, list(network.schema.gaps)] = np.nan
    return model, rows, Predictor(model, "onnx").predict(rows)


if __name__ == "__main__":
    for name in CASES:
        model, rows, answers = write_case(name, sys.argv[1])
        np.savez(model.with_suffix(".npz"), features=rows, answers=answers, rounding=ROUNDING)
        for cpu in sys.argv[2:]:
            compile_model(model, model.with_suffix("") / cpu, cpu)
