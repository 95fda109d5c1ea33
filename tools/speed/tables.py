"""The rows that one trained run adds to each table of docs/performance.md."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikeldl.benchmarks.measure.contenders import always_firing
from spikeldl.export import export
from spikeldl.formats import read_json
from spikeldl.network import Network, load_network
from spikeldl.runs import files
from spikeldl.runs.reading import load_run
from spikeldl.runtime import Predictor
from spikeldl.train.literal import paper_epoch, unfolded_onnx
from spikeldl.train.spiking.conversion import spikingjelly_predictor
from tools.speed.peers import mlp_forms, plain, stock
from tools.speed.timing import Predict, median_call_s, read_rate

Row = dict[str, str]

_BATCH_SIZES = (1, 32, 1024)
_LARGE_BATCH = 16_384
# Fits a second-level cache, as the weights do over which the rows of a batch pass together.
_CACHED_BYTES = 2**19


class Subject:
    """A run, with a scratch folder for its exports. Each contender's turn takes `turn_s`."""

    def __init__(self, run: Path, scratch: Path, turn_s: float) -> None:
        self.run, self.scratch, self.turn_s = run, scratch, turn_s
        self.trained = load_run(run)
        self.summary = read_json(run / files.SUMMARY, "summary")
        self.snn = Predictor(run / files.SNN_MODEL).predict
        self.mlp = mlp_forms(self.trained.mlp, self.trained.X, scratch / "mlp")

    def predictor(self, network: Network, schedule: str = "count") -> Predict:
        export(network, self.scratch / files.SNN_MODEL, schedule=schedule)
        return Predictor(self.scratch / files.SNN_MODEL, "event").predict

    def time_s(self, contenders: dict[str, Predict], n_rows: int) -> dict[str, float]:
        """Time the contenders. Those named `kind/form` count as one `kind`: their fastest."""
        best: dict[str, float] = {}
        for name, time_s in median_call_s(contenders, self.trained.X, n_rows, self.turn_s).items():
            kind = name.partition("/")[0]
            best[kind] = min(time_s, best.get(kind, np.inf))
        return best


def models(subject: Subject) -> Iterator[Row]:
    scores, snn = subject.summary["scores"], subject.summary["models"]["snn"]
    yield {
        "SNN layers": " ".join(map(str, snn["widths"])),
        "Steps": str(snn["n_steps"]),
        "Active blocks": f"{snn['block_share']:.0%}",
        "MLP layers": f"{len(subject.trained.mlp.widths)}×{subject.trained.mlp.widths[0]}",
        **{f"{name.upper()} KL": f"{scores[name]['kl']:.4f}" for name in ("ann", "snn", "mlp")},
        "SNN ÷ ANN": f"{scores['snn']['kl'] / scores['ann']['kl']:.3f}",
    }


def peers(subject: Subject) -> Iterator[Row]:
    forms = mlp_forms(plain(subject.trained.mlp), subject.trained.X, subject.scratch / "plain")
    headless = {name.replace("int8", "plain"): run for name, run in forms.items() if "/" in name}
    for n_rows in _BATCH_SIZES:
        times = subject.time_s({"snn": subject.snn, **subject.mlp, **headless}, n_rows)
        yield {
            "Rows": f"{n_rows:,}",
            "SNN, µs": _micro(times["snn"]),
            "Float MLP": _ratio(times["float"], times["snn"]),
            "Int8 MLP": _ratio(times["int8"], times["snn"]),
            "Plain int8 MLP": _ratio(times["plain"], times["snn"]),
        }


def sources(subject: Subject) -> Iterator[Row]:
    snn, mlp = subject.trained.snn, subject.trained.mlp
    unfolded = unfolded_onnx(mlp.n_features, mlp.widths[0], len(mlp.widths), mlp.n_labels)
    contenders = {
        "unfolded": stock(unfolded),
        **subject.mlp,
        "kernel": subject.predictor(always_firing(replace(mlp, n_steps=snn.n_steps))),
        "narrower": subject.predictor(always_firing(snn)),
        "snn": subject.snn,
    }
    for n_rows in _BATCH_SIZES[:2]:
        times = subject.time_s(contenders, n_rows)
        yield {
            "Rows": str(n_rows),
            "Folding": _ratio(times["unfolded"], times["float"]),
            "Int8": _ratio(times["float"], times["int8"]),
            "One kernel": _ratio(times["int8"], times["kernel"]),
            "Dropped neurons": _ratio(times["kernel"], times["narrower"]),
            "Skipped blocks": _ratio(times["narrower"], times["snn"]),
        }


def limit(subject: Subject) -> Iterator[Row]:
    touched = subject.summary["models"]["snn"]["weights_read"]
    stored = sum(layer.affine.weight.size for layer in subject.trained.snn.layers)
    for n_rows, cached_bytes in ((1, max(stored, _CACHED_BYTES)), (1024, _CACHED_BYTES)):
        rate = n_rows * touched / subject.time_s({"snn": subject.snn}, n_rows)["snn"]
        best_rate = read_rate(cached_bytes, subject.turn_s)
        yield {
            "Rows": f"{n_rows:,}",
            "kB a row": f"{touched / 1e3:,.0f}",
            "GB/s": f"{rate / 1e9:.0f}",
            "Cache, GB/s": f"{best_rate / 1e9:.0f}",
            "Share of the limit": f"{rate / best_rate:.0%}",
        }


def stepwise(subject: Subject) -> Iterator[Row]:
    snn, ann = subject.trained.snn, load_network(subject.run / files.ANN)
    contenders = {
        "ours": subject.predictor(snn, "stepwise"),
        "peer": spikingjelly_predictor(ann, subject.trained.X, snn.n_steps or 1),
    }
    for n_rows in _BATCH_SIZES[:2]:
        times = subject.time_s(contenders, n_rows)
        ratio = _ratio(times["peer"], times["ours"])
        yield {"Rows": str(n_rows), "Stepwise, µs": _micro(times["ours"]), "SpikingJelly": ratio}


def threads(subject: Subject) -> Iterator[Row]:
    two = Predictor(subject.run / files.SNN_MODEL, threads=2).predict
    for n_rows in (1024, _LARGE_BATCH):
        times = subject.time_s({"one": subject.snn, "two": two}, n_rows)
        yield {"Rows": f"{n_rows:,}", "Two threads": _ratio(times["one"], times["two"])}


def training(subject: Subject) -> Iterator[Row]:
    rows = np.arange(subject.summary["n_rows"]) % len(subject.trained.X)
    X, D = subject.trained.X[rows], subject.trained.D[rows]
    ours, literal = (paper_epoch(X, D, literal=choice) for choice in (False, True))
    times = subject.time_s({"ours": lambda _: ours(), "literal": lambda _: literal()}, 1)
    ratio = _ratio(times["literal"], times["ours"])
    yield {"Paper preset, s an epoch": f"{times['ours']:.2f}", "Literal model": ratio}


TABLES: dict[str, Callable[[Subject], Iterator[Row]]] = {
    table.__name__: table for table in (models, peers, sources, limit, stepwise, threads, training)
}


def _ratio(slower_s: float, faster_s: float) -> str:
    ratio = slower_s / faster_s
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}×"


def _micro(time_s: float) -> str:
    return f"{time_s * 1e6:,.{1 if time_s < 1e-4 else 0}f}"
