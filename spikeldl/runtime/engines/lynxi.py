"""Run a static graph on a Lynxi card, through the vendor's lyngor (compile) and lynpy (run).

The SDK is closed. These calls follow public code that uses it, and have not run on a card.
"""

import hashlib
import logging
import math
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from importlib.util import find_spec
from pathlib import Path
from typing import IO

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
    "Install Lynxi's driver and SDK, which come from the vendor. Set LYNXI_PYTHON to the SDK's "
    "Python, and LYNPY_FOLDER to the model zoo's common/libs, which holds lynpy.py. If lyngor "
    "lives in yet another Python, name that in LYNGOR_PYTHON."
)
# The variables that may name the Python of each part. The first that is set counts.
SDK_PYTHONS = {"lyngor": ("LYNGOR_PYTHON", "LYNXI_PYTHON"), "lynpy": ("LYNXI_PYTHON",)}


def _python_of(part: str) -> str | None:
    return next(filter(None, map(os.environ.get, SDK_PYTHONS[part])), None)


def missing_sdk_parts() -> list[str]:
    """Name the parts that this Python lacks, and for which no other place has been named."""
    parts = ["lyngor"] if os.environ.get("LYNPY_FOLDER") else ["lyngor", "lynpy"]
    return [part for part in parts if not _python_of(part) and find_spec(part) is None]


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
        self._answer_shape = info.static_rows, info.n_labels
        content = Path(path).read_bytes()
        self._folder = _compile(path, content, info.static_rows, info.n_features)
        self._chip = os.environ.get("LYNXI_CHIP", "0")
        script = Path(__file__).with_name("lynxi_runner.py").read_text(encoding="utf-8")
        sizes = map(str, (info.static_rows, info.n_features, info.n_labels))
        python, net = _python_of("lynpy") or sys.executable, str(self._folder / "Net_0")
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (_stop closes it)
        self._runner = subprocess.Popen(
            [python, "-c", script, net, self._chip, *sizes],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
        )
        weakref.finalize(self, _stop, self._runner, self._complaints)
        n_batches = -(-N_COMPARED_ROWS // self._n_rows)
        rows = _mixed(info.check_rows, n_batches * self._n_rows)
        found = in_batches(self, rows, self._n_rows)
        _compare(found, OnnxEngine(content, info)(rows), self._folder / "compile.log")

    def __call__(self, X: np.ndarray) -> np.ndarray:
        to_card, from_card = self._runner.stdin, self._runner.stdout
        assert to_card and from_card
        n_bytes = 4 * math.prod(self._answer_shape)
        with self._turn:
            try:
                to_card.write(X.tobytes())
                to_card.flush()
                answer = from_card.read(n_bytes)
            except BrokenPipeError:
                answer = b""
            except KeyboardInterrupt:  # Its answer would go to the next call.
                self._runner.kill()
                self._runner.wait()
                raise
        if len(answer) != n_bytes:
            raise self._failure()
        return np.frombuffer(answer, np.float32).reshape(self._answer_shape).copy()

    def _failure(self) -> DeviceError:
        status = self._runner.wait()
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip().splitlines()
        cause = said[-1] if said else f"status {status}"
        if "No module named" in cause:
            return DeviceError(f"The card's runtime does not start ({cause}). {SDK_FIX}")
        return DeviceError(
            f"lynpy could not run {self._folder / 'Net_0'} on chip {self._chip} ({cause}). Check "
            f"the card with `lynxi-smi`. After an upgrade of the SDK, remove {self._folder}."
        )


def _stop(runner: subprocess.Popen[bytes], complaints: IO[bytes]) -> None:
    with complaints:
        try:
            runner.communicate(timeout=5)  # At the end of its input, it frees the card.
        except subprocess.TimeoutExpired:
            runner.kill()


def _mixed(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Make `n_rows` different rows, by drawing each feature from one of `rows`."""
    choice = np.random.default_rng(0).integers(len(rows), size=(n_rows, rows.shape[1]))
    return np.take_along_axis(rows, choice, axis=0)


def _compare(found: np.ndarray, expected: np.ndarray, log_path: Path) -> None:
    """The compiler may drop an operation in silence, so onnxruntime is the judge."""
    error = np.abs(found - expected).mean()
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
    python = _python_of("lyngor") or sys.executable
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
