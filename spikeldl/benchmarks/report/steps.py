"""The steps from the paper's baseline to the SNN. Each changes one thing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from spikeldl.benchmarks.report.blocks import Block, Cell, ReportTable, Row, Text
from spikeldl.benchmarks.report.wording import LABELS, change, rows, speed
from spikeldl.benchmarks.results import Measurement, Name
from spikeldl.benchmarks.summary import Quantity, Summary
from spikeldl.benchmarks.verdict import judge

# Each contender, and what sets it apart from the one before.
_LADDER: dict[Name, str] = {
    "mlp": "",
    "mlp-int8": "8-bit integers",
    "mlp-event": "Our engine, without Python",
    "rival": "A search for size",
    "rival-sparse": "The MLP's own zeros skipped",
    "snn-dense": "The SNN's engine and size",
    "snn": "Spikes",
}


def steps(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    verdict = judge(summary)
    is_fair = verdict.footing == "rival"
    ladder = [name for name in _LADDER if name in measurement.contenders]
    baseline = (
        "The IDR paper's baseline is a float16 MLP of the SNN's own shape. Most steps from there "
        "help any network. "
    )
    credit = "Only the step “Spikes” is owed to spiking."
    if verdict.same_shape:
        credit = "The step “Spikes” also changes the shape, which here accounts for a gain."
    if not is_fair:
        credit = (
            "No step here measures spikes against an MLP that had the same engine and the same "
            "search for its size, so the step to the SNN is at most an upper bound on their gain."
        )
    yield Text(baseline * ("mlp" in ladder) + credit)
    kinds = ["Speed", "Energy"] if measurement.power else ["Speed"]
    columns = [(kind, batch) for kind in kinds for batch in measurement.batches]

    def effect(before: Name, name: Name, kind: str, batch: int) -> Cell:
        quantity: Quantity = "latency_s" if kind == "Speed" else "total_j"
        # Where skipping its zeros slows the rival, undoing that is no merit of spikes.
        forms = ("rival", before) if before == "rival-sparse" else (before,)
        ratios = filter(None, (summary.ratio(name, each, batch, quantity) for each in forms))
        ratio = max(ratios, key=lambda each: each.value, default=None)
        return speed(ratio) if kind == "Speed" else change(ratio, "energy")

    def row(title: str, before: Name, name: Name) -> Row:
        cells = [effect(before, name, *column) for column in columns]
        if title != "Spikes":  # Colour is kept for what spikes do.
            cells = [replace(cell, tone="") for cell in cells]
        start = "The rival's better form" if before == "rival-sparse" else LABELS[before]
        return [Cell(title, f"{start} → {LABELS[name]}"), *cells]

    table = [row(_title(measurement, *pair, is_fair), *pair) for pair in pairwise(ladder)]
    if len(table) > 1:
        table.append(row("All together", ladder[0], "snn"))
    header = ["Step", *(f"{kind}, {rows(batch)}" for kind, batch in columns)]
    yield ReportTable(header, table, "scorecard")


def _title(measurement: Measurement, before: Name, name: Name, is_fair: bool) -> str:
    """Name a step, which stands for several where contenders are missing."""
    searched = measurement.run.rival != "unsearched"
    if name == "snn" and not is_fair:
        return "Silent neurons skipped" if before == "snn-dense" else "The SNN for its MLP"
    if name == "rival" and not searched:
        is_native = measurement.contenders[name].compiled_bytes
        return _LADDER["mlp-event"] if is_native else "The same MLP, on the SNN's engine"
    return _LADDER[name]
