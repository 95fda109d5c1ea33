"""Small synthetic problems that a model can learn in a second, and a way to interrupt it."""

import logging
from contextlib import contextmanager

import numpy as np

from spikeldl.schema import Schema
from spikeldl.train.fit.rows import Rows
from spikeldl.train.fit.trainer import Trainer
from spikeldl.train.model.encoding import fit_encoding, to_levels
from spikeldl.train.recipe import make_recipe

QUICK = {"width": 32, "depth": 3, "epochs": 9, "batch_size": 32, "graph": "none"}


def learnable(n_rows=300, n_features=6, n_labels=4, seed=0):
    """Return features, and distributions that are a smooth function of them, for every seed."""
    weight = np.random.default_rng(99).normal(size=(n_features, n_labels)) / n_features**0.5
    X = np.random.default_rng(seed).normal(size=(n_rows, n_features)).astype(np.float32)
    powers = np.exp(1.5 * np.tanh(X) @ weight)
    return X, (powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)


def rows_of(X, D, schema=None):
    """Return the encoded rows of a fit."""
    encoding = fit_encoding(X, schema := schema or Schema.unnamed(D.shape[1]))
    return Rows(to_levels(encoding, X), D, np.ones(len(D), np.float32), encoding, schema)


def trainer_for(X, D, **settings):
    return Trainer(make_recipe(settings, *X.shape, D.shape[1]), rows_of(X, D), X)


def clustered(n_groups=30, size=24, n_features=20):
    """Return shuffled rows whose labels depend on how they depart from their group's centre.

    The third value holds those centres.
    """
    departures, D = learnable(n_groups * size, n_features=4)
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(n_groups, n_features))[rng.permutation(len(D)) % n_groups]
    X = centres + 0.05 * rng.normal(size=centres.shape)
    X[:, :4] += 0.5 * departures
    return X.astype(np.float32), D, centres


@contextmanager
def interrupt_on(words):
    """Press Ctrl-C when the fit reports `words`."""

    class Interrupt(logging.Handler):
        def emit(self, record):
            if words in record.getMessage():
                raise KeyboardInterrupt

    logger, handler = logging.getLogger("spikeldl.train"), Interrupt()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
