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


def render_csv(summaries: Sequence[Summary], rates: Sequence[float]) -> str:
    records = [
        _record(summary, name, batch, rates)
        for summary in summaries
        for name, contender in summary.measurement.contenders.items()
        for batch in contender.engines
    ]
    header = list({column: None for record in records for column in record})
    return "".join(map(format_row, [header, *(map(record.get, header) for record in records)]))


def _record(summary: Summary, name: Name, batch: int, rates: Sequence[float]) -> dict[str, Any]:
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
    for baseline in (*BASELINES, "rival"):
        for title, quantity in _RATIOS.items():
            ratio = summary.ratio(name, baseline, batch, quantity)
            record |= _columns(f"{title}_to_{baseline.replace('-', '_')}", ratio)
    record |= {"file_bytes": contender.file_bytes, "peak_memory_bytes": contender.peak_memory_bytes}
    record |= {"compiled_bytes": contender.compiled_bytes, "rival_search": measurement.run.rival}
    for rate in rates:
        day = summary.day(name, batch, rate)
        kept_up = day if day and day.busy_share <= 1 else None
        record[f"day_j_at_{rate:g}_hz"] = kept_up.total_j if kept_up else None
        record[f"model_share_at_{rate:g}_hz"] = kept_up.model_share if kept_up else None
    if model := contender.model:
        record |= {field: getattr(model, field) for field in _MODEL_FIELDS if model.widths}
        if not measurement.run.synthetic:
            record |= {f"score_{metric}": value for metric, value in model.scores.items()}
    return record


def _columns(name: str, found: Interval | None) -> dict[str, float | None]:
    low, high = (found.low, found.high) if found and found.is_bounded else (None, None)
    return {name: found.value if found else None, f"{name}_low": low, f"{name}_high": high}
