"""Print the paper's SNN beside the MLP of its own shape, and beside the rival of `auto`."""

import argparse
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from spikeldl.benchmarks.measure.protocol import PAPER_BATCH
from spikeldl.data import load_dataset
from spikeldl.export import export
from spikeldl.metrics import kl
from spikeldl.network import Network, load_network
from spikeldl.network.integer import to_integers
from spikeldl.runs import files, train_run
from spikeldl.runtime import Predictor
from tools.speed.cases import SETS, load_case
from tools.speed.tables import Row, _instructions, _shape
from tools.speed.timing import call_s

_CPUS = ("cortex-a72", "cortex-a76")
_MLP_FORMS: dict[str, bool | None] = {"": False, ", zeros skipped": True}


def compare(
    models: Mapping[str, Network], X: np.ndarray, D: np.ndarray, turn_s: float
) -> list[Row]:
    """Run each model on our engine. An MLP is int8, and comes dense and with its zeros skipped."""
    forms: dict[str, tuple[Network, bool | None, Predictor]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, network) in enumerate(models.items()):
            path = Path(folder, f"{number}.onnx")
            export(network, path, "float16" if network.n_steps else "int8")
            for form, skips in ({"": None} if network.n_steps else _MLP_FORMS).items():
                forms[name + form] = network, skips, Predictor(path, "event", skip_zeros=skips)
        calls = {name: (predictor.predict, X) for name, (*_, predictor) in forms.items()}
        times = call_s(calls, PAPER_BATCH, turn_s)
    return [
        {
            "Model": name,
            "Shape": _shape(network),
            "Test KL": f"{kl(D, predictor.predict(X)):.4f}",
            "µs a row": f"{1e6 * times[name] / PAPER_BATCH:.2f}",
        }
        | {cpu: f"{_instructions(to_integers(network), cpu, X, skips):,.0f}" for cpu in _CPUS}
        for name, (network, skips, predictor) in forms.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.speed.paper", description=__doc__)
    parser.add_argument("--set", choices=SETS, default=SETS[0])
    parser.add_argument("--runs", type=Path, default=".bench", help="where the runs are kept")
    args = parser.parse_args()
    paper = args.runs / "paper"
    if not (paper / args.set / files.SUMMARY).is_file():
        data = load_dataset(args.set)
        train, _ = next(KFold(10, shuffle=True, random_state=0).split(data.X))
        data = replace(data, X=data.X[train], D=data.D[train])
        train_run(data, paper / args.set, preset="paper", random_state=0, force=True)
    case = load_case(args.set, paper)
    models = {
        "The paper's SNN": case.snn,
        "The rival of `auto`": load_case(args.set, args.runs).rival,
        "Its own ANN": load_network(case.run / files.ANN),
    }
    with threadpool_limits(1):
        rows = compare(models, case.X, case.D, turn_s=0.1)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(*(f"| {' | '.join(cells)} |" for cells in lines), sep="\n")


if __name__ == "__main__":
    main()
