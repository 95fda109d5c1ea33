"""The report as CSV: a row for each measurement, contender and batch size, in SI units."""

from collections.abc import Sequence
from typing import Any

from spikeldl.benchmarks.measure.intervals import Interval
from spikeldl.benchmarks.results import Name
from spikeldl.benchmarks.summary import BASELINES, Quantity, Summary
from spikeldl.data.writing import format_row

_MODEL_FIELDS = ("precision", "firing_share", "spikes", "synaptic_ops", "multiply_adds")
_MEANS: tuple[Quantity, ...] = ("latency_s", "total_j", "net_j", "power_w", "idle_w")
_RATIOS: dict[str, Quantity] = {"latency": "latency_s", "total": "total_j", "net": "net_j"}


def render_csv(summaries: Sequence[Summary]) -> str:
    records = [
        _record(summary, name, batch)
        for summary in summaries
        for name, contender in summary.measurement.contenders.items()
        for batch in contender.engines
    ]
    header = list({column: None for record in records for column in record})
    return "".join(map(format_row, [header, *(map(record.get, header) for record in records)]))


def _record(summary: Summary, name: Name, batch: int) -> dict[str, Any]:
    measurement = summary.measurement
    contender, power = measurement.contenders[name], measurement.power
    record = {
        "run": measurement.run.name,
        "host": measurement.host,
        "board": measurement.board,
        "started": measurement.started,
        "protocol": measurement.protocol,
        "meter": power.meter if power else None,
        "contender": name,
        "batch": batch,
        "engine": contender.engines[batch],
        "threads": measurement.threads,
        "clean_rounds": len(summary.clean(name, batch)),
        **{f"latency_p{at}_s": summary.percentile_s(name, batch, at) for at in (50, 90, 99)},
        "cpu_s": summary.cpu_s(name, batch),
    }
    for quantity in _MEANS:
        record |= _columns(quantity, summary.mean(name, batch, quantity))
    for baseline in BASELINES:
        for title, quantity in _RATIOS.items():
            ratio = summary.ratio(name, baseline, batch, quantity)
            record |= _columns(f"{title}_to_{baseline.replace('-', '_')}", ratio)
    record |= {"file_bytes": contender.file_bytes, "peak_memory_bytes": contender.peak_memory_bytes}
    if model := contender.model:
        record |= {field: getattr(model, field) for field in _MODEL_FIELDS}
        if not measurement.run.synthetic:
            record |= {f"score_{metric}": value for metric, value in model.scores.items()}
    return record


def _columns(name: str, found: Interval | None) -> dict[str, float | None]:
    low, high = (found.low, found.high) if found and found.is_bounded else (None, None)
    return {name: found.value if found else None, f"{name}_low": low, f"{name}_high": high}
