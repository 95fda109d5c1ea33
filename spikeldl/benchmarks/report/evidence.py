"""The sections behind one measurement's verdict."""

from collections.abc import Iterator

from spikeldl.benchmarks.measure import energy
from spikeldl.benchmarks.measure.intervals import MARGIN
from spikeldl.benchmarks.measure.protocol import PAPER_BATCH, PAPER_CALLS
from spikeldl.benchmarks.report import charts
from spikeldl.benchmarks.report.blocks import Block, Cell, Points, ReportTable, Row, Section, Text
from spikeldl.benchmarks.report.verdict import backbone_share, controls
from spikeldl.benchmarks.report.wording import (
    LABELS,
    MISSING,
    amount,
    change,
    percent,
    rows,
    speed,
    with_interval,
)
from spikeldl.benchmarks.results import Measurement, Model, Name
from spikeldl.benchmarks.summary import Quantity, Summary

_SCORES = {
    "kl": "KL ↓",
    "chebyshev": "Chebyshev ↓",
    "cosine": "Cosine ↑",
    "intersection": "Intersection ↑",
    "accuracy": "Accuracy ↑",
    "auc": "AUC ↑",
    "mae": "MAE ↓",
}
# Each step differs from the one before in one respect: (contender, the one before, name, detail).
_STEPS = (
    ("mlp-int8", "mlp", "8-bit integers", "float16 MLP → int8 MLP. No spikes needed."),
    (
        "snn-dense",
        "mlp-int8",
        "The SNN's engine and size",
        "int8 MLP → the SNN with every neuron forced to fire. Nothing is skipped yet.",
    ),
    ("snn", "snn-dense", "Spikes", "Every neuron firing → the real SNN, whose silence is skipped."),
    ("snn", "mlp", "All together", "float16 MLP → SNN"),
)


def evidence_sections(summary: Summary) -> Iterator[Section]:
    measurement = summary.measurement
    yield Section("Energy", list(_energy(summary)))
    yield Section("Speed", list(_speed(summary)))
    if "snn-dense" in measurement.contenders:
        yield Section("How much is owed to spikes", list(_attribution(summary)))
    if "backbone" in measurement.contenders:
        yield Section("The image backbone's share", list(_backbone(summary)))
    if not measurement.run.synthetic:
        yield Section("Accuracy", list(_accuracy(summary)))
    yield Section("Size, spikes and operations", list(_work(measurement)))
    if not measurement.power:
        yield Section("An estimate from operation counts", list(_estimate(measurement)), True)
    yield Section("How this was measured", list(_method(summary)), True)


def _models(measurement: Measurement) -> list[tuple[Name, Model]]:
    return [(name, measurement.models[name]) for name in LABELS if name in measurement.models]


def _cases(measurement: Measurement) -> list[tuple[Name, int]]:
    return [(name, batch) for batch in measurement.batches for name, _ in _models(measurement)]


def _energy(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    if not (power := measurement.power):
        yield Text(f"Energy was not measured. {measurement.why_no_meter or ''}")
        yield Text(
            "Less time usually means less energy, but only a meter can show it. Run the "
            "benchmark on a device that has one, or name one with --meter.",
            "note",
        )
        return
    yield Text(f"Measured with the {power.meter} meter, which covers {power.covers}.")
    yield charts.bar_chart(
        summary,
        "total_j",
        "J",
        "Energy per inference, which is one row. Shorter is better. The solid part lies above idle "
        "power; the pale part the device draws anyway. Whiskers are 95% intervals.",
    )
    columns: dict[str, tuple[Quantity, str]] = {
        "Total": ("total_j", "J"),
        "Above idle": ("net_j", "J"),
        "Power": ("power_w", "W"),
        "Idle power": ("idle_w", "W"),
    }
    yield ReportTable(
        ["Per inference", *columns, "Rounds"],
        [
            [
                Cell(LABELS[name], rows(batch)),
                *(
                    with_interval(summary.mean(name, batch, q), unit)
                    for q, unit in columns.values()
                ),
                str(len(summary.clean(name, batch))),
            ]
            for name, batch in _cases(measurement)
        ],
    )
    yield ReportTable(
        ["The SNN, above idle", *(f"against {LABELS[name]}" for name in summary.baselines)],
        [
            [
                rows(batch),
                *(
                    change(summary.ratio("snn", n, batch, "net_j"), "energy")
                    for n in summary.baselines
                ),
            ]
            for batch in measurement.batches
        ],
        "scorecard",
    )
    yield charts.power_trace(summary, power)


def _speed(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    yield charts.bar_chart(
        summary,
        "latency_s",
        "s",
        "Time for one call: each round's median, averaged. Shorter is better. Whiskers are 95% "
        "intervals.",
    )
    yield ReportTable(
        ["Per call", "Engine", "50th percentile", "90th", "99th", "CPU time"],
        [
            [
                Cell(LABELS[name], rows(batch)),
                measurement.contenders[name].engines.get(batch, MISSING),
                *(amount(summary.percentile_s(name, batch, at), "s") for at in (50, 90, 99)),
                amount(summary.cpu_s(name, batch), "s"),
            ]
            for name, batch in _cases(measurement)
        ],
    )


def _attribution(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    yield Text(
        "Folding and 8-bit integers help any network, so the baselines have them too. Each row "
        "below changes one thing, and only the row “Spikes” is owed to spiking."
    )
    steps = [step for step in _STEPS if step[0] in measurement.contenders]
    kinds = ["Speed", "Energy"] if measurement.power else ["Speed"]
    columns = [(kind, batch) for kind in kinds for batch in measurement.batches]

    def effect(name: str, before: str, kind: str, batch: int) -> Cell:
        if kind == "Speed":
            return speed(summary.ratio(name, before, batch, "latency_s"))
        return change(summary.ratio(name, before, batch, "total_j"), "energy")

    folding = Cell("Folding", "Every contender is folded, so none of the gain shown is owed to it.")
    yield ReportTable(
        ["Step", *(f"{kind}, {rows(batch)}" for kind, batch in columns)],
        [
            [folding, *(Cell("same for all", tone="quiet") for _ in columns)],
            *(
                [Cell(title, detail), *(effect(name, before, *column) for column in columns)]
                for name, before, title, detail in steps
            ),
        ],
        "scorecard",
    )
    yield Text(
        "The engine is built for sparse input. A kernel written for dense input could beat the "
        "all-firing SNN, so read the share of spikes as an upper bound.",
        "note",
    )


def _backbone(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    batch = measurement.batches[0]
    yield Text(
        f"Each image first passes through {measurement.run.backbone}, an ordinary network that is "
        "the same for the SNN and the MLP. It was timed on single images of 224 × 224 pixels."
    )
    quantities: list[tuple[str, Quantity, str]] = [("Time", "row_s", "s")]
    if measurement.power:
        quantities.append(("Energy", "total_j", "J"))
    table: list[Row] = []
    for title, quantity, unit in quantities:
        backbone = summary.mean("backbone", 1, quantity)
        own, share = summary.mean("snn", batch, quantity), backbone_share(summary, quantity)
        other = summary.mean(summary.against_best(batch, quantity)[0], batch, quantity)
        if backbone and own and other and share is not None:
            saved = (other.value - own.value) / (backbone.value + other.value)
            whole = f"{percent(saved)} {'less' if saved > 0 else 'more'}"
            parts = (with_interval(each, unit) for each in (backbone, own, other))
            table.append([title, *parts, percent(share), whole])
    header = [
        "Per image",
        "Backbone",
        "SNN",
        "Better MLP",
        "Backbone's share",
        "SNN against MLP, with it",
    ]
    yield ReportTable(header, table)


def _accuracy(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    models = _models(measurement)
    shown = [name for name in _SCORES if all(name in model.scores for _, model in models)]
    yield Text(
        f"Scored on {measurement.run.n_scored_rows:,} validation rows, through exported files of "
        "the models as they were before any refit on those rows. The rows guided the training "
        "of both, so use cross-validation (spikeldl evaluate) for figures to publish."
    )
    if plot := charts.error_against_cost(summary):
        yield plot
    yield ReportTable(
        ["Model", *(_SCORES[name] for name in shown)],
        [[LABELS[name], *(f"{each.scores[key]:.4f}" for key in shown)] for name, each in models],
    )


def _work(measurement: Measurement) -> Iterator[Block]:
    table: list[Row] = []
    for name, model in _models(measurement):
        contender = measurement.contenders[name]
        steps = f", {model.n_steps} steps" if model.n_steps else ""
        table.append(
            [
                Cell(LABELS[name], f"{sum(model.widths):,} neurons{steps}"),
                Cell(amount(contender.file_bytes, "B"), model.precision),
                amount(contender.peak_memory_bytes, "B"),
                percent(model.firing_share),
                amount(model.spikes),
                amount(model.synaptic_ops if model.n_steps else None),
                amount(model.multiply_adds),
            ]
        )
    header = ["Model", "File", "Memory", "Active neurons", "Spikes", "Synaptic operations"]
    yield ReportTable([*header, "Multiply-adds"], table)
    yield Text(
        "Counts are means for one row. A synaptic operation is one spike reaching one weight. "
        "Memory is the peak of the whole process: Python, the libraries and every engine it tried. "
        "The event engine's is mostly its compiler, numba.",
        "note",
    )


def _estimate(measurement: Measurement) -> Iterator[Block]:
    yield Text(
        "This is an estimate, not a measurement, and it plays no part in the verdict. It prices "
        "arithmetic alone on ideal 45 nm hardware. Memory traffic and control, which it leaves "
        "out, cost a real processor far more."
    )
    table = [
        [LABELS[n], amount(energy.estimate_j(model), "J")] for n, model in _models(measurement)
    ]
    yield ReportTable(["Model", "Estimated energy per inference"], table)
    add, multiply, in_float = (
        f"{each_j * 1e12:g} pJ"
        for each_j in (energy.ADD_INT32_J, energy.MULTIPLY_INT8_J, energy.MULTIPLY_ADD_FLOAT32_J)
    )
    yield Text(
        f"Constants from Horowitz, ISSCC 2014: {add} for a 32-bit integer addition (a synaptic "
        f"operation), {multiply} more for an 8-bit product, {in_float} for a float32 multiply-add.",
        "note",
    )


def _method(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    windows, threads = measurement.windows, measurement.threads
    steps = [
        f"{max(window.round for window in windows)} rounds. In each, every contender ran for at "
        f"least {amount(min(window.duration_s for window in windows), 's')} at each batch size, "
        "in an order that rotates.",
        "Each contender had a process of its own on the device and called the same "
        f"Predictor on the same rows, with {threads} thread{'s' * (threads > 1)}. Its "
        "engine was the fastest in a trial there, unless the profile named one.",
        "“SNN” lets each layer integrate all steps before it fires. “SNN, stepwise” advances all "
        "layers together, as the paper and a neuromorphic chip do.",
        "Ratios are paired by round and have Fieller's 95% interval. A difference in time or "
        f"energy is significant if its whole interval lies more than {MARGIN:.0%} from equality.",
    ]
    if measurement.power:
        steps.append(
            "The meter was sampled throughout. Total energy is a window's mean power times its "
            "duration, divided by its rows. Idle power is interpolated from the idle windows on "
            "either side, in which all models stayed loaded."
        )
    if measurement.protocol == "paper":
        steps.append(f"Each window is whole passes of {PAPER_CALLS} calls of {PAPER_BATCH} rows.")
    steps += [
        f"The SNN against itself, {quantity.lower()} on {rows(batch)}: {cell.text}, {cell.detail}."
        for batch, quantity, cell in controls(summary)
    ]
    yield Points("", steps)
    facts = {"Started": measurement.started, "Profile": measurement.profile}
    files = {f"SHA-256, {LABELS[n]}": each.sha256 for n, each in measurement.contenders.items()}
    yield ReportTable(
        ["Item", "Value"], list((facts | measurement.environment | files).items()), "facts"
    )
