"""The report's order: an overview, each measurement, and the paper's claims."""

from collections.abc import Sequence

from spikeldl.benchmarks.measure.protocol import PAPER_BATCH, PAPER_CALLS
from spikeldl.benchmarks.report.blocks import Block, Cell, Chapter, ReportTable, Row, Section, Text
from spikeldl.benchmarks.report.evidence import evidence_sections
from spikeldl.benchmarks.report.verdict import cautions, error, verdict_section
from spikeldl.benchmarks.report.wording import (
    LABELS,
    PHRASES,
    amount,
    change,
    rows,
    speed,
    with_interval,
)
from spikeldl.benchmarks.results import Name
from spikeldl.benchmarks.summary import BASELINES, Summary

CLAIMED_SAVINGS = {"Lynxi HP300": "34.6%", "Raspberry Pi": "41.2%", "Apple smartphone": "40.8%"}

_NOT_MEASURED = Cell("not measured", tone="quiet")


def chapters(summaries: Sequence[Summary]) -> list[Chapter]:
    several = len(summaries) > 1
    titles = [
        f"{f'{number}. ' * several}{each.measurement.run.name} on {each.measurement.board}"
        for number, each in enumerate(summaries, 1)
    ]
    named = dict(zip(titles, summaries, strict=True))
    found = [_chapter(title, summary) for title, summary in named.items()]
    return [*([_overview(named)] if several else []), *found, _claims(named)]


def _chapter(title: str, summary: Summary) -> Chapter:
    measurement = summary.measurement
    run = measurement.run
    facts = [
        measurement.host,
        measurement.environment.get("Processor"),
        f"{run.n_features:,} features, {run.n_labels:,} labels",
        "the paper's protocol" if measurement.protocol == "paper" else None,
        measurement.started[:10],
    ]
    sections = [verdict_section(summary), *evidence_sections(summary)]
    return Chapter(title, " · ".join(filter(None, facts)), sections)


def _overview(named: dict[str, Summary]) -> Chapter:
    verdicts: list[Row] = []
    costs: list[Row] = []
    compared: tuple[Name, ...] = ("snn", *BASELINES)
    for title, summary in named.items():
        power = summary.measurement.power
        care = ", without the image backbone" if summary.measurement.run.backbone else ""
        care += " · read with care" if cautions(summary) else ""
        for batch in summary.measurement.batches:
            times = summary.against_best(batch, "latency_s")[1]
            energy = change(summary.against_best(batch, "total_j")[1], "energy")
            subject = Cell(title, f"{summary.measurement.host}, {rows(batch)}{care}")
            verdicts.append(
                [subject, energy if power else _NOT_MEASURED, speed(times), error(summary)]
            )
            latency = summary.mean("snn", batch, "latency_s")
            costs.append(
                [
                    Cell(title, rows(batch)),
                    *(
                        with_interval(summary.mean(name, batch, "total_j"), "J")
                        for name in compared
                    ),
                    amount(latency.value if latency else None, "s"),
                    power.meter if power else "none",
                ]
            )
    joules = [f"Energy, {LABELS[name]}" for name in compared]
    blocks: list[Block] = [
        ReportTable(
            ["The SNN against the better MLP", "Energy", "Speed", "Accuracy"], verdicts, "scorecard"
        ),
        ReportTable(["Per inference", *joules, "SNN's time per call", "Meter"], costs),
        Text(
            "Meters cover different parts of a device. Compare joules within a row, and between "
            "rows only where the meter is the same. Ranges are 95% intervals.",
            "note",
        ),
    ]
    return Chapter("All measurements", "", [Section("", blocks)])


def _claims(named: dict[str, Summary]) -> Chapter:
    claims = [[device, f"{saved} less energy"] for device, saved in CLAIMED_SAVINGS.items()]
    blocks: list[Block] = [
        Text(
            "The authors of the IDR paper report these savings against an MLP, for a float16 model "
            f"of the Gene data set over {PAPER_CALLS} calls of {PAPER_BATCH} rows. They are the "
            "paper's claims, and were not measured here."
        ),
        ReportTable(["Device", "The paper's claim"], claims),
    ]
    nearest = [
        [
            Cell(title, f"{LABELS[name]}, {rows(PAPER_BATCH)}"),
            change(summary.ratio(name, "mlp", PAPER_BATCH, "total_j"), "energy"),
            Cell(amount(cost.value * PAPER_BATCH * PAPER_CALLS, "J"), tone="quiet"),
        ]
        for title, summary in named.items()
        for name in ("snn-stepwise", "snn")
        if (cost := summary.mean(name, PAPER_BATCH, "total_j"))
    ]
    if nearest:
        header = ["Measured here", f"against {PHRASES['mlp']}", f"{PAPER_CALLS} calls take"]
        note = "The paper runs its SNN step by step, and compares it with a float16 MLP."
        blocks += [ReportTable(header, nearest, "scorecard"), Text(note, "note")]
    return Chapter("What the paper claims", "", [Section("", blocks)])
