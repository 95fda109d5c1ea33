"""The engines that can run a model file, and which of them is faster here."""

import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import onnxruntime

from spikeldl.data import check_features
from spikeldl.errors import SettingError, needs_extra
from spikeldl.formats import PathLike
from spikeldl.runtime.engines import lynxi
from spikeldl.runtime.engines.onnx import COREML, CPU, OnnxEngine, in_batches
from spikeldl.runtime.images import Backbone
from spikeldl.runtime.info import ModelInfo
from spikeldl.runtime.model_file import ModelFile, read_info

# Maps one or more float32 rows to distributions. NaN or infinity raises FloatingPointError.
Engine = Callable[[np.ndarray], np.ndarray]

ENGINES = ("auto", "onnx", "event", "coreml", "lynxi")


def available_engines(path: PathLike) -> list[str]:
    """Name the engines that this machine has for the model file at `path`."""
    info = read_info(path)
    names = cpu_engines(info)
    if COREML in onnxruntime.get_available_providers():
        names.append("coreml")
    if info.static_rows and lynxi.sdk_present():
        names.append("lynxi")
    return names


def cpu_engines(info: ModelInfo) -> list[str]:
    """Name the engines among which `auto` chooses."""
    installed = find_spec("numba") and find_spec("onnx")
    return ["onnx", "event"] if installed and _has_integer_spikes(info) else ["onnx"]


def open_engine(name: str, model: ModelFile, threads: int) -> Engine:
    """Load `model` into the engine called `name`."""
    if name == "event":
        return _open_event(model, threads)
    if name == "lynxi":
        return _open_lynxi(model)
    if name == "coreml" and COREML not in onnxruntime.get_available_providers():
        raise SettingError("This onnxruntime has no CoreML, which needs macOS. Use engine auto.")
    return OnnxEngine(model.content, model.info, threads, COREML if name == "coreml" else CPU)


def fastest(engines: dict[str, Engine], rows: np.ndarray) -> str:
    """Name the engine that answers `rows` soonest, in the best of a few alternated calls."""
    best_s = dict.fromkeys(engines, np.inf)
    for _ in range(3 if len(engines) > 1 else 0):
        for name, engine in engines.items():
            started = time.perf_counter()
            engine(rows)
            best_s[name] = min(best_s[name], time.perf_counter() - started)
    return min(best_s, key=best_s.__getitem__)


def _has_integer_spikes(info: ModelInfo) -> bool:
    return info.n_steps is not None and info.static_rows is None


def _open_event(model: ModelFile, threads: int) -> Engine:
    if not _has_integer_spikes(model.info):
        raise SettingError(
            f"The event engine runs spiking models, but {model.path} holds an ANN or a graph for "
            "an accelerator. Use engine auto."
        )
    with needs_extra("fast"):
        from spikeldl.runtime.engines.event import EventEngine, backbone_of
    head = EventEngine(model, threads)
    if not model.info.image_side:
        return head
    backbone = Backbone(backbone_of(model), threads)
    return lambda pixels: head(check_features(backbone(pixels), model.info.n_features))


def _open_lynxi(model: ModelFile) -> Engine:
    card = lynxi.LynxiEngine(model.path, model.info)

    def run(X: np.ndarray) -> np.ndarray:
        if not np.isfinite(X).all():
            raise FloatingPointError
        return in_batches(card, X, model.info.static_rows or 1, pad=True)

    return run
