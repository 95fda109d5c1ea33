"""A model for the IDR paper's protocol, where the user has no run on the Gene data set."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.benchmarks.measure.protocol import GENE_SHAPE
from spikeldl.data import Dataset
from spikeldl.errors import needs_extra
from spikeldl.runs.reading import Trained, load_run
from spikeldl.schema import Schema

log = logging.getLogger(__name__)

_N_ROWS, _N_EPOCHS = 600, 5


def train_stand_in(folder: Path) -> Trained:
    """Train the paper's preset briefly, on synthetic rows of the Gene data set's shape."""
    with needs_extra("train"):
        from spikeldl.runs import train_run
    log.info("Training a Gene-shaped stand-in on synthetic rows.")
    n_features, n_labels = GENE_SHAPE
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_N_ROWS, n_features)).astype(np.float32)
    D = np.exp(np.tanh(X @ rng.normal(size=(n_features, n_labels)) / np.sqrt(n_features)))
    D = (D / D.sum(axis=1, keepdims=True)).astype(np.float32)
    dataset = Dataset(folder.name, X, D, Schema.unnamed(n_labels))
    train_run(dataset, folder, preset="paper", epochs=_N_EPOCHS, random_state=0)
    return replace(load_run(folder), synthetic=True)
