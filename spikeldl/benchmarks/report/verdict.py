"""Who wins and where, and what should make a reader careful."""

from collections import Counter
from collections.abc import Iterator

from spikeldl.benchmarks.measure.intervals import Interval
from spikeldl.benchmarks.measure.protocol import ENERGY_ROUNDS, ENERGY_WINDOW_S, GENE_SHAPE
from spikeldl.benchmarks.report.blocks import Block, Cell, Points, ReportTable, Section, Text
from spikeldl.benchmarks.report.wording import (
    PHRASES,
    amount,
    change,
    digits,
    percent,
    rows,
    speed,
)
from spikeldl.benchmarks.results import Name
from spikeldl.benchmarks.summary import Quantity, Summary

_LEAST_CPU_SHARE = 0.9


def verdict_section(summary: Summary) -> Section:
    card = scorecard(summary)
    header = ["The SNN", *(f"against {PHRASES[name]}" for name in summary.baselines)]
    blocks: list[Block] = [Text(line, "verdict") for line in headlines(summary)]
    blocks += map(Text, credit(summary))
    if doubts := cautions(summary):
        blocks.append(Points("Read with care", doubts, "caution"))
    blocks += [
        ReportTable(header, [[subject, *cells] for subject, cells in card], "scorecard"),
        Text(
            "The SNN is the spiking model. The MLP is an ordinary network, trained on the same "
            "rows and stored as 8-bit integers or 16-bit floats. Ranges are 95% intervals.",
            "note",
        ),
        Points("Where the SNN loses", losses(summary) or ["No loss was found."], "loss"),
    ]
    return Section("", blocks)


def headlines(summary: Summary) -> list[str]:
    """Give the verdict against the better of the MLPs, in a sentence for each quantity."""
    measurement = summary.measurement

    def clause(quantity: Quantity, verb: str, noun: str) -> str:
        parts, said = [], ""
        for batch in measurement.batches:
            ratio = summary.against_best(batch, quantity)[1]
            cell = speed(ratio) if noun == "speed" else change(ratio, noun)
            own, text = {
                "tie": ("shows", f"{cell.text} in {noun}"),
                "quiet": ("could", f"not be compared in {noun}"),
            }.get(cell.tone, (verb, cell.text))
            parts.append(f"{f'{own} ' * (own != said)}{text} on {rows(batch)}")
            said = own
        return " and ".join(parts)

    opening, timing = (
        "Against the better MLP, the spiking model",
        clause("latency_s", "is", "speed"),
    )
    if measurement.power:
        lines = [f"{opening} {clause('total_j', 'uses', 'energy')}.", f"It {timing}."]
    else:
        lines = [f"{opening} {timing}.", "Energy was not measured."]
    if (accuracy := error(summary)).tone == "loss":
        lines.append(f"The spiking model is less accurate, with {accuracy.text}.")
    if (share := backbone_share(summary)) is not None:
        lines.append(
            f"The image backbone, which does not spike, takes {percent(share)} of the time for "
            "one image. These figures are for the rest."
        )
    return lines


def credit(summary: Summary) -> list[str]:
    """Say how much of the speed the spikes themselves give, where that was measured."""
    if "snn-dense" not in summary.measurement.contenders:
        return []
    parts = [
        f"{speed(summary.ratio('snn', 'snn-dense', batch, 'latency_s')).text} on {rows(batch)}"
        for batch in summary.measurement.batches
    ]
    return [
        f"The effect of spikes alone: {', '.join(parts)}. The rest of the difference comes from "
        "the SNN's engine, integers and size, not from silent neurons."
    ]


def backbone_share(summary: Summary, quantity: Quantity = "row_s") -> float | None:
    """Return the backbone's part of what one image costs with the SNN behind it."""
    backbone = summary.mean("backbone", 1, quantity)
    head = summary.mean("snn", summary.measurement.batches[0], quantity)
    if backbone is None or head is None or backbone.value <= 0:
        return None
    return backbone.value / (backbone.value + max(head.value, 0))


def scorecard(summary: Summary) -> list[tuple[Cell, list[Cell]]]:
    """Compare the SNN with each baseline, a row for each quantity."""
    measurement, baselines = summary.measurement, summary.baselines
    card = []
    for batch in measurement.batches if measurement.power else ():
        energy = [change(summary.ratio("snn", n, batch, "total_j"), "energy") for n in baselines]
        card.append((Cell("Energy", rows(batch)), energy))
    for batch in measurement.batches:
        times = [speed(summary.ratio("snn", name, batch, "latency_s")) for name in baselines]
        card.append((Cell("Speed", rows(batch)), times))
    card.append(
        (Cell("Accuracy", "error as KL divergence"), [error(summary, n) for n in baselines])
    )
    for subject, field in (("Memory", "peak_memory_bytes"), ("File size", "file_bytes")):
        sizes = {name: getattr(each, field) for name, each in measurement.contenders.items()}
        card.append((Cell(subject), [_size(sizes["snn"], sizes[name]) for name in baselines]))
    return card


def error(summary: Summary, baseline: Name | None = None) -> Cell:
    """Compare the SNN's KL divergence with a baseline's, by default the more accurate one's."""
    measurement = summary.measurement
    if measurement.run.synthetic:
        return Cell("not measured", "synthetic rows", "quiet")
    best = min(summary.baselines, key=lambda name: sum(measurement.models[name].kl_by_group))
    ratio = summary.error_ratio("snn", baseline or best)
    return change(ratio, "error") if ratio else Cell("not compared", "too few rows", "quiet")


def losses(summary: Summary) -> list[str]:
    found = []
    for subject, cells in scorecard(summary):
        beaten_by = [
            f"{cell.text} {'as' if '× as' in cell.text else 'than'} {PHRASES[name]}"
            for name, cell in zip(summary.baselines, cells, strict=True)
            if cell.tone == "loss"
        ]
        if beaten_by:
            about = ", ".join(filter(None, (subject.text, subject.detail)))
            found.append(f"{about}: {', and '.join(beaten_by)}.")
    return [*found, *_stepwise_losses(summary)]


def cautions(summary: Summary) -> list[str]:
    measurement, readings = summary.measurement, summary.readings
    found = list(measurement.notes)
    if left_out := [each for each in readings if each.left_out]:
        counts = Counter(reason for each in left_out for reason in each.left_out)
        reasons = ", ".join(f"{reason} ({count})" for reason, count in counts.items())
        found.append(f"{len(left_out)} of {len(readings)} windows were left out: {reasons}.")
    if measurement.power:
        found += _meter_cautions(summary)
    on_cpu = [
        w
        for w in measurement.windows
        if measurement.contenders[w.contender].engines[w.batch] in ("onnx", "event")
    ]
    share = sum(w.cpu_s for w in on_cpu) / sum(w.duration_s for w in on_cpu) if on_cpu else 1
    if share < _LEAST_CPU_SHARE:
        found.append(
            f"The machine was busy: the contenders got only {percent(share)} of a core. "
            "Repeat the measurement with nothing else running."
        )
    for batch, quantity, cell in controls(summary):
        if cell.tone in ("win", "loss"):
            found.append(
                f"The control failed: in {quantity.lower()} on {rows(batch)}, the SNN differs "
                f"from itself ({cell.text}). Do not trust differences of that size."
            )
    run = measurement.run
    if run.synthetic:
        found.append(
            "The models are stand-ins, trained briefly on synthetic rows of the Gene data set's "
            "shape. Real data would make other neurons fire, and accuracy means nothing here."
        )
    if measurement.protocol == "paper" and (run.n_features, run.n_labels) != GENE_SHAPE:
        found.append(
            f"The paper's model has {GENE_SHAPE[0]} features and {GENE_SHAPE[1]} labels, but this "
            f"one has {run.n_features} and {run.n_labels}."
        )
    return found


def controls(summary: Summary) -> Iterator[tuple[int, str, Cell]]:
    """Compare the SNN with a second process that runs the same file, if there was one."""
    measurement = summary.measurement
    for batch in measurement.batches if "snn-again" in measurement.contenders else ():
        yield batch, "Speed", speed(summary.ratio("snn", "snn-again", batch, "latency_s"))
        if measurement.power:
            ratio = summary.ratio("snn", "snn-again", batch, "total_j")
            yield batch, "Energy", change(ratio, "energy")


def _meter_cautions(summary: Summary) -> Iterator[str]:
    measurement = summary.measurement
    cases = [(name, batch) for name in ("snn", *summary.baselines) for batch in measurement.batches]
    n_rounds = min(len(summary.clean(*case)) for case in cases)
    window_s = min(window.duration_s for window in measurement.windows)
    if n_rounds < ENERGY_ROUNDS or window_s < ENERGY_WINDOW_S:
        yield (
            f"The energy figures are indicative only. The method asks for {ENERGY_ROUNDS} rounds "
            f"of {ENERGY_WINDOW_S:g} s, but some rest on {n_rounds} of {digits(window_s)} s."
        )
    above_idle = [net for case in cases if (net := summary.mean(*case, "net_j"))]
    if above_idle and all(net.low <= 0 for net in above_idle):
        yield (
            "The meter saw no significant rise above idle under any contender, so the energy "
            "figures only mirror the time. Check that it measures this device."
        )


def _stepwise_losses(summary: Summary) -> Iterator[str]:
    parts = []
    for batch in summary.measurement.batches:
        baseline = summary.against_best(batch, "latency_s")[0]
        cell = speed(summary.ratio("snn-stepwise", baseline, batch, "latency_s"))
        if cell.tone == "loss":
            parts.append(f"{cell.text} as {PHRASES[baseline]} on {rows(batch)}")
    if parts:
        yield f"Run step by step, as in the paper, it is {', and '.join(parts)}."


def _size(own: int, other: int) -> Cell:
    ratio, detail = own / other, f"{amount(own, 'B')} against {amount(other, 'B')}"
    side = Interval(ratio, ratio, ratio).side
    if side == "level":
        return Cell("about the same", detail, "tie")
    if side == "below":
        return Cell(f"{percent(ratio - 1)} smaller", detail, "win")
    return Cell(f"{digits(ratio)}× as large", detail, "loss")
