"""Run the file's graph in onnxruntime."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from spikeldl.data import model_features
from spikeldl.runtime.info import ModelInfo

# onnxruntime is imported where it is used: a device with a compiled library does without it.
if TYPE_CHECKING:
    from onnxruntime import InferenceSession

CPU = "CPUExecutionProvider"
COREML = "CoreMLExecutionProvider"

# Larger calls are no faster, and their intermediate values would fill a small device.
_NUMBERS_AT_ONCE = 2**21
_FATAL_ONLY = 4


def loading_errors() -> tuple[type[Exception], ...]:
    """Return what a damaged graph raises. The errors of onnxruntime share no base class."""
    native = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    kinds = [kind for kind in (vars(native).values() if native else ()) if isinstance(kind, type)]
    own = [kind for kind in kinds if issubclass(kind, Exception)]
    return *own, UnicodeDecodeError, FloatingPointError


def has_coreml() -> bool:
    import onnxruntime

    return COREML in onnxruntime.get_available_providers()


def check_values(X: np.ndarray, info: ModelInfo) -> None:
    """Refuse bad values on behalf of a graph, since static and version 1 graphs refuse none."""
    if info.image_side:
        return
    if info.schema.gaps or info.schema.categories:
        model_features(X, info.schema, info.n_features)
    elif not np.isfinite(X).all():
        raise FloatingPointError


def open_session(content: bytes, threads: int = 1, provider: str = CPU) -> "InferenceSession":
    """Open a model with no idle spinning and no access to other files."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # References to outside files resolve below this "folder", in which nothing can lie.
    folder_key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder_key, os.devnull)
    providers = [(COREML, {"ModelFormat": "MLProgram"}), CPU] if provider == COREML else [CPU]
    return onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)


def in_batches(
    run: Callable[[np.ndarray], np.ndarray], X: np.ndarray, n_rows: int, *, pad: bool = False
) -> np.ndarray:
    """Feed `run` at most `n_rows` at a time; with `pad`, exactly that many."""
    answers = []
    for start in range(0, len(X), n_rows):
        batch = X[start : start + n_rows]
        answers.append(run(np.resize(batch, (n_rows, *X.shape[1:])) if pad else batch))
    return np.concatenate(answers)[: len(X)]


class OnnxEngine:
    """Maps float32 rows, or an image model's pixels, to the graph's `outputs`, side by side."""

    def __init__(
        self,
        content: bytes,
        info: ModelInfo,
        threads: int = 1,
        provider: str = CPU,
        outputs: Sequence[str] = ("distribution",),
    ) -> None:
        self._session = open_session(content, threads, provider)
        self._input, self._outputs = "pixels" if info.image_side else "features", list(outputs)
        self._info, self._static = info, info.static_rows is not None
        n_passes = info.n_steps if info.schedule == "stepwise" and info.n_steps else 1
        per_row = max(n_passes * max(info.n_features, *info.widths), info.n_labels**2)
        n_rows = 1 if info.image_side else max(1, _NUMBERS_AT_ONCE // per_row)
        self._n_rows = info.static_rows or n_rows

    def __call__(self, X: np.ndarray) -> np.ndarray:
        check_values(X, self._info)
        if len(X) <= self._n_rows and not self._static:
            return self._run(X)
        return in_batches(self._run, X, self._n_rows, pad=self._static)

    def _run(self, X: np.ndarray) -> np.ndarray:
        tables = self._session.run(self._outputs, {self._input: X})
        return tables[0] if len(tables) == 1 else np.hstack(tables)
