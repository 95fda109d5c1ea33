"""Put the contenders on a device, check them there, and time one window at a time."""

import csv
import hashlib
import logging
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.benchmarks.measure.contenders import TIMED_ROWS, Entry, Field
from spikeldl.benchmarks.measure.protocol import Pace
from spikeldl.benchmarks.measure.timers import TEXT, NativeTimer, PythonTimer
from spikeldl.benchmarks.results import BIN_RATIO, Contender, Name
from spikeldl.data.writing import with_names
from spikeldl.devices.deployment import tryout_deadline_s
from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import ensure_runtime

log = logging.getLogger(__name__)

BACKBONE_IMAGE_SIDE = 224
# Native calls are timed in laps at least this long, beside which reading the clock is cheap.
LAP_S = 20e-6
_TRIAL_S = 0.005
_FROM_TEXT = ("snn-text", "rival-text")


class Lineup:
    """The contenders, loaded. `call_s` has a rough time for each contender and batch size."""

    def __init__(
        self,
        entries: dict[Name, Entry],
        timers: dict[Name, NativeTimer | PythonTimer],
        versions: dict[str, str],
        batches: list[int],
    ) -> None:
        self._entries, self._timers, self.versions = entries, timers, versions
        self._memory_bytes: dict[Name, int] = {}
        self.call_s: dict[tuple[Name, int], float] = {}
        for name in entries:
            for batch in [1] if name in (*_FROM_TEXT, "backbone") else batches:
                self.call_s[name, batch] = self._time(name, batch, _TRIAL_S, 0, 1)["median_s"]

    def clock_s(self) -> float:
        return self._timers["snn"].clock_s()

    def window(self, name: Name, batch: int, pace: Pace) -> dict[str, Any]:
        call_s, calls_per_lap = self.call_s[name, batch], pace.calls_per_pass
        if calls_per_lap == 1 and _is_native(name, self._entries[name]):
            calls_per_lap = math.ceil(LAP_S / call_s)
        seconds = max(pace.window_s, pace.least_calls * call_s)
        return self._time(name, batch, seconds, pace.margin_s, calls_per_lap)

    def contenders(self) -> dict[Name, Contender]:
        return {name: self._contender(name, entry) for name, entry in self._entries.items()}

    def _contender(self, name: Name, entry: Entry) -> Contender:
        with entry.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return Contender(
            entry.path.stat().st_size,
            digest,
            {batch: entry.engine for each, batch in self.call_s if each == name},
            self._memory_bytes.get(name) or None,
            entry.model,
            entry.native.model_bytes if entry.native and _is_native(name, entry) else None,
        )

    def _time(
        self, name: Name, batch: int, seconds: float, margin_s: float, calls_per_lap: int
    ) -> dict[str, Any]:
        size = TEXT if name in _FROM_TEXT else batch
        timed = self._timers[name].window(name, size, seconds, margin_s, calls_per_lap)
        memory_bytes = timed.get("peak_memory_bytes") or 0
        self._memory_bytes[name] = max(self._memory_bytes.get(name, 0), memory_bytes)
        return {**timed, **_latencies(timed["laps_ns"], calls_per_lap)}


def _latencies(laps_ns: dict[str, int], calls_per_lap: int) -> dict[str, Any]:
    """Turn a fine histogram of laps into a call's median, and the result's coarser bins."""
    calls_ns = np.maximum(np.array(list(laps_ns), float) / calls_per_lap, 1)
    counts = list(laps_ns.values())
    bins: Counter[int] = Counter()
    for call_ns, count in zip(calls_ns, counts, strict=True):
        bins[round(math.log(call_ns, BIN_RATIO))] += count * calls_per_lap
    median_ns = np.percentile(calls_ns, 50, weights=counts, method="inverted_cdf")
    return {
        "median_s": float(median_ns) / 1e9,
        "latency_bins": dict(bins),
        "calls_per_lap": calls_per_lap,
    }


def _is_native(name: Name, entry: Entry) -> bool:
    return entry.native is not None and name != "snn-python"


@contextmanager
def line_up(device: Device, field: Field, batches: list[int]) -> Iterator[Lineup]:
    """Yield the contenders, loaded and checked on `device`. They end with the block."""
    natives = [name for name, entry in field.entries.items() if _is_native(name, entry)]
    others = [name for name in field.entries if name not in natives]
    python = ensure_runtime(device) if others else []
    timers: dict[Name, NativeTimer | PythonTimer] = {}
    versions: dict[str, str] = {}
    with ExitStack() as stack:
        staged = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spikeldl-")))
        _stage(field, max(TIMED_ROWS, *batches), staged)
        folder = stack.enter_context(_sent(device, staged))
        if natives:
            command = NativeTimer.command(folder, f"{folder}/rows.csv")
            native = NativeTimer(stack.enter_context(device.transport.start(command, "stream")))
            for name in natives:
                native.check(name)
            timers |= dict.fromkeys(natives, native)
        if others:
            command = [*python, "-m", "spikeldl.runtime.worker"]
            worker = PythonTimer(stack.enter_context(device.transport.start(command, "A worker")))
            for name in others:
                _load(worker, name, field, folder, device.profile.threads)
            timers |= dict.fromkeys(others, worker)
            versions = worker.ask("mlp", "versions")
        yield Lineup(field.entries, timers, versions, batches)


def _stage(field: Field, n_rows: int, folder: Path) -> None:
    """Gather what the device needs: the rows, and each contender's program or model file."""
    rows = np.resize(field.rows, (n_rows, field.rows.shape[1]))
    with (folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        numbered = [f"feature_{at + 1}" for at in range(rows.shape[1])]
        writer.writerow(field.schema.feature_names or numbered)
        writer.writerows(map(_cell, row) for row in with_names(rows, field.schema))
    for name, entry in field.entries.items():
        if entry.native and entry.native.stream and _is_native(name, entry):
            shutil.copy(entry.native.stream, folder / name)
            continue
        if not (folder / "rows.npy").exists():
            np.save(folder / "rows.npy", rows)
        shutil.copy(entry.path, folder / f"{name}.onnx")
        if entry.native and entry.native.library:
            shutil.copy(entry.native.library, folder / entry.native.library.name)


def _cell(value: Any) -> str:
    """Unlike in a file for spreadsheets, a category that begins with = stays as it is."""
    return "" if value is None or value != value else str(value)


@contextmanager
def _sent(device: Device, staged: Path) -> Iterator[str]:
    """Yield where the files in `staged` lie on the device."""
    if device.transport.is_local:
        yield str(staged)
        return
    log.info("Uploading the contenders to %s.", device.transport.name)
    with device.transport.scratch_folder(device.directory) as folder:
        for path in staged.iterdir():
            device.transport.upload(path, f"{folder}/{path.name}", executable=not path.suffix)
        yield folder


def _load(worker: PythonTimer, name: Name, field: Field, folder: str, threads: int) -> None:
    entry, model, rows = field.entries[name], f"{folder}/{name}.onnx", f"{folder}/rows.npy"
    deadline_s = tryout_deadline_s(entry.engine)
    if name == "backbone":
        worker.ask(name, "load_backbone", model=model, side=BACKBONE_IMAGE_SIDE, threads=threads)
    elif name == "against":
        worker.ask(name, "load_foreign", model=model, rows=rows, labels=field.schema.label_names)
    elif name in _FROM_TEXT:
        options = ["--engine", entry.engine, "--threads", str(threads), model]
        worker.ask(name, "load_command", deadline_s, options=options, rows=f"{folder}/rows.csv")
    else:
        library = entry.native and entry.native.library
        worker.ask(
            name,
            "load",
            deadline_s,
            model=model,
            rows=rows,
            engine=entry.engine,
            # The user's own model, beside which this is timed, has one thread.
            threads=1 if name == "snn-python" else threads,
            library=library and f"{folder}/{library.name}",
        )
