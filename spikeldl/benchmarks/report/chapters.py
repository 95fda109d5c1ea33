"""The report's order: an overview, each measurement, and the paper's claims."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from spikeldl.benchmarks.measure.protocol import PAPER_BATCH, PAPER_CALLS
from spikeldl.benchmarks.report.blocks import Block, Cell, Chapter, ReportTable, Row, Section, Text
from spikeldl.benchmarks.report.cautions import cautions
from spikeldl.benchmarks.report.evidence import evidence_sections
from spikeldl.benchmarks.report.headline import verdict_section
from spikeldl.benchmarks.report.wording import (
    LABELS,
    PHRASES,
    amount,
    change,
    engine_label,
    error_cell,
    rows,
    speed,
    with_interval,
)
from spikeldl.benchmarks.results import Name
from spikeldl.benchmarks.summary import Quantity, Summary
from spikeldl.benchmarks.verdict import judge

CLAIMED_SAVINGS = {"Lynxi HP300": "34.6%", "Raspberry Pi": "41.2%", "Apple smartphone": "40.8%"}

_NOT_MEASURED = Cell("not measured", tone="quiet")
_FOOTINGS = {
    "rival": "",
    "unsearched": " · no verdict on spikes: the MLP was never searched for size",
    "other engine": " · no verdict on spikes: the engines differ",
}


def chapters(summaries: Sequence[Summary], rates: Sequence[float]) -> list[Chapter]:
    several = len(summaries) > 1
    titles = [
        f"{f'{number}. ' * several}{each.measurement.run.name} on {each.measurement.board}"
        for number, each in enumerate(summaries, 1)
    ]
    named = dict(zip(titles, summaries, strict=True))
    found = [_chapter(title, summary, rates) for title, summary in named.items()]
    return [*([_overview(named)] if several else []), *found, _claims(named)]


def _chapter(title: str, summary: Summary, rates: Sequence[float]) -> Chapter:
    measurement = summary.measurement
    run = measurement.run
    facts = [
        run.data,
        measurement.host,
        measurement.environment.get("Processor"),
        f"{run.n_features:,} features, {run.n_labels:,} labels",
        "the paper's protocol" if measurement.protocol == "paper" else None,
        measurement.started[:10],
    ]
    sections = [verdict_section(summary), *evidence_sections(summary, rates)]
    return Chapter(title, " · ".join(filter(None, facts)), sections)


def _overview(named: dict[str, Summary]) -> Chapter:
    verdicts: list[Row] = []
    costs: list[Row] = []
    for title, summary in named.items():
        measurement, verdict = summary.measurement, judge(summary)
        care = ", without the image backbone" if measurement.run.backbone else ""
        care += _FOOTINGS[verdict.footing] + " · read with care" * bool(cautions(summary))
        energies = {each.batch: each for each in verdict.energy}
        for time in verdict.time:
            batch, energy = time.batch, energies.get(time.batch)
            cells = [change(energy.ratio, "energy") if energy else _NOT_MEASURED, speed(time.ratio)]
            if verdict.footing != "rival":
                cells = [replace(c, tone="") if c.tone == "win" else c for c in cells]
            subject = Cell(title, f"{measurement.host}, {rows(batch)}{care}")
            verdicts.append([subject, *cells, error_cell(verdict.accuracy)])
            pair = "snn", (energy or time).against
            costs.append(
                [
                    Cell(title, rows(batch)),
                    *(with_interval(summary.mean(name, batch, "total_j"), "J") for name in pair),
                    with_interval(summary.mean("snn", batch, "latency_s"), "s"),
                    measurement.power.meter if measurement.power else "none",
                ]
            )
    header = ["The SNN against its rival", "Energy", "Speed", "Accuracy"]
    blocks: list[Block] = [
        ReportTable(header, verdicts, "scorecard"),
        ReportTable(["", "SNN, per row", "MLP, per row", "SNN, per call", "Meter"], costs),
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
    nearest = [row for title, summary in named.items() for row in _like_the_paper(title, summary)]
    if not nearest:
        return Chapter("What the paper claims", "", [Section("", blocks)])
    against = f"against {PHRASES['mlp']}, as in the paper", "against the rival"
    note = (
        "The paper runs its SNN step by step. Only the rival had a search for its size, and only "
        "on the same engine is a gain owed to spikes."
    )
    header = ["Measured here", *against, f"{PAPER_CALLS} calls take"]
    measured: list[Block] = [ReportTable(header, nearest, "scorecard"), Text(note, "note")]
    sections = [Section("", blocks), Section("The same comparison, measured", measured)]
    return Chapter("What the paper claims", "", sections)


def _like_the_paper(title: str, summary: Summary) -> Iterator[Row]:
    """Compare both schedules with the paper's baseline and with the rival, side by side."""
    measurement = summary.measurement
    contenders, is_fair = measurement.contenders, judge(summary).footing == "rival"
    kinds: list[tuple[Quantity, str]] = [("total_j", "J")] if measurement.power else []
    kinds += [("row_s", "s")] if measurement.protocol == "paper" else []
    names: tuple[Name, ...] = ("snn-stepwise", "snn")
    for (quantity, unit), name in product(kinds, names):
        if not (cost := summary.mean(name, PAPER_BATCH, quantity)):
            continue
        compared: Quantity = "total_j" if unit == "J" else "latency_s"
        rival = summary.against_best(PAPER_BATCH, compared)[0]
        ratios = (summary.ratio(name, other, PAPER_BATCH, compared) for other in ("mlp", rival))
        printed, fair = (change(each, "energy") if unit == "J" else speed(each) for each in ratios)
        if PAPER_BATCH in (contenders["mlp"].engines if "mlp" in contenders else ()):
            engine = engine_label(contenders["mlp"], PAPER_BATCH)
            printed = Cell(printed.text, f"{printed.detail}; the MLP: {engine}")
        yield [
            Cell(title, f"{LABELS[name]}: {engine_label(contenders[name], PAPER_BATCH)}"),
            printed if "mlp" in contenders else _NOT_MEASURED,
            fair if is_fair else _NOT_MEASURED,
            Cell(amount(cost.value * PAPER_BATCH * PAPER_CALLS, unit), tone="quiet"),
        ]
