"""Whole commands, timed from the start of their process to its end."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from spikeldl.data import Dataset
from spikeldl.runs import files, train_run
from spikeldl.schema import Schema

_N_FEATURES, _N_LABELS, _N_ROWS = 24, 6, 1_000_000
# Reads the file and writes as many rows of answers, but predicts nothing.
_PANDAS = (
    "import sys, pandas; table = pandas.read_csv(sys.argv[1], header=None); "
    f"table.iloc[:, :{_N_LABELS}].astype('float32').to_csv(sys.stdout, index=False)"
)
# A child starts with its parent's peak memory, so a small process must be the parent.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def commands(scratch: Path) -> Iterator[dict[str, str]]:
    """Time the command line with a small model of synthetic rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(_N_ROWS, _N_FEATURES)).astype(np.float32)
    D = rng.dirichlet(np.ones(_N_LABELS), 1_000).astype(np.float32)
    dataset = Dataset("synthetic", X[: len(D)], D, Schema.unnamed(_N_LABELS))
    train_run(dataset, scratch / "small", width=128, depth=3, epochs=2)
    one, many = scratch / "one.csv", scratch / "many.csv"
    np.savetxt(one, X[:1], "%.5f", ",")
    np.savetxt(many, X, "%.5f", ",")

    predict: list[str | Path] = ["-m", "spikeldl", "predict", scratch / "small" / files.SNN_MODEL]
    lines: dict[str, list[str | Path]] = {
        "`spikeldl --help`": ["-m", "spikeldl", "--help"],
        "`predict`, one row": [*predict, one],
        "`predict`, a million rows": [*predict, many],
        "The same with `--engine onnx`": [*predict, many, "--engine", "onnx"],
        "pandas, only reading and writing them": ["-c", _PANDAS, many],
    }
    for name, words in lines.items():
        peak_bytes = int(_run(["-c", _PEAK, sys.executable, *words])[1].split()[-1])
        peak_bytes *= 1 if sys.platform == "darwin" else 1024
        time_s = median(_run(words)[0] for _ in range(3))
        yield {"Command": name, "Seconds": f"{time_s:.2f}", "Peak MB": f"{peak_bytes / 1e6:.0f}"}


def _run(words: list[str | Path]) -> tuple[float, str]:
    """Return how long Python takes with these arguments, and its standard error."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.perf_counter() - started, done.stderr
