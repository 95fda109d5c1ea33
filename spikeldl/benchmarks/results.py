"""The result file: raw windows and power samples, from which every summary is derived.

Version 1 lacks the fields that have a default, and has no rival: its MLPs ran in onnxruntime.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from spikeldl.devices.meters.trace import PowerTrace
from spikeldl.errors import FormatError, MeterError
from spikeldl.formats import PathLike, read_json, write_json
from spikeldl.limits import check_limit

MAX_RESULT_BYTES = 2**29
# Latency bin k counts the calls that took about BIN_RATIO**k nanoseconds.
BIN_RATIO = 1.02

# The bounds keep out NaN and infinity, and numbers whose products would be either.
Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Duration = Annotated[float, Meta(ge=1e-12, le=1e9)]
Count = Annotated[int, Meta(ge=1, le=10**15)]
Bin = Annotated[int, Meta(ge=0, le=2000)]
# docs/benchmarking.md describes them. Only version 1 has snn-dense, with every neuron firing.
Name = Literal[
    "snn", "rival", "rival-sparse", "snn-text", "rival-text", "snn-stepwise", "mlp-event",
    "mlp-int8", "mlp", "snn-dense", "snn-python", "against", "snn-again", "backbone",
]  # fmt: skip


class Candidate(Struct, frozen=True):
    """A model that training tried."""

    family: Literal["linear", "mlp", "ann", "snn"]
    widths: list[Count]
    projection: Count | None
    n_steps: Count | None
    kl: Number
    weights_read: Amount
    chosen: bool


class Run(Struct, frozen=True):
    name: str
    n_features: Count
    n_labels: Count
    n_scored_rows: Count
    backbone: str | None = None
    synthetic: bool = False  # Trained on made-up rows, so its scores mean nothing.
    # Whether training found an MLP as accurate as the SNN, or only came close, or did not look.
    rival: Literal["ties", "closest", "unsearched"] = "unsearched"
    candidates: list[Candidate] = []
    against: str | None = None  # The name of the user's own model.
    data: str | None = None  # The name of the training data.


class Model(Struct, frozen=True):
    """What the host knows of a contender's network. Counts are means for one row."""

    precision: str
    widths: list[Count]  # Empty for the user's own model, of which only the scores are known.
    n_steps: Count | None
    firing_share: Amount
    spikes: Amount | None
    synaptic_ops: Amount
    multiply_adds: Amount
    scores: dict[str, Number]  # On held-out rows.
    kl_by_group: list[Number]  # The same rows in groups, for a paired interval.


class Contender(Struct, frozen=True):
    file_bytes: Count
    sha256: str
    engines: dict[Count, str]  # By batch size.
    peak_memory_bytes: Count | None
    model: Model | None = None  # None for the contenders that only explain the others.
    compiled_bytes: Count | None = None  # None where it was called from Python, not by `stream`.


class Span(Struct, frozen=True):
    start_s: Number  # Seconds since the measurement began.
    duration_s: Duration

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def middle_s(self) -> float:
        return self.start_s + self.duration_s / 2


class Window(Span, frozen=True):
    contender: Name
    batch: Count
    round: Count
    n_calls: Count
    cpu_s: Amount
    median_s: Duration
    latency_bins: Annotated[dict[Bin, Count], Meta(min_length=1)]
    calls_per_lap: Count = 1  # Calls timed as one. Each counts with the lap's mean.


class Trouble(Span, frozen=True):
    """A stretch of throttling or bad readings. Windows that touch it are left out."""

    reason: str


class Power(Struct, frozen=True):
    meter: str
    covers: str
    edges_s: list[Number]  # power_w[i] lasts from edges_s[i] to edges_s[i + 1].
    power_w: Annotated[list[Number], Meta(min_length=1)]
    idle: list[Span]

    def __post_init__(self) -> None:
        if len(self.edges_s) != len(self.power_w) + 1 or self.edges_s != sorted(self.edges_s):
            raise ValueError("the power samples and their times do not fit")
        try:
            self.trace()
        except MeterError as error:
            raise ValueError("the power samples are not plausible") from error

    def trace(self) -> PowerTrace:
        return PowerTrace(np.array(self.power_w), np.array(self.edges_s))


class Measurement(Struct, frozen=True):
    """One run on one device."""

    run: Run
    host: str
    board: str
    profile: str
    threads: Count
    started: str
    protocol: Literal["standard", "paper"]
    environment: dict[str, str]
    contenders: dict[Name, Contender]
    windows: list[Window]
    troubles: list[Trouble]
    power: Power | None
    why_no_meter: str | None
    notes: list[str]

    def __post_init__(self) -> None:
        compared = self.contenders.keys() & {"rival", "mlp-int8", "mlp"}
        if not compared or not {"snn", *compared} <= self.models.keys():
            raise ValueError("the SNN or a baseline is missing")
        timed = {(window.contender, window.batch) for window in self.windows}
        listed = {(name, size) for name, each in self.contenders.items() for size in each.engines}
        if timed != listed or not self.batches:
            raise ValueError("the windows and the contenders do not fit")
        if len({len(model.kl_by_group) for model in self.models.values()}) > 1:
            raise ValueError("the contenders were scored on different rows")

    @property
    def batches(self) -> list[int]:
        return sorted(self.contenders["snn"].engines)

    @property
    def models(self) -> dict[Name, Model]:
        return {name: each.model for name, each in self.contenders.items() if each.model}


class _Result(Struct):
    measurements: Annotated[list[Measurement], Meta(min_length=1)]


def write_result(path: PathLike, measurements: Sequence[Measurement]) -> None:
    write_json(path, "result", msgspec.to_builtins(_Result(list(measurements))))


def read_result(path: PathLike) -> list[Measurement]:
    """Read what `bench` wrote, refusing damaged, foreign and newer files."""
    check_limit(str(path), Path(path).stat().st_size, MAX_RESULT_BYTES, "bytes")
    fields = read_json(path, "result")
    try:
        return msgspec.convert(fields, _Result, str_keys=True).measurements
    except (msgspec.ValidationError, UnicodeError) as error:
        raise FormatError(
            f"{path} is damaged ({error}). Copy it again, or repeat `spikeldl bench`."
        ) from error
