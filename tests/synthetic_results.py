"""SYNTHETIC measurements of known time and energy. No figure here was measured."""

import math

import numpy as np
from msgspec.structs import replace

from spikeldl.benchmarks.measure.protocol import turns
from spikeldl.benchmarks.results import (
    BIN_RATIO,
    Candidate,
    Contender,
    Measurement,
    Model,
    Power,
    Run,
    Span,
    Window,
)
from spikeldl.devices.meters import make_meter

IDLE_W = 2.0
# name: (seconds for a call of one row, watts above idle). A call of n rows takes √n times as long.
COSTS = {
    "snn": (20e-6, 3.0),
    "rival": (50e-6, 3.5),
    "snn-stepwise": (90e-6, 3.0),
    "rival-sparse": (60e-6, 3.5),
    "mlp-event": (120e-6, 3.5),
    "mlp-int8": (360e-6, 3.5),
    "mlp": (720e-6, 4.0),
    "snn-text": (120e-6, 3.0),
    "rival-text": (150e-6, 3.0),
}
IN_ONNXRUNTIME = ("mlp", "mlp-int8", "against", "backbone")
SCORED = ("snn", "snn-stepwise", "rival", "mlp-int8", "mlp", "against")
CANDIDATES = [
    Candidate("linear", [], None, None, 0.09, 60, False),
    Candidate("mlp", [32, 32], 8, None, 0.05, 1500, False),
    Candidate("mlp", [64, 64], None, None, 0.04, 5000, True),
    Candidate("ann", [64, 64], None, None, 0.039, 3000, False),
    Candidate("snn", [64, 64], None, 15, 0.04, 2000, True),
]
RAPL_RANGE_UJ = 262_143_328_850


def rapl_log(times_s, energy_j, first_uj=0):
    zone = "/sys/class/powercap/intel-rapl:0"
    return "".join(
        f"@{1_800_000_000 + time_s:.6f}\n"
        f"{zone}/energy_uj:{round(first_uj + joules * 1e6) % RAPL_RANGE_UJ}\n"
        f"{zone}/name:package-0\n{zone}/max_energy_range_uj:{RAPL_RANGE_UJ}\n"
        for time_s, joules in zip(times_s, energy_j, strict=True)
    )


def measurement(
    costs=COSTS, batches=(1,), metered=True, noise=0.0, drift_w=0.0, seed=0, rounds=5, **changes
):
    """Play the method's schedule. The meter is a RAPL counter that wraps 500 J into the run.

    `noise` is each reading's spread as a share of the power, and ten times that of a window's
    speed. Idle power drifts by `drift_w` in all, and averages IDLE_W.
    """
    rng = np.random.default_rng(seed)
    windows, idle, now_s = [], [], 0.0
    for number in range(1, rounds + 1):
        for batch in sorted({1, *batches}):
            for name in turns([n for n in costs if batch in _sizes(n, batches)], number):
                idle.append(Span(now_s + 1, 4.0))
                call_s = costs[name][0] * math.sqrt(batch) * rng.normal(1, noise / 10)
                bins = {round(math.log(call_s * 1e9, BIN_RATIO)): (n_calls := round(10 / call_s))}
                windows.append(
                    Window(now_s + 6.5, 10.0, name, batch, number, n_calls, 10.0, call_s, bins)
                )
                now_s += 17
    idle.append(Span(now_s + 1, 4.0))
    power = _sampled(windows, idle, costs, rng, noise, drift_w) if metered else None
    backbone = "resnet18" if "backbone" in costs else None
    fields = {
        "run": Run("synthetic", 12, 5, 100, backbone, False, "ties", CANDIDATES, "forest.onnx"),
        "host": "nowhere",
        "board": "Synthetic board",
        "profile": "local",
        "threads": 1,
        "started": "2027-01-01T00:00:00+00:00",
        "protocol": "standard",
        "environment": {"Processor": "none"},
        "contenders": {name: _contender(name, batches) for name in costs},
        "windows": windows,
        "troubles": [],
        "power": power,
        "why_no_meter": None if metered else "No meter was asked for.",
        "notes": [],
    }
    return Measurement(**fields | changes)


def _sampled(windows, idle, costs, rng, noise, drift_w):
    end_s = idle[-1].end_s + 0.5
    fine_s = np.arange(0, end_s, 0.02)
    power_w = IDLE_W + drift_w * (fine_s / end_s - 0.5)
    for window in windows:
        busy = slice(*np.searchsorted(fine_s, [window.start_s - 1, window.end_s + 0.5]))
        power_w[busy] += costs[window.contender][1]
    power_w *= np.repeat(rng.normal(1, noise, len(fine_s) // 5 + 1), 5)[: len(fine_s)]
    times_s = np.arange(0.02, end_s - 0.2, 0.1)
    times_s += rng.uniform(0, 0.03, len(times_s))
    energy_j = np.interp(times_s, fine_s, np.cumsum(power_w) * 0.02)
    trace = make_meter("rapl").parse(rapl_log(times_s, energy_j, RAPL_RANGE_UJ - 500e6))
    edges_s = (trace.edges_s - 1_800_000_000).tolist()
    return Power("rapl", trace.covers, edges_s, trace.power_w.tolist(), idle)


def with_error(found, name, factors):
    """Return `found` with the KL of each group of rows multiplied for one contender."""
    contender = found.contenders[name]
    groups = (np.array(contender.model.kl_by_group) * factors).tolist()
    model = replace(contender.model, kl_by_group=groups, scores={"kl": float(np.mean(groups))})
    return replace(found, contenders={**found.contenders, name: replace(contender, model=model)})


def _sizes(name, batches):
    return [1] if name == "backbone" or name.endswith("-text") else batches


def _contender(name, batches):
    engines = dict.fromkeys(_sizes(name, batches), "onnx" if name in IN_ONNXRUNTIME else "event")
    compiled_bytes = None if name in (*IN_ONNXRUNTIME, "snn-python") else 800
    if name not in SCORED:
        return Contender(1000, "0" * 64, engines, 10**6, None, compiled_bytes)
    groups = np.linspace(0.02, 0.06, 20).tolist()
    spiking = name.startswith("snn")
    model = Model(
        precision="int8" if name in ("mlp-int8", "rival") else "float16",
        widths=[64, 64],
        n_steps=15 if spiking else None,
        firing_share=0.25,
        spikes=100.0 if spiking else None,
        synaptic_ops=6000.0 * spiking,
        multiply_adds=1000.0 if spiking else 5000.0,
        scores={"kl": float(np.mean(groups))},
        kl_by_group=groups,
    )
    return Contender(1000 + 900 * spiking, "0" * 64, engines, 10**6, model, compiled_bytes)
