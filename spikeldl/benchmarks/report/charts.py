"""Lay figures out as bars and plots. Positions are percentages, so a chart fits any screen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spikeldl.benchmarks.report.blocks import Bar, Bars, Mark, Plot
from spikeldl.benchmarks.report.wording import FAMILIES, LABELS, amount, rows, shape
from spikeldl.benchmarks.results import Candidate, Name, Power
from spikeldl.benchmarks.summary import Quantity, Summary

_MOST_POINTS = 1200


@dataclass(frozen=True)
class Axis:
    top: float
    step: float

    @classmethod
    def reaching(cls, largest: float) -> "Axis":
        """Return an axis from zero, since a cut one would exaggerate differences."""
        largest = max(largest, 1e-15)
        unit = 10.0 ** math.floor(math.log10(largest / 4))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if largest <= 4.5 * unit * factor)
        return cls(step * math.ceil(largest / step), step)

    def place(self, value: float) -> float:
        return round(min(max(100 * value / self.top, 0), 100), 2)

    def ticks(self, write: Callable[[float], str] = "{:g}".format) -> dict[float, str]:
        values = [at * self.step for at in range(round(self.top / self.step) + 1)]
        return {self.place(value): write(value) for value in values}


def bar_chart(summary: Summary, quantity: Quantity, unit: str, caption: str) -> Bars:
    """Draw a panel for each batch size. An energy bar is solid up to its part above idle."""
    panels = {}
    # Beside a baseline on another engine, the difference that counts would be too small to see.
    names: list[Name] = ["snn", *summary.rivals, "rival-sparse"]
    for batch in summary.measurement.batches:
        means = {name: mean for name in names if (mean := summary.mean(name, batch, quantity))}
        longest = max((m.high if m.is_bounded else m.value for m in means.values()), default=0)
        place = Axis(longest or 1, 1).place
        panels[rows(batch).capitalize()] = [
            Bar(
                name,
                LABELS[name],
                amount(mean.value, unit),
                place(mean.value),
                place(
                    ((quantity == "total_j" and summary.mean(name, batch, "net_j")) or mean).value
                ),
                (place(mean.low), place(mean.high)) if mean.is_bounded else None,
            )
            for name, mean in means.items()
        ]
    return Bars(panels, caption)


def power_trace(summary: Summary, power: Power) -> Plot:
    edges_s, power_w = np.array(power.edges_s), np.array(power.power_w)
    times_s = (edges_s[1:] + edges_s[:-1]) / 2
    n_each = math.ceil(len(power_w) / _MOST_POINTS)
    starts = np.arange(0, len(power_w), n_each)
    sizes = np.diff(starts, append=len(power_w))
    times_s, power_w = (np.add.reduceat(each, starts) / sizes for each in (times_s, power_w))
    per_unit_s, unit = (60, "Minutes") if edges_s[-1] > 180 else (1, "Seconds")
    last = max(edges_s[-1], 1e-9) / per_unit_s
    x, y = Axis(last, Axis.reaching(last).step), Axis.reaching(power_w.max())
    bands = [
        Mark(
            "left-out" if reading.left_out else reading.window.contender,
            "Left out" if reading.left_out else LABELS[reading.window.contender],
            x.place(reading.window.start_s / per_unit_s),
            end=x.place(reading.window.end_s / per_unit_s),
        )
        for reading in summary.readings
    ]
    averaged = f" Each point is the mean of {n_each} readings." if n_each > 1 else ""
    return Plot(
        f"Power throughout the measurement. Bands are the timed windows; between them the device "
        f"idles.{averaged}",
        unit,
        "Watts",
        {at: text for at, text in x.ticks().items() if at < 100},
        y.ticks(),
        line=[(x.place(t / per_unit_s), y.place(w)) for t, w in zip(times_s, power_w, strict=True)],
        bands=bands,
    )


def error_against_cost(candidates: Sequence[Candidate]) -> Plot:
    """Plot every candidate. Costs span orders of magnitude, so their axis is logarithmic."""
    powers = [math.log10(max(each.weights_read, 1)) for each in candidates]
    first = math.floor(min(powers))
    x = Axis(math.floor(max(powers)) + 1 - first, 1)
    y = Axis.reaching(1.05 * max(each.kl for each in candidates))
    dots = [
        Mark(
            f"tried-{each.family}",
            FAMILIES[each.family],
            x.place(power - first),
            y.place(each.kl),
            detail=shape(each.widths, each.n_steps, each.projection),
            chosen=each.chosen,
        )
        for each, power in zip(candidates, powers, strict=True)
    ]
    return Plot(
        "Error against cost for every candidate that training tried. The lower left is better, "
        "and the chosen ones are ringed. The cost is a count, not a time.",
        "Weights read for one row",
        "KL divergence",
        x.ticks(lambda power: amount(10 ** (first + power), round_number=True)),
        y.ticks(),
        dots=sorted(dots, key=lambda dot: not dot.chosen),
    )
