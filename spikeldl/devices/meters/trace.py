"""Power over time, built from a gauge's readings or from a cumulative counter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spikeldl.errors import MeterError

# No single machine that these meters serve draws more. Beyond it lies a wrong unit or a reset.
MAX_PLAUSIBLE_W = 2000.0
# A counter that stands still for this long is broken, and a gauge that is silent has lost samples.
LONGEST_PAUSE_S = 2.0
# A meter with no load wavers about zero, by up to this share of its peak, or else this much.
_NOISE_SHARE, _NOISE_W = 0.01, 1e-3
_LATEST_S = 1e11  # Milliseconds since 1970 lie beyond this, and seconds do not.


@dataclass(frozen=True)
class Flag:
    """A stretch of time whose readings must not count."""

    start_s: float
    end_s: float
    reason: str


@dataclass(frozen=True, eq=False)
class PowerTrace:
    power_w: np.ndarray  # (n,)
    # (n + 1,), increasing: power_w[i] lasts from edges_s[i] to edges_s[i + 1]. A sampler's times
    # are those of `date` on its machine. None where a saved log has no times.
    edges_s: np.ndarray | None
    covers: str = ""
    parts_w: Mapping[str, float] = field(default_factory=dict)  # Means of rails, zones or boards.
    flags: tuple[Flag, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Noise below zero is kept, since clipping it would raise the mean.
        wrong = ~((self.power_w >= _floor_w(self.power_w)) & (self.power_w <= MAX_PLAUSIBLE_W))
        if wrong.any():
            raise MeterError(
                f"Reading {wrong.argmax() + 1} gives {self.power_w[wrong][0]:.6g} W, which is not "
                "plausible. Check the meter's units and wiring, and whether it was reset."
            )
        if self.edges_s is not None and not np.abs(self.edges_s).max() < _LATEST_S:
            raise MeterError("A time in the log is not plausible. Check its unit.")
        if self.mean_w() < 0:
            raise MeterError(
                f"The mean power is {self.mean_w():.3g} W. Check which way round the meter is "
                "wired, and that it was set to zero without a load."
            )

    @property
    def duration_s(self) -> float | None:
        return None if self.edges_s is None else float(self.edges_s[-1] - self.edges_s[0])

    def mean_w(self, start_s: float = -np.inf, end_s: float = np.inf) -> float:
        """Return the time-weighted mean power, by default of the whole trace."""
        if self.edges_s is None or not self.duration_s:
            return float(self.power_w.mean())
        ends_s = np.clip([start_s, end_s], self.edges_s[0], self.edges_s[-1])
        energy_j = np.interp(ends_s, self.edges_s, self._energy_j)
        return float((energy_j[1] - energy_j[0]) / (ends_s[1] - ends_s[0]))

    def within(self, start_s: float, end_s: float) -> np.ndarray:
        """Return the readings that overlap the given stretch."""
        assert self.edges_s is not None
        first, last = np.searchsorted(self.edges_s, [start_s, end_s])
        return self.power_w[max(first - 1, 0) : last]

    @cached_property
    def _energy_j(self) -> np.ndarray:
        """The energy from the start to each edge."""
        assert self.edges_s is not None
        return np.concatenate([[0], np.cumsum(self.power_w * np.diff(self.edges_s))])


def from_gauge(times_s: ArrayLike | None, power_w: ArrayLike) -> PowerTrace:
    """Join instantaneous readings by the trapezoid rule. Readings at one time are averaged."""
    untimed = PowerTrace(np.asarray(power_w, dtype=float), None)
    if times_s is None:
        return untimed
    moments, moment_of = np.unique(_forward(times_s), return_inverse=True)
    if len(moments) < 2:
        return untimed
    power = np.bincount(moment_of, untimed.power_w) / np.bincount(moment_of)
    edges = np.concatenate([moments[:1], (moments[1:] + moments[:-1]) / 2, moments[-1:]])
    flags = _gaps(moments)
    if len(power) >= 20 and edges[-1] - edges[0] >= 30 and power.any() and not np.ptp(power):
        flags += (Flag(edges[0], edges[-1], "the reading never changed"),)
    return PowerTrace(power, edges, flags=flags)


def from_counter(times_s: ArrayLike | None, energy_j: ArrayLike) -> PowerTrace:
    """Differentiate a cumulative counter whose wraps have been repaired."""
    energy = np.asarray(energy_j, dtype=float)
    if times_s is None and len(energy) > 1:
        raise MeterError(
            "The counter's reads have no times, so they give no watts. "
            "Print `date +@%s.%N` before each read."
        )
    moments, first = np.unique(_forward(0 if times_s is None else times_s), return_index=True)
    if len(moments) < 2:
        raise MeterError("One read of an energy counter gives no watts. Log two or more reads.")
    power_w = np.diff(energy[first]) / np.diff(moments)
    if (resets := power_w < _floor_w(power_w)).any():
        raise MeterError(
            f"The energy counter went backwards {moments[resets.argmax()] - moments[0]:.1f} s "
            "into the log, so it was reset. Use a log without a restart in it."
        )
    return PowerTrace(power_w, moments, flags=_gaps(moments))


def refuse_stall(trace: PowerTrace, subject: str) -> None:
    """Refuse a trace that stays at zero, which a running computer cannot do."""
    stalled = not trace.power_w.any()
    if trace.edges_s is not None:
        spell = np.cumsum(trace.power_w > 0)
        longest_s = np.bincount(spell, np.diff(trace.edges_s) * (trace.power_w <= 0)).max()
        stalled |= longest_s >= LONGEST_PAUSE_S
    if stalled:
        raise MeterError(
            f"{subject} stood at zero watts, so it has stalled or is not supported on this "
            "machine. Use another meter."
        )


def shifted_to(stamps_s: Sequence[float] | None, times_s: ArrayLike) -> np.ndarray:
    """Move a meter's own times onto the clock of the sampler, which saw them at `stamps_s`.

    A reading is seen some time after it is made, so the smallest delay is nearest to the truth.
    """
    times = np.asarray(times_s, dtype=float)
    return times if stamps_s is None else times + np.min(stamps_s - times)


def _floor_w(power_w: np.ndarray) -> float:
    return -max(_NOISE_W, _NOISE_SHARE * float(power_w.max(initial=0)))


def _forward(times_s: ArrayLike) -> np.ndarray:
    """Hold time still where it jitters backwards, as loggers that stamp whole packets let it."""
    times = np.atleast_1d(np.asarray(times_s, dtype=float))
    held = np.maximum.accumulate(times)
    if (jumps := held - times > 1).any():
        raise MeterError(
            f"Time goes back by {(held - times)[jumps][0]:.1f} s at reading {jumps.argmax() + 1}. "
            "Give one recording at a time, in order, made while the clock was not being set."
        )
    return held


def _gaps(moments: np.ndarray) -> tuple[Flag, ...]:
    steps = np.diff(moments)
    long = np.flatnonzero(steps > max(LONGEST_PAUSE_S, 5 * np.median(steps)))
    return tuple(Flag(moments[at], moments[at + 1], "readings are missing") for at in long)
