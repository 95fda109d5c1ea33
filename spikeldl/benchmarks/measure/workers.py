"""Start a worker for each contender on a device, and find each one's fastest engine."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.benchmarks.measure.contenders import Entry
from spikeldl.benchmarks.measure.protocol import Pace
from spikeldl.benchmarks.results import BIN_RATIO, Contender, Name
from spikeldl.devices.deployment import tryout_deadline_s
from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import ensure_runtime
from spikeldl.devices.transports.base import Process

log = logging.getLogger(__name__)

BACKBONE_IMAGE_SIDE = 224
_PATIENCE_S = 300
_TRIAL_S, _TRIALS = 0.01, 3


@dataclass(frozen=True)
class Worker:
    """The host's end of `spikeldl.runtime.worker`."""

    process: Process

    def ask(self, do: str, deadline_s: float = _PATIENCE_S, /, **arguments: Any) -> Any:
        self.process.write(json.dumps({"do": do, **arguments}).encode() + b"\n")
        return json.loads(self.process.read_line(deadline_s))

    def window(self, engine: str, batch: int, pace: Pace) -> dict[str, Any]:
        return self.ask(
            "window",
            _PATIENCE_S + 2 * pace.window_s + 10 * pace.calls_per_pass,
            engine=engine,
            batch=batch,
            seconds=pace.window_s,
            least_calls=pace.least_calls,
            calls_per_pass=pace.calls_per_pass,
            margin_s=pace.margin_s,
            bin_ratio=BIN_RATIO,
        )


@dataclass(frozen=True)
class Lineup:
    workers: dict[Name, Worker]
    contenders: dict[Name, Contender]
    notes: list[str]


@contextmanager
def line_up(
    device: Device, entries: Mapping[Name, Entry], rows: np.ndarray, batches: list[int]
) -> Iterator[Lineup]:
    """Yield the contenders, loaded and checked on `device`. They end with the block."""
    command = [*ensure_runtime(device), "-m", "spikeldl.runtime.worker"]
    with ExitStack() as stack:
        rows_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rows.npy")
        np.save(rows_path, rows)
        files = {rows_path, *(entry.path for entry in entries.values())}
        there = stack.enter_context(_sent(device, files))
        workers = {
            name: Worker(stack.enter_context(device.transport.start(command, f"The {name} worker")))
            for name in entries
        }
        lineup = Lineup(workers, {}, [])
        if device.profile.static_rows:
            lineup.notes.append(
                "The int8 MLP is left out, since the accelerator takes float16 graphs only. "
                f"Every call is padded to a multiple of {device.profile.static_rows} rows."
            )
        # Nothing is timed until all are loaded, since loading takes a core.
        for name, entry in entries.items():
            lineup.notes.extend(
                _load(device, name, workers[name], there[entry.path], there[rows_path])
            )
        for name, entry in entries.items():
            if name == "backbone":
                engines = _fastest_engines(workers[name], [1])
            elif entry.model is None:
                engines = lineup.contenders["snn"].engines
            else:
                engines = _fastest_engines(workers[name], batches)
            content, memory = entry.path.read_bytes(), workers[name].ask("peak_memory_bytes")
            digest = hashlib.sha256(content).hexdigest()
            lineup.contenders[name] = Contender(len(content), digest, engines, memory, entry.model)
        yield lineup


@contextmanager
def _sent(device: Device, files: set[Path]) -> Iterator[dict[Path, str]]:
    """Yield where each of `files` lies on the device."""
    if device.transport.is_local:
        yield {path: str(path.resolve()) for path in files}
        return
    log.info("Uploading the contenders to %s.", device.transport.name)
    with device.transport.scratch_folder(device.directory) as folder:
        there = {path: f"{folder}/{path.name}" for path in files}
        for path, target in there.items():
            device.transport.upload(path, target)
        yield there


def _load(device: Device, name: Name, worker: Worker, model: str, rows: str) -> list[str]:
    profile = device.profile
    if name == "backbone":
        worker.ask("load_backbone", model=model, side=BACKBONE_IMAGE_SIDE, threads=profile.threads)
        return []
    # A profile cannot hold a baseline back, but on an accelerator all must run on the card.
    engine = profile.engine if name.startswith("snn") or profile.static_rows else "auto"
    failures = worker.ask(
        "load",
        tryout_deadline_s(engine),
        model=model,
        rows=rows,
        engine=engine,
        threads=profile.threads,
        event_engine=profile.event_engine,
    )
    return [f"The {each} engine could not run {name}: {why}" for each, why in failures.items()]


def _fastest_engines(worker: Worker, batches: list[int]) -> dict[int, str]:
    engines = worker.ask("engines") * _TRIALS

    def latency_s(engine: str, batch: int) -> float:
        return worker.ask("window", engine=engine, batch=batch, seconds=_TRIAL_S)["median_s"]

    return {size: min((latency_s(each, size), each) for each in engines)[1] for size in batches}
