"""The engines that can run a model file, and which of them is faster here."""

import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec

import numpy as np

from spikeldl.data import check_features
from spikeldl.errors import SettingError
from spikeldl.formats import PathLike
from spikeldl.runtime.engines import lynxi
from spikeldl.runtime.engines.event.engine import EventEngine
from spikeldl.runtime.engines.onnx import (
    COREML,
    CPU,
    OnnxEngine,
    check_values,
    has_coreml,
    in_batches,
)
from spikeldl.runtime.images import Backbone
from spikeldl.runtime.info import ModelInfo
from spikeldl.runtime.model_file import ModelFile, backbone_of, read_info

# Maps one or more float32 rows to distributions. A bad value may raise a bare FloatingPointError.
Engine = Callable[[np.ndarray], np.ndarray]

ENGINES = ("auto", "onnx", "event", "coreml", "lynxi")

_TIMED_CALLS = 5


def available_engines(path: PathLike) -> list[str]:
    """Name the engines that this machine has for the model file at `path`."""
    info = read_info(path)
    names = cpu_engines(info)
    if "onnx" in names and has_coreml():
        names.append("coreml")
    if info.static_rows and lynxi.sdk_present():
        names.append("lynxi")
    return names


def cpu_engines(info: ModelInfo) -> list[str]:
    """Name the engines among which `auto` chooses."""
    present = {"onnx": find_spec("onnxruntime"), "event": info.is_integer and find_spec("llvmlite")}
    return [name for name, found in present.items() if found]


def open_engine(
    name: str,
    model: ModelFile,
    threads: int,
    library: PathLike | None = None,
    skip_zeros: bool | None = None,
) -> Engine:
    """Load `model` into the engine called `name`. The last two options are the event engine's."""
    if name == "event":
        return _open_event(model, threads, library, skip_zeros)
    if name == "lynxi":
        return _open_lynxi(model)
    if name == "coreml" and not has_coreml():
        raise SettingError("This onnxruntime has no CoreML, which needs macOS. Use engine auto.")
    return OnnxEngine(model.content, model.info, threads, COREML if name == "coreml" else CPU)


def fastest(engines: Mapping[str, Callable[[np.ndarray], object]], rows: np.ndarray) -> str:
    """Name the engine that answers `rows` soonest, in the best of a few alternated calls."""
    best_s = dict.fromkeys(engines, np.inf)
    for _ in range(_TIMED_CALLS if len(engines) > 1 else 0):
        for name, engine in engines.items():
            started = time.perf_counter()
            engine(rows)
            best_s[name] = min(best_s[name], time.perf_counter() - started)
    return min(best_s, key=best_s.__getitem__)


def _open_event(
    model: ModelFile, threads: int, library: PathLike | None, skip_zeros: bool | None
) -> Engine:
    if model.network is None:
        raise SettingError(
            f"The event engine runs spiking models and int8 MLPs, but {model.path} holds another "
            "kind of graph. Use engine auto, or export an ANN again with --precision int8."
        )
    head = EventEngine(model.network, threads, library, skip_zeros)
    if not model.info.image_side:
        return head
    backbone = Backbone(backbone_of(model), threads)
    return lambda pixels: head(check_features(backbone(pixels), model.info.n_features))


def _open_lynxi(model: ModelFile) -> Engine:
    card = lynxi.LynxiEngine(model.path, model.info)

    def run(X: np.ndarray) -> np.ndarray:
        check_values(X, model.info)
        return in_batches(card, X, model.info.static_rows or 1, pad=True)

    return run
