"""The rows that one run adds to each table of docs/performance.md."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from spikeldl.export import export
from spikeldl.metrics import kl
from spikeldl.native import compile_model
from spikeldl.network import Network, encode, load_network
from spikeldl.network.integer import IntegerNetwork, to_integers
from spikeldl.runs import files
from spikeldl.runtime import Predictor
from spikeldl.runtime.engines.event.compiler import compile_object
from spikeldl.train.literal import paper_epoch
from spikeldl.train.spiking.conversion import spikingjelly_predictor
from tools.speed.cases import Case
from tools.speed.emulator import emulate
from tools.speed.peers import calibrated, peers, plain
from tools.speed.timing import Predict, call_s

Row = dict[str, str]

_BATCH_SIZES = (1, 32, 1024)
_LARGE_BATCH = 16_384
_EMULATED_ROWS = 32
_COUNTED_CPUS = {"A72": "cortex-a72", "A76": "cortex-a76", "M4": "cortex-m4"}


def models(case: Case, _: float) -> Iterator[Row]:
    facts, answers = case.summary["models"], _predictors(case)
    yield {
        "SNN": _shape(case.snn),
        "Steps": str(case.snn.n_steps),
        "Firing": f"{facts['snn']['firing_share']:.0%}",
        "Rival": _shape(case.rival),
        "Weights read": "; ".join(f"{facts[name]['weights_read']:,.0f}" for name in answers),
        "Test KL": "; ".join(f"{kl(case.D, np.asarray(f(case.X))):.4f}" for f in answers.values()),
    }


def runtimes(case: Case, turn_s: float) -> Iterator[Row]:
    """The rival keeps its shortcuts, scaling and checks on our engine, and loses them elsewhere."""
    encoding = case.rival.encoding
    inputs = encode(encoding, case.X) - encoding.mean
    layers = calibrated(plain(case.rival), inputs)
    ours = {name: (predict, case.X) for name, predict in _predictors(case).items()}
    for n_rows in _BATCH_SIZES:
        others = {name: (predict, inputs) for name, predict in peers(layers, n_rows).items()}
        times = call_s(ours | others, n_rows, turn_s)
        peer_s = min(times["LiteRT"], times["onnxruntime"])
        yield {
            "Rows": f"{n_rows:,}",
            "LiteRT, µs": _micro(times["LiteRT"]),
            "onnxruntime, µs": _micro(times["onnxruntime"]),
            "Rival, our engine": _ratio(peer_s, times["mlp"]),
            "SNN": _ratio(peer_s, times["snn"]),
        }


def spikes(case: Case, turn_s: float) -> Iterator[Row]:
    def ratios(predictors: dict[str, Predict]) -> str:
        contenders = {name: (predict, case.X) for name, predict in predictors.items()}
        times = [call_s(contenders, n_rows, turn_s) for n_rows in _BATCH_SIZES]
        return "; ".join(_ratio(each["mlp"], each["snn"]) for each in times)

    row = {"This CPU": ratios(_predictors(case))}
    if "+avx2" in llvm.get_host_cpu_features().flatten():
        row["Its AVX2 code"] = ratios(_predictors(case, "x86-64-v3"))
    snn, rival = to_integers(case.snn), to_integers(case.rival)
    for title, cpu in _COUNTED_CPUS.items():
        own = _instructions(snn, cpu, case.X)
        rivals = [_instructions(rival, cpu, case.X, skip_zeros) for skip_zeros in (False, True)]
        row[title] = f"{_ratio(rivals[0], own)} ({_ratio(min(rivals), own)})"
    yield row


def firmware(case: Case, _: float) -> Iterator[Row]:
    snn = to_integers(case.snn)
    compiled = compile_object(snn, "cortex-m4")
    stack_bytes = emulate(compiled, "cortex-m4", case.X[:_EMULATED_ROWS], snn.n_labels).stack_bytes
    sections = llvm.ObjectFileRef.from_data(compiled.content).sections()
    code_bytes = sum(part.size() for part in sections if part.is_text())
    yield {
        "Code, kB": f"{code_bytes / 1e3:.1f}",
        "Weights and other constants, kB": f"{(compiled.n_bytes - code_bytes) / 1e3:.1f}",
        "RAM, kB": f"{(compiled.scratch_bytes + stack_bytes) / 1e3:.1f}",
        "Instructions a row": f"{_instructions(snn, 'cortex-m4', case.X):,.0f}",
    }


def others(case: Case, turn_s: float) -> Iterator[Row]:
    def gain(title: str, slower: Predict, faster: Predict, n_rows: int) -> Row:
        times = call_s({"slower": (slower, case.X), "faster": (faster, case.X)}, n_rows, turn_s)
        return {"Comparison": title, "Gain": _ratio(times["slower"], times["faster"])}

    with tempfile.TemporaryDirectory() as folder:
        export(case.snn, Path(folder, files.SNN_MODEL), schedule="stepwise")
        stepwise = Predictor(Path(folder, files.SNN_MODEL), "event").predict
    ann = load_network(case.run / files.ANN)
    peer = spikingjelly_predictor(ann, case.X, case.snn.n_steps or 1)
    for n_rows in _BATCH_SIZES[:2]:
        yield gain(f"`stepwise` over SpikingJelly, batch {n_rows}", peer, stepwise, n_rows)
    model = case.run / files.SNN_MODEL
    one, two = (Predictor(model, threads=threads).predict for threads in (1, 2))
    yield gain(f"Two threads over one, batch {_LARGE_BATCH:,}", one, two, _LARGE_BATCH)
    ours, literal = (paper_epoch(case.X, case.D, literal=choice) for choice in (False, True))
    title = "An epoch of the `paper` preset over the literal torch model"
    yield gain(title, lambda _: literal(), lambda _: ours(), 1)


TABLES: dict[str, Callable[[Case, float], Iterator[Row]]] = {
    table.__name__: table for table in (models, runtimes, spikes, firmware, others)
}
# The tables that take only so many of the sets, from the first on.
N_SETS = {"runtimes": 3, "others": 1}


def _predictors(case: Case, cpu: str | None = None) -> dict[str, Predict]:
    """Return `Predictor.predict` of the SNN and of its rival: as it comes, or built for `cpu`."""
    found: dict[str, Predict] = {}
    for name, file in (("snn", files.SNN_MODEL), ("mlp", files.MLP_MODEL)):
        with tempfile.TemporaryDirectory() as folder:
            library = compile_model(case.run / file, folder, cpu).library if cpu else None
            found[name] = Predictor(case.run / file, library=library).predict
    return found


def _instructions(
    network: IntegerNetwork, cpu: str, X: np.ndarray, skip_zeros: bool | None = None
) -> float:
    """Return the mean count for a row, in one call on rows from all over X."""
    rows = np.random.default_rng(0).permutation(X)[:_EMULATED_ROWS]
    compiled = compile_object(network, cpu, skip_zeros=skip_zeros)
    return emulate(compiled, cpu, rows, network.n_labels).n_instructions / len(rows)


def _shape(network: Network) -> str:
    widths = network.widths
    trunk = f"{len(widths)}×{widths[0]}" if len(set(widths)) == 1 else " ".join(map(str, widths))
    return f"{network.projection.n_out} + {trunk}" if network.projection else trunk


def _ratio(slower: float, faster: float) -> str:
    ratio = slower / faster
    return f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}×"


def _micro(time_s: float) -> str:
    return f"{time_s * 1e6:,.{1 if time_s < 1e-4 else 0}f}"
