"""Score the spiking model and its relatives as a device would run them. This loads torch."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.benchmarks.accuracy.contenders import MethodSpec
from spikeldl.export import export
from spikeldl.runtime import Predictor
from spikeldl.train import SpikingLDL
from spikeldl.train.spiking.conversion import convert


class _Unconverted(SpikingLDL):
    _is_spiking = False


def least_work(estimator: Any, names: Collection[str]) -> Any:
    """Return `estimator`, or one that skips the spikes where the methods `names` need none.

    Only the paper's ANN is the same either way. That of `auto` is trained for its conversion.
    """
    if set(names) <= {"ann", "converted"} and estimator.preset == "paper":
        return _Unconverted(**estimator.get_params(deep=False))
    return estimator


def predict_through_file(
    contender: MethodSpec, estimator: Any, training_X: np.ndarray, X: np.ndarray
) -> np.ndarray:
    """Export the contender's network from the fitted `estimator`, and run the file on `X`."""
    options = dict(contender.export_options)
    network = estimator.network_ if contender.name in ("snn", "mlp") else estimator.ann_network_
    if contender.name == "converted":
        chosen = {key: options.pop(key) for key in ("mode", "n_steps") if key in options}
        network = convert(network, training_X, **chosen)
    with tempfile.TemporaryDirectory() as folder:
        export(network, path := Path(folder, "model.onnx"), **options)
        return Predictor(path, engine="onnx").predict(X)
