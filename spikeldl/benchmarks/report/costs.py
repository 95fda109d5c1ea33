"""The sections on what each contender costs: energy, a day's energy, time and the backbone."""

from collections.abc import Iterator, Sequence

from spikeldl.benchmarks.report import charts
from spikeldl.benchmarks.report.blocks import Block, Cell, ReportTable, Row, Text
from spikeldl.benchmarks.report.wording import (
    LABELS,
    MISSING,
    amount,
    change,
    digits,
    engine_label,
    percent,
    rows,
    with_interval,
)
from spikeldl.benchmarks.results import Measurement, Name
from spikeldl.benchmarks.summary import Day, Quantity, Summary
from spikeldl.benchmarks.verdict import backbone_share

_JOULES_PER_WH = 3600


def energy(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    if not (power := measurement.power):
        yield Text(f"Energy was not measured. {measurement.why_no_meter or ''}")
        yield Text(
            "Less time usually means less energy, but only a meter can show it. For joules, and "
            "energy a day at your rate of rows, run “spikeldl bench” on a device that has a "
            "meter, or name one with --meter.",
            "note",
        )
        return
    yield Text(f"Measured with the {power.meter} meter, which covers {power.covers}.")
    yield charts.bar_chart(
        summary,
        "total_j",
        "J",
        "Energy per row. Shorter is better. The solid part lies above idle power; the pale part "
        "the device draws anyway. Whiskers are 95% intervals.",
    )
    columns: dict[str, tuple[Quantity, str]] = {
        "Total": ("total_j", "J"),
        "Above idle": ("net_j", "J"),
        "Power": ("power_w", "W"),
        "Idle power": ("idle_w", "W"),
    }
    table: list[Row] = [
        [
            Cell(LABELS[name], rows(batch)),
            *(with_interval(summary.mean(name, batch, q), unit) for q, unit in columns.values()),
            str(len(summary.clean(name, batch))),
        ]
        for name, batch in _cases(measurement)
    ]
    yield ReportTable(["Per row", *columns, "Rounds"], table)
    above_idle = [summary.against_best(batch, "net_j")[1] for batch in measurement.batches]
    yield ReportTable(
        ["The SNN", *(rows(batch).capitalize() for batch in measurement.batches)],
        [["Above idle, against the MLP", *(change(ratio, "energy") for ratio in above_idle)]],
        "scorecard",
    )
    yield charts.power_trace(summary, power)


def daily_energy(summary: Summary, rates: Sequence[float]) -> Iterator[Block]:
    measurement = summary.measurement
    batch = measurement.batches[0]
    cases = [(name, size) for name, size in _cases(measurement) if size <= batch]
    days = {case: [summary.day(*case, rate) for rate in rates] for case in cases}
    if not (known := next((day for each in days.values() for day in each if day), None)):
        yield Text("No contender's energy above idle could be measured.")
        return
    yield Text(
        f"Doing nothing, the device takes {amount(known.idle_j / _JOULES_PER_WH, 'Wh')} a day. "
        "Each row adds its energy above idle. Small print gives that part, and its share."
    )
    yield ReportTable(
        ["A day", *(f"{rate:,.10g} row{'s' * (rate != 1)} a second" for rate in rates)],
        [[Cell(LABELS[name], rows(size)), *map(_day, days[name, size])] for name, size in cases],
    )
    yield Text(
        "This is a projection from powers that were measured under full load. It leaves out the "
        "cost of waking for each row. Choose other rates with “spikeldl report --rate”.",
        "note",
    )


def times(summary: Summary) -> Iterator[Block]:
    measurement = summary.measurement
    yield charts.bar_chart(
        summary,
        "latency_s",
        "s",
        "Time for one call: each round's median, averaged. Shorter is better. Whiskers are 95% "
        "intervals.",
    )
    table: list[Row] = [
        [
            Cell(LABELS[name], rows(batch)),
            engine_label(measurement.contenders[name], batch),
            *(amount(summary.percentile_s(name, batch, at), "s") for at in (50, 90, 99)),
            amount(summary.cpu_s(name, batch), "s"),
        ]
        for name, batch in _cases(measurement)
    ]
    yield ReportTable(
        ["Per call", "Engine", "Median", "90th percentile", "99th", "CPU time"], table
    )
    if any(window.calls_per_lap > 1 for window in measurement.windows):
        yield Text(
            "Quick calls are timed several at a time, so their percentiles are of those means and "
            "understate the slowest single calls.",
            "note",
        )


def backbone(summary: Summary) -> Iterator[Block]:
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
        shared = summary.mean("backbone", 1, quantity)
        own, share = summary.mean("snn", batch, quantity), backbone_share(summary, quantity)
        other = summary.mean(summary.against_best(batch, quantity)[0], batch, quantity)
        if shared and own and other and share is not None:
            saved = (other.value - own.value) / (shared.value + max(other.value, 0))
            whole = f"{percent(saved)} {'less' if saved > 0 else 'more'}"
            parts = (with_interval(each, unit) for each in (shared, own, other))
            table.append([title, *parts, percent(share), whole])
    header = ["Per image", "Backbone", "SNN", "MLP", "Backbone's share", "SNN against MLP, with it"]
    yield ReportTable(header, table)


def _cases(measurement: Measurement) -> list[tuple[Name, int]]:
    """Return each contender with each of its batch sizes, by size and then in the labels' order."""
    shown = [name for name in LABELS if name in measurement.contenders and name != "snn-again"]
    cases = [(name, batch) for name in shown for batch in measurement.contenders[name].engines]
    return sorted(cases, key=lambda case: case[1])


def _day(day: Day | None) -> Cell:
    if day is None:
        return Cell(MISSING)
    if day.busy_share > 1:
        return Cell("cannot keep up", tone="quiet")
    share = f"{digits(100 * day.model_share, 2)}%"
    return Cell(
        amount(day.total_j / _JOULES_PER_WH, "Wh"),
        f"model {amount(day.model_j / _JOULES_PER_WH, 'Wh')}, {share}",
    )
