"""Choose the contenders for a device; export, score and compile them on the host."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spikeldl import metrics
from spikeldl.benchmarks.measure.protocol import Protocol
from spikeldl.benchmarks.results import Candidate, Model, Name, Run
from spikeldl.devices.device import Device
from spikeldl.devices.install.environment import python_obstacle
from spikeldl.errors import DeviceError, FormatError
from spikeldl.export import export
from spikeldl.native import Products, compile_model
from spikeldl.network import Network, measure_activity
from spikeldl.runs import files
from spikeldl.runs.reading import Trained
from spikeldl.runtime import Predictor
from spikeldl.runtime.foreign import ForeignModel
from spikeldl.schema import Schema

# Enough rows that a processor cannot learn their branches, and few enough to stay in its cache.
TIMED_ROWS = 512
KL_GROUPS = 20
_FAMILIES = {"linear": "linear", "mlp": "mlp", "ann": "ann", "self-trained": "ann"}


@dataclass(frozen=True)
class Setup:
    """All about a device that decides the contenders."""

    engine: str  # Of the SNN and its rival alike.
    cpu: str | None  # What to compile for, where that engine is `event`.
    precision: str
    static_rows: int | None
    why_no_python: str | None


@dataclass(frozen=True)
class Entry:
    path: Path
    engine: str
    model: Model | None = None
    native: Products | None = None


@dataclass(frozen=True, eq=False)
class Field:
    """The contenders, and the rows that they are timed on."""

    run: Run
    entries: dict[Name, Entry]
    rows: np.ndarray
    schema: Schema
    notes: list[str]


def choose_setup(device: Device, protocol: Protocol) -> Setup:
    profile, why_no_python = device.profile, python_obstacle(device)
    engine, cpu = profile.engine, None
    if engine in ("auto", "event"):
        cpu = device.cpu if profile.event_engine and not profile.static_rows else None
        engine = "event" if cpu else "onnx"
    if why_no_python and (protocol.against or not cpu):
        subject = "--against" if cpu else f"The {engine} engine"
        raise DeviceError(f"{subject} needs Python on {device.transport.name}. {why_no_python}")
    precision = "float16" if protocol.name == "paper" else profile.precision
    return Setup(engine, cpu, precision, profile.static_rows, why_no_python)


def prepare_field(trained: Trained, setup: Setup, protocol: Protocol, folder: Path) -> Field:
    """Write each contender into `folder`. All are folded and pass through the same exporter."""
    # First, since the user's own file is the likeliest to be refused.
    own = _own_model(trained, Path(protocol.against)) if protocol.against else None
    entries = _networks(trained, setup, folder)
    snn, rival = (replace(entries[name], model=None) for name in ("snn", "rival"))
    if protocol.name == "standard" and not trained.backbone:
        entries |= {"snn-text": snn, "rival-text": rival}
    if own:
        entries |= {"against": own, **({"snn-python": snn} if snn.native else {})}
    if protocol.control:
        entries["snn-again"] = snn
    if trained.backbone and not setup.why_no_python:
        entries["backbone"] = Entry(trained.backbone, "onnx")
    run = _describe_run(trained, own.path.name if own else None)
    return Field(run, entries, trained.X[:TIMED_ROWS], trained.snn.schema, _notes(setup))


def _networks(trained: Trained, setup: Setup, folder: Path) -> dict[Name, Entry]:
    def exported(name: Name, of: str, precision: str, schedule: str = "count") -> Entry:
        """Score the holdout model's file, and then put the final model in its place."""
        path, network = folder / f"{name}.onnx", getattr(trained, of)
        export(getattr(trained, f"holdout_{of}"), path, precision, schedule, static_rows=static)
        scores = _scores(trained, Predictor(path, "onnx").predict(trained.X))
        export(network, path, precision, schedule, static_rows=static)
        model = _describe(network, trained.X[:TIMED_ROWS], precision, schedule, scores)
        return Entry(path, setup.engine if static else "onnx", model)

    def on_our_engine(name: Name, entry: Entry, skip_zeros: bool | None = None) -> Entry:
        if not setup.cpu:
            return replace(entry, engine=setup.engine)
        products = compile_model(entry.path, folder / name, setup.cpu, skip_zeros=skip_zeros)
        return replace(entry, engine=setup.engine, native=products)

    static = setup.static_rows
    found: dict[Name, Entry] = {
        "snn": exported("snn", "snn", setup.precision),
        "rival": exported("rival", "mlp", "float16" if static else "int8"),
        "snn-stepwise": exported("snn-stepwise", "snn", setup.precision, "stepwise"),
    }
    found = {name: on_our_engine(name, entry) for name, entry in found.items()}
    same_shape = None if static else exported("mlp-int8", "ann", "int8")
    if setup.cpu and same_shape:
        rival = replace(found["rival"], model=None)
        found["rival-sparse"] = on_our_engine("rival-sparse", rival, skip_zeros=True)
        if trained.ann is not trained.mlp:
            found["mlp-event"] = on_our_engine("mlp-event", replace(same_shape, model=None))
    if not setup.why_no_python:
        found |= {"mlp-int8": same_shape} if same_shape else {}
        found["mlp"] = exported("mlp", "ann", "float16")
    return found


def _own_model(trained: Trained, path: Path) -> Entry:
    model = ForeignModel(path, trained.snn.n_features, trained.snn.schema.label_names)
    scores = _scores(trained, model(trained.X))
    return Entry(path, "onnx", Model("as given", [], None, 0, None, 0, 0, *scores))


def _notes(setup: Setup) -> list[str]:
    notes = []
    if setup.why_no_python:
        notes.append(
            "The contenders that need onnxruntime are left out, the paper's baseline among them. "
            + setup.why_no_python
        )
    if setup.static_rows:
        notes.append(
            "The rival runs in float16, since the accelerator takes no int8 graph. "
            f"Every call is padded to a multiple of {setup.static_rows} rows."
        )
    return notes


def _scores(trained: Trained, Q: np.ndarray) -> tuple[dict[str, float], list[float]]:
    scores = metrics.score(trained.D, Q, trained.snn.schema)
    groups = np.array_split(np.arange(len(Q)), min(KL_GROUPS, len(Q)))
    finite = {name: value for name, value in scores.items() if math.isfinite(value)}
    return finite, [metrics.kl(trained.D[rows], Q[rows]) for rows in groups]


def _describe(
    network: Network, rows: np.ndarray, precision: str, schedule: str, scores: tuple[Any, Any]
) -> Model:
    activity = measure_activity(network, rows, schedule)
    counts = activity.firing_share, activity.spikes, activity.synaptic_ops, activity.multiply_adds
    return Model(precision, network.widths, network.n_steps, *counts, *scores)


def _describe_run(trained: Trained, against: str | None) -> Run:
    snn, summary = trained.snn, trained.summary
    shape = snn.n_features, snn.n_labels, len(trained.X)
    try:
        tried = [
            {"projection": None, **each, "family": _FAMILIES.get(each["stage"], "snn")}
            for each in summary.get("tried", [])
        ]
        rival = summary.get("rival")
        return Run(
            trained.name,
            *shape,
            snn.schema.backbone,
            trained.synthetic,
            ("ties" if rival["ties"] else "closest") if rival else "unsearched",
            msgspec.convert(tried, list[Candidate]),
            against,
            msgspec.convert(summary.get("data"), str | None),
        )
    except (msgspec.ValidationError, KeyError, TypeError) as error:
        raise FormatError(
            f"The {files.SUMMARY} of {trained.name} is damaged ({error}). Train the run again."
        ) from error
