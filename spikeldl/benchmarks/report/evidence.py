"""The order of the sections behind one measurement's verdict, and its method."""

from collections.abc import Iterator, Sequence

from spikeldl.benchmarks.measure.intervals import MARGIN
from spikeldl.benchmarks.measure.protocol import PAPER_BATCH, PAPER_CALLS
from spikeldl.benchmarks.report import costs, networks
from spikeldl.benchmarks.report.blocks import Block, Points, ReportTable, Section
from spikeldl.benchmarks.report.cautions import controls
from spikeldl.benchmarks.report.steps import steps
from spikeldl.benchmarks.report.wording import LABELS, amount, clause
from spikeldl.benchmarks.summary import Summary


def evidence_sections(summary: Summary, rates: Sequence[float]) -> Iterator[Section]:
    measurement = summary.measurement
    yield Section("How much is owed to spikes", list(steps(summary)))
    if not measurement.run.synthetic:
        yield Section("Accuracy", list(networks.accuracy(measurement)))
    yield Section("Energy", list(costs.energy(summary)))
    if measurement.power:
        yield Section("Energy a day", list(costs.daily_energy(summary, rates)))
    yield Section("Speed", list(costs.times(summary)))
    if "backbone" in measurement.contenders:
        yield Section("The image backbone's share", list(costs.backbone(summary)))
    yield Section("Size, spikes and operations", list(networks.work(measurement)))
    if measurement.run.candidates and not measurement.run.synthetic:
        yield Section("Every candidate", list(networks.candidates(measurement)), True)
    if not measurement.power:
        estimate = list(networks.estimate(measurement))
        yield Section("An estimate from operation counts", estimate, True)
    yield Section("How this was measured", list(_method(summary)), True)


def _method(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    windows, threads = measurement.windows, measurement.threads
    points = [
        f"{max(window.round for window in windows)} rounds. In each, every contender ran for at "
        f"least {amount(min(window.duration_s for window in windows), 's')} at each batch size, "
        "on the same rows, in an order that rotates."
    ]
    is_native = [bool(each.compiled_bytes) for each in measurement.contenders.values()]
    if any(is_native):
        points.append(
            "Native contenders were compiled for this processor and timed by their own stream "
            "program, on one thread, in a new process for each window."
        )
    if not all(is_native):
        points.append(
            "Each contender that was called from Python had a process of its own, with up to "
            f"{threads} thread{'s' * (threads > 1)}. Its time includes Python's call."
        )
    points += [
        "“SNN” lets each layer integrate all steps before it fires. “SNN, stepwise” advances all "
        "layers together, as the paper and a neuromorphic chip do.",
        "Ratios are paired by round and have Fieller's 95% interval. A difference in time or "
        f"energy is significant if its whole interval lies more than {MARGIN:.0%} from equality.",
    ]
    if measurement.power:
        points.append(
            "The meter was sampled throughout. Total energy is a window's mean power times its "
            "duration, divided by its rows. Idle power is interpolated from the idle windows on "
            "either side."
        )
    if measurement.protocol == "paper":
        points.append(f"Each window is whole passes of {PAPER_CALLS} calls of {PAPER_BATCH} rows.")
    points += [f"Against itself, the SNN {clause([each], n)}." for n, each in controls(summary)]
    yield Points("", points)
    facts = {"Started": measurement.started, "Profile": measurement.profile}
    facts |= measurement.environment
    for name, each in measurement.contenders.items():
        if each.model or name == "backbone":
            facts[f"SHA-256, {LABELS[name]}"] = each.sha256
    yield ReportTable(["Item", "Value"], list(facts.items()), "facts")
