"""A run's folder as `train` leaves it, made from random networks."""

from dataclasses import replace

import numpy as np
from networks import random_network, random_rows

from spikeldl.network import save_network, simulate


def write_run(folder, n_rows=60, schema=None, **shape):
    """Write a run whose labels are the answers of the MLP's holdout, blurred."""
    for seed, place in enumerate((folder, folder / "validation")):
        for name, n_steps in (("snn", 4), ("mlp", None)):
            network = random_network(**{"depth": 3, **shape, "n_steps": n_steps, "seed": seed})
            network = replace(network, schema=schema or network.schema)
            save_network(network, place / f"{name}.npz")
    X = random_rows(n_rows, network.n_features)
    D = 0.9 * simulate(network, X) + 0.1 / network.n_labels
    np.savez(folder / "validation/rows.npz", features=X, labels=D)
    return folder
