"""The figures of one measurement: means with intervals, and ratios paired by round."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spikeldl.benchmarks.measure.energy import Reading, read_windows
from spikeldl.benchmarks.measure.intervals import Interval, mean_interval, ratio_interval
from spikeldl.benchmarks.results import BIN_RATIO, Measurement, Name

# The attributes of a `Reading` that can be averaged and compared.
Quantity = Literal["latency_s", "row_s", "total_j", "net_j", "power_w", "idle_w"]
# The MLP of the SNN's own shape, in onnxruntime.
BASELINES: tuple[Name, ...] = ("mlp-int8", "mlp")
DAY_S = 86_400


@dataclass(frozen=True)
class Day:
    """A day of answering rows at a steady rate, projected from the measured powers."""

    busy_share: float  # Of one core. Above 1, the contender cannot keep up.
    idle_j: float
    model_j: float

    @property
    def total_j(self) -> float:
        return self.idle_j + self.model_j

    @property
    def model_share(self) -> float:
        return self.model_j / self.total_j


class Summary:
    """Whatever has no clean window behind it is None."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement
        self.readings = list(read_windows(measurement))
        self._clean: defaultdict[tuple[str, int], list[Reading]] = defaultdict(list)
        for reading in self.readings:
            if not reading.left_out:
                self._clean[reading.window.contender, reading.window.batch].append(reading)

    @property
    def rivals(self) -> list[Name]:
        """What the verdict is against. A result of version 1 has only its two baselines."""
        present = self.measurement.contenders
        return ["rival"] if "rival" in present else [name for name in BASELINES if name in present]

    def clean(self, name: str, batch: int) -> list[Reading]:
        return self._clean[name, batch]

    def mean(self, name: str, batch: int, quantity: Quantity) -> Interval | None:
        values = list(self._by_round(name, batch, quantity).values())
        return mean_interval(values) if values else None

    def ratio(self, name: str, other: str, batch: int, quantity: Quantity) -> Interval | None:
        """Return name ÷ other, over the rounds in which both have a clean window."""
        tops, bottoms = (self._by_round(each, batch, quantity) for each in (name, other))
        rounds = sorted(tops.keys() & bottoms.keys())
        return ratio_interval([tops[at] for at in rounds], [bottoms[at] for at in rounds])

    def against_best(self, batch: int, quantity: Quantity) -> tuple[Name, Interval | None]:
        """Return the rival that leaves the SNN the least gain, and the SNN's ratio to it."""
        ratios = [(name, self.ratio("snn", name, batch, quantity)) for name in self.rivals]
        return max(ratios, key=lambda pair: pair[1].value if pair[1] else np.inf)

    def error_ratio(self, name: Name, other: Name) -> Interval | None:
        """Return the ratio of two KLs. Scores have no bias from the run, so it has no margin."""
        models = self.measurement.models
        ratio = ratio_interval(models[name].kl_by_group, models[other].kl_by_group)
        return ratio and replace(ratio, margin=0)

    def percentile_s(self, name: str, batch: int, percent: float) -> float | None:
        """Return a percentile of all calls' latencies, to within 1%."""
        counts: Counter[int] = Counter()
        for reading in self.clean(name, batch):
            counts.update(reading.window.latency_bins)
        if not counts:
            return None
        bins, weights = np.array(sorted(counts.items()), dtype=float).T
        found = np.percentile(bins, percent, weights=weights, method="inverted_cdf")
        return float(BIN_RATIO**found / 1e9)

    def cpu_s(self, name: str, batch: int) -> float | None:
        """Return the processor time of one call."""
        windows = [reading.window for reading in self.clean(name, batch)]
        return sum(w.cpu_s for w in windows) / sum(w.n_calls for w in windows) if windows else None

    def day(self, name: str, batch: int, rows_per_s: float) -> Day | None:
        """Project a day. All contenders share one idle power, so that drift favours none."""
        idle_w = [each.idle_w for each in self.readings if each.idle_w and not each.left_out]
        net_j, row_s = self.mean(name, batch, "net_j"), self.mean(name, batch, "row_s")
        if not (idle_w and net_j and row_s) or net_j.value <= 0 or min(idle_w) < 0:
            return None
        idle_j = float(np.mean(idle_w)) * DAY_S
        return Day(rows_per_s * row_s.value, idle_j, rows_per_s * DAY_S * net_j.value)

    def _by_round(self, name: str, batch: int, quantity: Quantity) -> dict[int, float]:
        values = {each.window.round: getattr(each, quantity) for each in self.clean(name, batch)}
        return {number: value for number, value in values.items() if value is not None}
