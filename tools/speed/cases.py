"""The benchmark's runs: each public set's default, trained once as a user would train it."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from spikeldl.data import load_dataset
from spikeldl.formats import read_json
from spikeldl.network import Network, load_network
from spikeldl.runs import files, train_run

logger = logging.getLogger(__name__)

SETS = ("SBU_3DFE", "SCUT_FBP", "Movie", "SJAFFE", "emotion6", "Yeast_diau", "M2B")


@dataclass(frozen=True, eq=False)
class Case:
    """A run, and test rows that it never saw."""

    run: Path
    snn: Network
    rival: Network
    summary: dict[str, Any]
    X: np.ndarray
    D: np.ndarray


def load_case(name: str, runs: Path) -> Case:
    """Return the set's run on the first of ten folds, training it unless `runs` has it."""
    data, run = load_dataset(name), runs / name
    train, test = next(KFold(10, shuffle=True, random_state=0).split(data.X))
    if not (run / files.SUMMARY).is_file():
        logger.warning("Training %s into %s.", name, run)
        train_run(replace(data, X=data.X[train], D=data.D[train]), run, random_state=0, force=True)
    snn, rival = (load_network(run / file) for file in (files.SNN, files.MLP))
    summary = read_json(run / files.SUMMARY, "summary")
    return Case(run, snn, rival, summary, data.X[test], data.D[test])
