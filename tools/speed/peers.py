"""The MLP in stock onnxruntime, in every form that a user might deploy."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

from spikeldl.export import export
from spikeldl.network import Affine, Head, Network
from tools.speed.timing import Predict


def stock(model: Path | bytes) -> Predict:
    """Return `InferenceSession.run` on one thread, with none of `Predictor`'s checks."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    run = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run
    return lambda X: run(None, {"features": X})


def mlp_forms(mlp: Network, X: np.ndarray, stem: Path) -> dict[str, Predict]:
    """Return the MLP as `float` and as three kinds of `int8/...`. `X` calibrates."""
    forms = ("float", "int8/own", "int8/static", "int8/dynamic")
    paths = {form: stem.with_suffix(f".{form.replace('/', '-')}.onnx") for form in forms}
    export(mlp, paths["float"], "float32")
    export(mlp, paths["int8/own"], "int8")
    # The quantiser logs advice for graphs that have not been optimised by hand.
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_dynamic(paths["float"], paths["int8/dynamic"])
        quantization.quantize_static(
            paths["float"],
            paths["int8/static"],
            _Calibration(X[:256]),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Gemm", "Relu"],
        )
    finally:
        logging.disable(logging.NOTSET)
    return {form: stock(path) for form, path in paths.items()}


def plain(mlp: Network) -> Network:
    """Return a net of the same width and depth with no shortcuts and no attention.

    It is for timing only, which for a dense net does not depend on the weights.
    """
    last, n_labels = mlp.head.readout, mlp.n_labels
    scores = Affine(np.full((n_labels, last.n_in), 1e-3), np.zeros(n_labels))
    layers = tuple(replace(layer, shortcut=None) for layer in mlp.layers)
    return replace(mlp, layers=layers, head=Head(scores, key_width=0))


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, X: np.ndarray) -> None:
        self._batches = iter([{"features": X}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)
