"""A user's own ONNX model, such as a forest or a large net, that maps features to probabilities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spikeldl.errors import FormatError
from spikeldl.formats import PathLike
from spikeldl.limits import MAX_MODEL_BYTES, check_limit
from spikeldl.runtime.engines.onnx import in_batches, loading_errors, open_session

_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
}
_ROWS_AT_ONCE = 4_096
_SUM_TOLERANCE = 0.02


class ForeignModel:
    """Maps (n, P) float32 rows to (n, L) distributions.

    The answer is the first output that holds a distribution for each row. Where the model names
    its classes, as scikit-learn's ZipMap does, they are matched to `label_names`.
    """

    def __init__(self, path: PathLike, n_features: int, label_names: Sequence[str]) -> None:
        self.path, self._labels = Path(path), list(label_names)
        check_limit(str(path), self.path.stat().st_size, MAX_MODEL_BYTES, "bytes")
        try:
            self._session = open_session(self.path.read_bytes())
        except loading_errors() as error:
            raise self._unfit("onnxruntime cannot load it by itself") from error
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        if others or self._input.type not in _INPUT_TYPES or len(shape) != 2:
            raise self._unfit("it does not take one table of real numbers")
        if isinstance(shape[1], int) and shape[1] != n_features:
            raise self._unfit(f"it takes {shape[1]} features, and the data has {n_features}")
        self._static_rows = shape[0] if isinstance(shape[0], int) and shape[0] > 0 else None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        n_rows = self._static_rows or _ROWS_AT_ONCE
        return in_batches(self._run, X, n_rows, pad=self._static_rows is not None)

    def outputs(self, X: np.ndarray) -> list:
        """Run the model and nothing else, which is what a timing should charge it with."""
        if self._static_rows and len(X) != self._static_rows:
            shape = (-(-len(X) // self._static_rows), self._static_rows, X.shape[1])
            return [self.outputs(part) for part in np.resize(X, shape)]
        rows = X.astype(_INPUT_TYPES[self._input.type], copy=False)
        return self._session.run(None, {self._input.name: rows})

    def _run(self, X: np.ndarray) -> np.ndarray:
        try:
            outputs = self.outputs(X)
        except loading_errors() as error:
            raise self._unfit(f"it fails on the rows ({error})") from error
        for output in outputs:
            Q = self._by_name(output) if isinstance(output, list) else output
            if Q.shape == (len(X), len(self._labels)) and Q.dtype.kind == "f":
                sums = Q.sum(axis=1, keepdims=True, dtype=np.float32)
                if Q.min() > -1e-4 and np.abs(sums - 1).max() < _SUM_TOLERANCE:
                    return (np.maximum(Q, 0) / sums).astype(np.float32)
        raise self._unfit(f"no output holds {len(self._labels)} probabilities that sum to 1")

    def _by_name(self, rows: list) -> np.ndarray:
        if not isinstance(rows[0], dict):
            return np.empty(0)
        classes = {str(name): name for name in rows[0]}
        if set(classes) == set(self._labels):
            order = [classes[name] for name in self._labels]
        elif list(rows[0]) == list(range(len(self._labels))):
            order = list(rows[0])
        else:
            raise self._unfit(
                f"its classes are {', '.join(classes)}, not {', '.join(self._labels)}"
            )
        return np.array([[row[name] for name in order] for row in rows], np.float32)

    def _unfit(self, cause: str) -> FormatError:
        return FormatError(
            f"{self.path} cannot be used: {cause}. Give one ONNX file that maps the same features, "
            "in the same order, to a probability for each label."
        )
