"""The default model on the seven public sets: accuracy, cost, training time and intervals.

Folds are `KFold(10, shuffle=True, random_state=0)`: all ten for SJAFFE, the first three for the
rest. Each first fold's run is kept, for `tools.speed` to time.
"""

import argparse
import json
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold
from tabulate import tabulate

from spikeldl import metrics
from spikeldl.data import Dataset, load_dataset
from spikeldl.formats import write_text
from spikeldl.runs import files
from spikeldl.runs.writing import write_run
from spikeldl.runtime import Predictor
from spikeldl.train import SpikingLDL
from tools.accuracy.intervals import judge_intervals
from tools.speed.cases import SETS

_FEW_ROWS = 500


def measure_fold(data: Dataset, train: np.ndarray, test: np.ndarray, run: Path) -> dict[str, float]:
    """Fit as `spikeldl train` does, and score the exported files."""
    X, D, started = data.X[test], data.D[test], time.process_time()
    model = SpikingLDL().fit_with_baseline(data.X[train], data.D[train], data.schema)
    cpu_s = time.process_time() - started
    write_run(model, replace(data, X=data.X[train], D=data.D[train]), run)
    snn, mlp = (Predictor(run / name).predict(X) for name in (files.SNN_MODEL, files.MLP_MODEL))
    costs = model.summary_["models"]
    return {
        "mean KL": metrics.kl(D, np.tile(data.D[train].mean(axis=0), (len(D), 1))),
        "SNN KL": metrics.kl(D, snn),
        "rival KL": metrics.kl(D, mlp),
        "SNN Chebyshev": metrics.chebyshev(D, snn),
        "SNN weights read": costs["snn"]["weights_read"],
        "rival weights read": costs["mlp"]["weights_read"],
        "CPU s": cpu_s,
        **judge_intervals(model, X, D),
    }


def measure_set(name: str, runs: Path) -> dict[str, float]:
    """Return the means over the set's folds. A fold that `runs` already holds is not run again."""
    data, found = load_dataset(name), []
    folds = KFold(10, shuffle=True, random_state=0).split(data.X)
    for number, (train, test) in enumerate(islice(folds, 10 if len(data.X) < _FEW_ROWS else 3)):
        run = runs / (f"{name}-{number}" if number else name)
        if not (kept := run / "test.json").is_file():
            write_text(kept, json.dumps(measure_fold(data, train, test, run)))
        found.append(json.loads(kept.read_text()))
    return {key: float(np.mean([fold[key] for fold in found])) for key in found[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="NAME")
    parser.add_argument("--runs", type=Path, default=Path(".bench"), metavar="FOLDER")
    args = parser.parse_args()
    rows = [{"Data": name, **measure_set(name, args.runs)} for name in args.sets]
    print(tabulate(rows, "keys", "github", floatfmt=".5g"))


if __name__ == "__main__":
    main()
