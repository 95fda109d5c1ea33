"""The sections on the networks themselves: accuracy, the candidates, and counts of operations."""

from collections.abc import Iterator

from spikeldl.benchmarks.measure import energy
from spikeldl.benchmarks.report import charts
from spikeldl.benchmarks.report.blocks import Block, Cell, ReportTable, Row, Text
from spikeldl.benchmarks.report.wording import FAMILIES, LABELS, amount, digits, percent, shape
from spikeldl.benchmarks.results import Measurement, Model, Name
from spikeldl.benchmarks.verdict import ACCURACY_MARGIN

_SCORES = {
    "kl": "KL ↓",
    "chebyshev": "Chebyshev ↓",
    "cosine": "Cosine ↑",
    "intersection": "Intersection ↑",
    "accuracy": "Accuracy ↑",
    "auc": "AUC ↑",
    "mae": "MAE ↓",
}


def accuracy(measurement: Measurement) -> Iterator[Block]:
    models = _models(measurement)
    shown = [name for name in _SCORES if all(name in model.scores for _, model in models)]
    yield Text(
        f"Scored on {measurement.run.n_scored_rows:,} validation rows, through exported files of "
        "the holdout models, which never trained on them. Two models count as equally accurate "
        f"only if the whole 95% interval of their KLs' ratio lies within {ACCURACY_MARGIN:.0%} of "
        "1. The rows guided the choice of both, so use “spikeldl evaluate” for figures to publish."
    )
    yield ReportTable(
        ["Model", *(_SCORES[name] for name in shown)],
        [[LABELS[name], *(f"{each.scores[key]:.4f}" for key in shown)] for name, each in models],
    )
    if "against" in measurement.models:
        yield Text(
            f"Your model, {measurement.run.against}, may have trained on these rows, which would "
            "make it look better than it is.",
            "note",
        )
    if measurement.run.candidates:
        yield charts.error_against_cost(measurement.run.candidates)


def candidates(measurement: Measurement) -> Iterator[Block]:
    table: list[Row] = [
        [
            Cell(FAMILIES[each.family], "chosen" * each.chosen),
            shape(each.widths, each.n_steps, each.projection),
            f"{each.weights_read:,.0f}",
            digits(each.kl),
        ]
        for each in sorted(measurement.run.candidates, key=lambda each: each.weights_read)
    ]
    yield ReportTable(["Candidate", "Shape", "Weights read for a row", "KL ↓"], table)


def work(measurement: Measurement) -> Iterator[Block]:
    table: list[Row] = []
    for name, model in _networks(measurement):
        contender = measurement.contenders[name]
        table.append(
            [
                Cell(LABELS[name], shape(model.widths, model.n_steps)),
                Cell(amount(contender.file_bytes, "B"), model.precision),
                amount(contender.compiled_bytes, "B"),
                amount(contender.peak_memory_bytes, "B"),
                percent(model.firing_share),
                amount(model.spikes),
                amount(model.synaptic_ops if model.n_steps else None),
                amount(model.multiply_adds),
            ]
        )
    header = ["Model", "ONNX file", "Compiled", "Memory", "Active neurons", "Spikes"]
    yield ReportTable([*header, "Synaptic operations", "Multiply-adds"], table)
    yield Text(
        "Counts are means for one row. A synaptic operation is one spike reaching one weight. "
        "Multiply-adds include those that the engine skips. Memory is the peak of the whole "
        "process, with the timed rows, and with Python and its libraries where it was called "
        "from there.",
        "note",
    )


def estimate(measurement: Measurement) -> Iterator[Block]:
    yield Text(
        "This is an estimate, not a measurement, and it plays no part in the verdict. It prices "
        "arithmetic alone on ideal 45 nm hardware, and skips none of an MLP's zeros. Memory "
        "traffic and control, which it leaves out, cost a real processor far more."
    )
    table = [
        [LABELS[n], amount(energy.estimate_j(each), "J")] for n, each in _networks(measurement)
    ]
    yield ReportTable(["Model", "Estimated energy per row"], table)
    add, multiply, in_float = (
        f"{each_j * 1e12:g} pJ"
        for each_j in (energy.ADD_INT32_J, energy.MULTIPLY_INT8_J, energy.MULTIPLY_ADD_FLOAT32_J)
    )
    yield Text(
        f"Constants from Horowitz, ISSCC 2014: {add} for a 32-bit integer addition (a synaptic "
        f"operation), {multiply} more for an 8-bit product, {in_float} for a float32 multiply-add.",
        "note",
    )


def _models(measurement: Measurement) -> list[tuple[Name, Model]]:
    return [(name, measurement.models[name]) for name in LABELS if name in measurement.models]


def _networks(measurement: Measurement) -> list[tuple[Name, Model]]:
    return [(name, model) for name, model in _models(measurement) if model.widths]
