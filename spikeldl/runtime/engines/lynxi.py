"""Run a static graph on a Lynxi card, through the vendor's lyngor (compile) and lynpy (run).

The SDK is closed. These calls follow public code that uses it, and have not run on a card.
"""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from spikeldl.errors import DeviceError, SettingError
from spikeldl.formats import PathLike, cache_folder
from spikeldl.runtime.engines.onnx import OnnxEngine, in_batches
from spikeldl.runtime.info import ModelInfo

log = logging.getLogger(__name__)

COMPILE_DEADLINE_S = 3 * 3600
N_COMPARED_ROWS = 64
# Half precision flips a few spikes, so the card cannot match exactly. Its error is held against
# how much the answers differ between rows; a fixed bound would pass any near-uniform output.
LARGEST_ERROR_SHARE = 0.25
HALF_PRECISION_STEP = 2**-10

SDK_FIX = (
    "Install Lynxi's driver and SDK, which come from the vendor, and set `python` in the profile "
    "to a Python that imports them. If lyngor lives in another, name that in LYNGOR_PYTHON."
)


def missing_sdk_parts() -> list[str]:
    parts = ["lynpy"] if os.environ.get("LYNGOR_PYTHON") else ["lyngor", "lynpy"]
    return [name for name in parts if find_spec(name) is None]


def sdk_present() -> bool:
    return not missing_sdk_parts()


class LynxiEngine:
    """Map float32 batches of exactly `info.static_rows` rows to distributions."""

    def __init__(self, path: PathLike, info: ModelInfo) -> None:
        if not info.static_rows:
            raise SettingError(
                f"{path} takes batches of any size, but a Lynxi card needs a static graph. "
                "Export it again with --target lynxi-hp300."
            )
        if missing := missing_sdk_parts():
            raise DeviceError(f"This Python cannot import {' or '.join(missing)}. {SDK_FIX}")
        self._n_rows, self._turn = info.static_rows, threading.Lock()
        content = Path(path).read_bytes()
        folder = _compile(path, content, info.static_rows, info.n_features)
        n_batches = -(-N_COMPARED_ROWS // self._n_rows)
        rows = _mixed(info.check_rows, n_batches * self._n_rows)
        chip = os.environ.get("LYNXI_CHIP", "0")
        try:
            self._model = import_module("lynpy").Model(path=str(folder / "Net_0"), dev_id=int(chip))
            found = in_batches(self, rows, self._n_rows)
        except Exception as error:  # The SDK does not document its exceptions.
            raise DeviceError(
                f"lynpy could not run {folder / 'Net_0'} on chip {chip} ({error}). Check the card "
                f"with `lynxi-smi`. After an upgrade of the SDK, remove {folder}."
            ) from error
        _compare(found, OnnxEngine(content, info)(rows), folder / "compile.log")

    def __call__(self, X: np.ndarray) -> np.ndarray:
        with self._turn:  # The model has one set of output buffers, so the answer is also copied.
            self._model(self._model.input_tensor().from_numpy(np.ascontiguousarray(X)).apu())
            output = self._model.output_list()[0][0].cpu().numpy()
            return np.array(output, dtype=np.float32).reshape(self._n_rows, -1)


def _mixed(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Make `n_rows` different rows, by drawing each feature from one of `rows`."""
    choice = np.random.default_rng(0).integers(len(rows), size=(n_rows, rows.shape[1]))
    return np.take_along_axis(rows, choice, axis=0)


def _compare(found: np.ndarray, expected: np.ndarray, log_path: Path) -> None:
    """The compiler may drop an operation in silence, so onnxruntime is the judge."""
    error = np.abs(found - expected).mean() if found.shape == expected.shape else np.inf
    spread = np.abs(expected - expected.mean(axis=0)).mean()
    allowed = LARGEST_ERROR_SHARE * spread + HALF_PRECISION_STEP * expected.mean()
    if not error <= allowed:
        raise DeviceError(
            f"The card's answers differ from onnxruntime's by {error:.2g} on average, and "
            f"{allowed:.2g} is allowed. Look for unsupported operations in {log_path}, "
            "or export with --schedule count."
        )


def _compile(path: PathLike, content: bytes, n_rows: int, n_features: int) -> Path:
    """Return the folder that holds the compiled Net_0, compiling once for each file."""
    folder = cache_folder("lynxi").absolute() / hashlib.sha256(content).hexdigest()[:16]
    if (folder / "Net_0").is_dir():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    log_path = folder / "compile.log"
    log.info("Compiling %s for the card, which may take many minutes. Log: %s", path, log_path)
    script = Path(__file__).with_name("lynxi_compiler.py").read_bytes()
    python = os.environ.get("LYNGOR_PYTHON") or sys.executable
    with tempfile.TemporaryDirectory(dir=folder) as scratch, log_path.open("wb") as log_file:
        Path(scratch, "model.onnx").write_bytes(content)
        argv = [python, "-u", "-", f"{scratch}/model.onnx", scratch, str(n_rows), str(n_features)]
        try:
            # Only the status counts: lyngor logs errors on its way to success.
            subprocess.run(
                argv,
                input=script,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                cwd=scratch,
                timeout=COMPILE_DEADLINE_S,
                check=True,
            )
        except (subprocess.SubprocessError, OSError) as error:
            ending = "\n".join(log_path.read_text(errors="replace").splitlines()[-5:])
            raise DeviceError(
                f"lyngor could not compile {path}. Read {log_path}, which ends:\n{ending or error}"
            ) from error
        if not (folder / "Net_0").is_dir():  # Another process may have finished meanwhile.
            Path(scratch, "Net_0").rename(folder / "Net_0")
    return folder
