"""Throttling: by a Raspberry Pi's `vcgencmd`, or by Linux's counters for an Intel processor."""

import re
from dataclasses import dataclass
from itertools import pairwise

from spikeldl.devices.meters.base import frames, polled
from spikeldl.devices.meters.boards import VIDEO_GROUP_FIX
from spikeldl.devices.meters.trace import Flag
from spikeldl.devices.transports.base import Transport, shell
from spikeldl.errors import MeterError

# Bits 0 to 3 say what holds now, and bits 16 to 19 what has held since the boot.
_CONDITIONS = ("undervoltage", "frequency cap", "throttling", "soft temperature limit")
_NOTHING_TO_READ = 127
_READ = (
    "if command -v vcgencmd >/dev/null; then vcgencmd measure_temp && vcgencmd get_throttled; "
    "else grep -sH . /sys/devices/system/cpu/cpu*/thermal_throttle/*_count "
    f"|| exit {_NOTHING_TO_READ}; fi"
)
_COUNTER = re.compile(r"throttle_count:(\d+)")


@dataclass(frozen=True)
class Health:
    now: tuple[str, ...]
    earlier: tuple[str, ...]
    temperature_c: float | None
    n_throttlings: int = 0  # Since the boot, where they are counted.


def parse_health(output: str) -> Health:
    """Read the output of `get_throttled` and `measure_temp`, keeping the highest temperature."""
    if counts := [int(count) for count in _COUNTER.findall(output)]:
        return Health((), ("throttling",) if any(counts) else (), None, sum(counts))
    if not (state := re.search(r"throttled=0x([0-9a-f]+)", output, re.IGNORECASE)):
        raise MeterError(f"vcgencmd printed {output.strip()[:120]!r}. {VIDEO_GROUP_FIX}")
    bits = int(state[1], 16)
    now, earlier = (
        tuple(name for bit, name in enumerate(_CONDITIONS, first) if bits >> bit & 1)
        for first in (0, 16)
    )
    temperatures = re.findall(r"temp=(\d+(?:\.\d+)?)", output)
    return Health(now, earlier, max(map(float, temperatures), default=None))


def read_health(transport: Transport) -> Health | None:
    """Return the machine's state, or None where it shows none."""
    done = transport.run(shell(f"{{ {_READ}; }} 2>&1"), check=False)
    return None if done.status == _NOTHING_TO_READ else parse_health(done.stdout)


def health_command(interval_s: float) -> list[str]:
    """Return the command that logs the state until it is stopped."""
    return polled(_READ, interval_s)


def parse_health_log(output: str) -> tuple[list[Flag], float | None]:
    """Return the troubled stretches in that command's log, and the highest temperature."""
    states = [
        (time_s, parse_health(text))
        for time_s, text in frames(output)
        if time_s is not None and ("throttled=0x" in text or _COUNTER.search(text))
    ]
    flags = []
    for (start_s, before), (end_s, after) in pairwise(states):
        # A spell between two polls shows only as a new bit in the history.
        brief = set(after.earlier) - set(before.earlier)
        if after.n_throttlings > before.n_throttlings:
            brief.add("throttling")
        flags += [Flag(start_s, end_s, name) for name in sorted({*before.now, *after.now, *brief})]
    temperatures = [state.temperature_c for _, state in states if state.temperature_c is not None]
    return flags, max(temperatures, default=None)
