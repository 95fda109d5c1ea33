"""The timed loop for contenders that are called from Python, on the device.

`python -m spikeldl.runtime.worker` takes lines `NAME {"do": METHOD, **arguments}`, and passes each
to a process of NAME's own, which answers with a line of JSON. Those processes sleep between
requests, so a loaded contender costs nothing while another is timed.
"""

import json
import os
import platform
import resource
import subprocess
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.errors import SpikeLDLError
from spikeldl.runtime import Predictor
from spikeldl.runtime.foreign import ForeignModel
from spikeldl.runtime.images import Backbone

Call = Callable[[Any], object]

_LEAST_LAPS = 3
_LAP_BIN_RATIO = 1.002


class Worker:
    """One contender."""

    call: Call

    def __init__(self) -> None:
        self._rows = np.empty(0)
        self._batches: dict[int, Iterator[Any]] = {}

    def load(self, model: str, rows: str, engine: str, threads: int, library: str | None) -> None:
        self._rows = np.load(rows, allow_pickle=False)
        self.call = Predictor(model, engine, threads, library=library).predict

    def load_foreign(self, model: str, rows: str, labels: list[str]) -> None:
        self._rows = np.load(rows, allow_pickle=False)
        self.call = ForeignModel(model, self._rows.shape[1], labels).outputs

    def load_backbone(self, model: str, side: int, threads: int) -> None:
        """Open an image backbone, whose cost does not depend on what the pixels show."""
        self._rows = np.random.default_rng(0).integers(0, 256, (1, side, side, 3), np.uint8)
        self.call = Backbone(Path(model).read_bytes(), threads)

    def load_command(self, options: list[str], rows: str) -> None:
        """Start `predict -`. A call, of batch size 0, sends a line and waits for its answer."""
        header, *lines = Path(rows).read_bytes().splitlines(keepends=True)
        command = _Child("spikeldl", "predict", *options, "-")
        command.ask(header + lines[0])
        command.ask(b"")  # The first line that came back was the header.
        self.call, self._batches[0] = command.ask, cycle(lines)

    def window(
        self, batch: int, seconds: float, margin_s: float, calls_per_lap: int
    ) -> dict[str, Any]:
        """Time laps of calls for at least `seconds`, and answer as `stream --time` does.

        Untimed calls fill `margin_s` before the window and half that after it. They warm the
        caches, and a meter that lags still sees nothing but this load.
        """
        if batch not in self._batches:
            n_batches = -(-len(self._rows) // batch)
            shape = (n_batches, batch, *self._rows.shape[1:])
            self._batches[batch] = cycle(list(np.resize(self._rows, shape)))
        batches = self._batches[batch]
        _laps(self.call, batches, margin_s)
        start_s, cpu_start_s = time.time(), time.process_time()
        stamps = _laps(self.call, batches, seconds, _LEAST_LAPS, calls_per_lap)
        cpu_s, end_s = time.process_time() - cpu_start_s, time.time()
        _laps(self.call, batches, margin_s / 2)

        bins = np.rint(np.log(np.maximum(np.diff(stamps) * 1e9, 1)) / np.log(_LAP_BIN_RATIO))
        found, counts = np.unique(np.rint(_LAP_BIN_RATIO**bins).astype(int), return_counts=True)
        unit = 1 if sys.platform == "darwin" else 1024
        return {
            "start_s": start_s,
            "end_s": end_s,
            "duration_s": stamps[-1] - stamps[0],
            "cpu_s": cpu_s,
            "n_calls": (len(stamps) - 1) * calls_per_lap,
            "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit,
            "laps_ns": dict(zip(found.tolist(), counts.tolist(), strict=True)),
        }

    def clock_s(self) -> float:
        return time.time()

    def versions(self) -> dict[str, str]:
        loaded = (sys.modules.get(name) for name in ("numpy", "onnxruntime"))
        versions = {module.__name__: module.__version__ for module in loaded if module}
        return {"Python": platform.python_version(), **versions}


def _laps(
    call: Call, batches: Iterator[Any], seconds: float, least: int = 1, calls_per_lap: int = 1
) -> "array[float]":
    """Return the time before the first lap, and after each."""
    clock = time.perf_counter
    stamps = array("d", [clock()])
    note, end = stamps.append, stamps[0] + seconds
    for rows in batches:
        call(rows)
        if calls_per_lap > 1:
            for more in islice(batches, calls_per_lap - 1):
                call(more)
        note(now := clock())
        if now >= end and len(stamps) > least:
            break
    return stamps


class _Child:
    """A Python module, running, that answers lines with lines."""

    def __init__(self, *words: str) -> None:
        command, pipe = [sys.executable, "-P", "-m", *words], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)

    def ask(self, line: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(line)
        self._process.stdin.flush()
        return self._process.stdout.readline() or sys.exit(abs(self._process.wait()) or 1)


def _serve() -> None:
    # Vendors' libraries print, so answers get a stream that nothing else knows.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = getattr(worker, request.pop("do"))(**request)
        except SpikeLDLError as error:
            sys.exit(str(error))
        answers.write(json.dumps(answer) + "\n")
        answers.flush()


def _relay() -> None:
    children: dict[bytes, _Child] = {}
    for line in sys.stdin.buffer:
        name, _, request = line.partition(b" ")
        if name not in children:
            children[name] = _Child("spikeldl.runtime.worker", name.decode())
        sys.stdout.buffer.write(children[name].ask(request))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve()
    else:
        _relay()
