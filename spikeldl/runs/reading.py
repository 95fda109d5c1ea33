"""Read a run's folder: its networks, the holdout models, and the rows that those never saw."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.data import check_distributions, model_features
from spikeldl.data.readers.arrays import open_arrays
from spikeldl.errors import FormatError
from spikeldl.formats import PathLike, read_json
from spikeldl.network import Network, load_network
from spikeldl.runs import files

SCORED_ROWS = 2000
_NETWORKS = (files.SNN, files.MLP, files.HOLDOUT_SNN, files.HOLDOUT_MLP)


@dataclass(frozen=True, eq=False)
class Trained:
    """A run's folder, read. Only the holdout models never trained on the rows.

    `mlp` is the rival, and `ann` the MLP of the SNN's own shape. Where `summary` has no `rival`,
    the run searched for none, and the two are the same.
    """

    name: str
    snn: Network
    mlp: Network
    ann: Network
    holdout_snn: Network
    holdout_mlp: Network
    holdout_ann: Network
    X: np.ndarray
    D: np.ndarray
    summary: dict[str, Any]
    backbone: Path | None
    synthetic: bool = False  # Trained on made-up rows, so its scores mean nothing.


def load_run(folder: PathLike) -> Trained:
    folder = Path(folder)

    def present(name: str) -> Path:
        if not (folder / name).is_file():
            raise FormatError(
                f"There is no {folder / name}. Give the folder that `spikeldl train --out` wrote."
            )
        return folder / name

    snn, mlp, holdout_snn, holdout_mlp = (load_network(present(name)) for name in _NETWORKS)
    X, D = _held_out_rows(present(files.VALIDATION_ROWS), snn)
    summary = read_json(path, "summary") if (path := folder / files.SUMMARY).is_file() else {}
    ann, holdout_ann = mlp, holdout_mlp
    if "rival" in summary:
        ann, holdout_ann = (load_network(present(name)) for name in (files.ANN, files.HOLDOUT_ANN))
    networks = snn, mlp, ann, holdout_snn, holdout_mlp, holdout_ann
    shapes = {(each.n_features, each.n_labels) for each in networks} | {(X.shape[1], D.shape[1])}
    if len(shapes) > 1 or [bool(each.n_steps) for each in networks] != [True, False, False] * 2:
        raise FormatError(f"The files in {folder} are not of one run. Train it again.")
    backbone = folder / files.BACKBONE if snn.schema.backbone else None
    if backbone and not backbone.is_file():
        raise FormatError(f"This image run lacks {backbone}. Train it again.")
    return Trained(folder.resolve().name, *networks, X, D, summary, backbone)


def _held_out_rows(path: Path, network: Network) -> tuple[np.ndarray, np.ndarray]:
    with open_arrays(path) as arrays:
        X = model_features(arrays.get("features"), network.schema, network.n_features)
        D = arrays.get("labels")
    labelled = np.flatnonzero(np.isfinite(check_distributions(D, allow_missing=True)).all(axis=1))
    if len(X) != len(D) or not labelled.size:
        raise FormatError(f"{path} has no rows with all their labels. Train the run again.")
    # A file may be sorted by label, so its first rows are no fair sample.
    chosen = np.random.default_rng(0).permutation(labelled)[:SCORED_ROWS]
    return X[chosen], D[chosen]
