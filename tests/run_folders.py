"""A run's folder as `train` leaves it, made from random networks."""

from dataclasses import replace

import numpy as np
import onnx
from networks import random_network, random_rows

from spikeldl.formats import write_json
from spikeldl.network import save_network, simulate


def write_run(folder, n_rows=60, schema=None, searched=True, **shape):
    """Write a run whose labels are the answers of the rival's holdout model, blurred.

    Unless it is `searched`, it has no rival of its own, like a run of 0.2.0.
    """
    kinds = {"snn": {"n_steps": 4}, "ann": {}, "mlp": {"width": 16} if searched else {}}
    for seed, place in enumerate((folder, folder / "validation")):
        for name, own in kinds.items():
            network = random_network(**{"depth": 3, **shape, "n_steps": None, "seed": seed, **own})
            network = replace(network, schema=schema or network.schema)
            save_network(network, place / f"{name}.npz")
    X = random_rows(n_rows, network.n_features)
    for at, names in network.schema.categories.items():
        X[:, at] = np.arange(n_rows) % len(names)
    X[::7, list(network.schema.gaps)] = np.nan
    D = 0.9 * simulate(network, X) + 0.1 / network.n_labels
    np.savez(folder / "validation/rows.npz", features=X, labels=D)
    if searched:
        common = {"projection": None, "n_steps": None, "kl": 0.1, "weights_read": 60}
        tried = [
            {**common, "stage": "linear", "widths": [], "chosen": False},
            {**common, "stage": "thinned", "widths": [24] * 3, "n_steps": 4, "chosen": True},
        ]
        summary = {"rival": {"ties": True, "reason": "made up"}, "tried": tried}
        write_json(folder / "summary.json", "summary", summary)
    return folder


def write_own_model(path):
    """Write a model that gives every label the same share."""
    text = """
        <ir_version: 9, opset_import: ["" : 17]>
        own (float[n, 12] rows) => (float[n, 5] shares) {
            shape = Constant<value_ints = [12, 5]>()
            zeros = ConstantOfShape(shape)
            scores = MatMul(rows, zeros)
            shares = Softmax(scores)
        }"""
    onnx.save(onnx.parser.parse_model(text), path)
