"""What should make a reader careful with a measurement."""

from collections import Counter
from collections.abc import Iterator

from spikeldl.benchmarks.measure.protocol import ENERGY_ROUNDS, ENERGY_WINDOW_S, GENE_SHAPE
from spikeldl.benchmarks.report.wording import clause, digits, percent
from spikeldl.benchmarks.results import Measurement, Window
from spikeldl.benchmarks.summary import Quantity, Summary
from spikeldl.benchmarks.verdict import Comparison, compare, judge

_LEAST_CPU_SHARE = 0.9


def cautions(summary: Summary) -> list[str]:
    measurement, readings = summary.measurement, summary.readings
    found = list(measurement.notes)
    if left_out := [each for each in readings if each.left_out]:
        counts = Counter(reason for each in left_out for reason in each.left_out)
        reasons = ", ".join(f"{reason} ({count})" for reason, count in counts.items())
        found.append(f"{len(left_out)} of {len(readings)} windows were left out: {reasons}.")
    if measurement.power:
        found += _meter_cautions(summary)
    on_cpu = [each for each in measurement.windows if _is_own_cpu_work(measurement, each)]
    share = sum(w.cpu_s for w in on_cpu) / sum(w.duration_s for w in on_cpu) if on_cpu else 1
    if share < _LEAST_CPU_SHARE:
        found.append(
            f"The machine was busy: the contenders got only {percent(share)} of a core. "
            "Repeat the measurement with nothing else running."
        )
    found += [
        f"The control failed: against itself, the SNN {clause([each], noun)}. Do not trust "
        "differences of that size."
        for noun, each in controls(summary)
        if each.outcome in ("win", "loss")
    ]
    if any(each.ratio and each.outcome == "unknown" for each in judge(summary).costs):
        found.append("The rounds differ too much for a comparison. Repeat it with more --rounds.")
    run = measurement.run
    if run.synthetic:
        found.append(
            "The models are stand-ins, trained briefly on synthetic rows of the Gene data set's "
            "shape. Real data would make other neurons fire."
        )
    if measurement.protocol == "paper" and (run.n_features, run.n_labels) != GENE_SHAPE:
        found.append(
            f"The paper's model has {GENE_SHAPE[0]} features and {GENE_SHAPE[1]} labels, but this "
            f"one has {run.n_features} and {run.n_labels}."
        )
    return found


def controls(summary: Summary) -> Iterator[tuple[str, Comparison]]:
    """Compare the SNN with a second contender that runs the same file, if there was one."""
    measurement = summary.measurement
    quantities: dict[str, Quantity] = {"speed": "latency_s"}
    if measurement.power:
        quantities["energy"] = "total_j"
    for batch in measurement.batches if "snn-again" in measurement.contenders else ():
        for noun, quantity in quantities.items():
            yield noun, compare(summary, "snn", "snn-again", batch, quantity)


def _is_own_cpu_work(measurement: Measurement, window: Window) -> bool:
    """An accelerator, or a command behind a pipe, leaves the timed process waiting."""
    contender = measurement.contenders[window.contender]
    is_piped = window.contender.endswith("-text") and not contender.compiled_bytes
    return contender.engines[window.batch] in ("onnx", "event") and not is_piped


def _meter_cautions(summary: Summary) -> Iterator[str]:
    measurement = summary.measurement
    cases = [(name, batch) for name in ("snn", *summary.rivals) for batch in measurement.batches]
    n_rounds = min(len(summary.clean(*case)) for case in cases)
    window_s = min(window.duration_s for window in measurement.windows)
    if n_rounds < ENERGY_ROUNDS or window_s < ENERGY_WINDOW_S:
        yield (
            f"The energy figures are indicative only. The method asks for {ENERGY_ROUNDS} rounds "
            f"of {ENERGY_WINDOW_S:g} s, but some rest on {n_rounds} of {digits(window_s)} s."
        )
    above_idle = [net for case in cases if (net := summary.mean(*case, "net_j"))]
    if any(net.low <= 0 for net in above_idle):
        yield (
            "The meter saw no significant rise above idle under the SNN or its rival, so the "
            "energy figures may only mirror the time. Check that it measures this device."
        )
