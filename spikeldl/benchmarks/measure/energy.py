"""From power samples and timed windows to joules per inference."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spikeldl.benchmarks.results import Measurement, Model, Span, Window
from spikeldl.devices.meters.trace import PowerTrace

# Horowitz, "Computing's energy problem", ISSCC 2014: joules for one operation at 45 nm.
ADD_INT32_J, MULTIPLY_INT8_J, MULTIPLY_ADD_FLOAT32_J = 0.1e-12, 0.2e-12, 4.6e-12

_FEWEST_READINGS = 3


@dataclass(frozen=True)
class Reading:
    """A window, with what the meter saw. Powers are None where there is no meter."""

    window: Window
    left_out: tuple[str, ...] = ()  # Why it must not count.
    power_w: float | None = None
    idle_w: float | None = None

    @property
    def row_s(self) -> float:
        """Mean seconds for one inference, which is one row."""
        return self.window.duration_s / (self.window.n_calls * self.window.batch)

    @property
    def latency_s(self) -> float:
        return self.window.median_s

    @property
    def total_j(self) -> float | None:
        return None if self.power_w is None else self.power_w * self.row_s

    @property
    def net_j(self) -> float | None:
        """The energy above idle. Noise can make it negative, and clipping would bias its mean."""
        if self.power_w is None or self.idle_w is None:
            return None
        return (self.power_w - self.idle_w) * self.row_s


def _mean_w(trace: PowerTrace, span: Span) -> float | None:
    """Return None unless readings cover the whole span. Missing data is never zero."""
    assert trace.edges_s is not None
    covered = trace.edges_s[0] <= span.start_s < span.end_s <= trace.edges_s[-1]
    if not covered or len(trace.within(span.start_s, span.end_s)) < _FEWEST_READINGS:
        return None
    return trace.mean_w(span.start_s, span.end_s)


def read_windows(measurement: Measurement) -> Iterator[Reading]:
    """Pair each window with its power, and with the idle power interpolated from around it."""
    troubles, power = measurement.troubles, measurement.power
    starts_s, ends_s = np.array([(each.start_s, each.end_s) for each in troubles]).reshape(-1, 2).T

    def touching(span: Span) -> list[str]:
        found = np.flatnonzero((starts_s < span.end_s) & (ends_s > span.start_s))
        return list(dict.fromkeys(troubles[at].reason for at in found))

    if power is None:
        yield from (Reading(window, tuple(touching(window))) for window in measurement.windows)
        return
    trace = power.trace()
    rests = [(span.middle_s, _mean_w(trace, span)) for span in power.idle if not touching(span)]
    rests_s, rests_w = np.array(sorted(r for r in rests if r[1] is not None)).reshape(-1, 2).T
    for window in measurement.windows:
        left_out, power_w = touching(window), _mean_w(trace, window)
        # This reaches into the idle time on both sides, where a live meter reads otherwise.
        around = trace.within(window.start_s - window.duration_s, window.end_s + window.duration_s)
        if power_w is None:
            left_out.append("too few power readings")
        elif not np.ptp(around):
            left_out.append("the meter's reading did not change")
        idle_w = float(np.interp(window.middle_s, rests_s, rests_w)) if len(rests_s) else None
        yield Reading(window, tuple(left_out), power_w, idle_w)


def estimate_j(model: Model) -> float:
    """Price one inference's arithmetic on ideal 45 nm hardware. This is no measurement."""
    on_integers = model.n_steps is not None or model.precision == "int8"
    each_j = MULTIPLY_INT8_J + ADD_INT32_J if on_integers else MULTIPLY_ADD_FLOAT32_J
    return model.multiply_adds * each_j + model.synaptic_ops * ADD_INT32_J
