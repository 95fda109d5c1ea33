"""What a meter is, and the stamped readings that most of them print.

Samplers are plain `sh`, so the meter's machine needs no Python. They print the time as a line
such as `@1767225600.123456789` before each reading. A `date` without %N gives whole seconds.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from spikeldl.devices.meters.trace import PowerTrace
from spikeldl.devices.transports.base import shell
from spikeldl.errors import MeterError, SettingError

STAMP = re.compile(r"^[ \t]*@(\d{1,12}\.(?:\d+|%?N|))\s*?$", re.MULTILINE)
EXTERNAL_SUPPLY = "everything that is fed through the external meter"
NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Meter(ABC):
    """Names a command and parses its output. A subclass's fields are its options."""

    name: ClassVar[str]
    # What to do when the command fails or prints no reading.
    fix: ClassVar[str]
    # A shell test that succeeds where the meter is built in. None if it has to be asked for.
    present: ClassVar[str | None] = None

    @abstractmethod
    def command(self, interval_s: float) -> list[str]:
        """Return a command that prints readings until it is stopped."""

    @abstractmethod
    def parse(self, output: str) -> PowerTrace:
        """Read the command's output or a saved log, or raise MeterError."""

    def read(self, path: Path) -> PowerTrace:
        """Read a saved log."""
        return self.parse(path.read_text(encoding="utf-8-sig", errors="replace"))

    def no_reading(self, output: str) -> MeterError:
        """Return the error for output that holds no reading."""
        said = [line.strip() for line in STAMP.sub("", output[:10_000]).splitlines()]
        first = next(filter(None, said), None)
        quote = f"Its output begins: {first[:120]!r}." if first else "Its output is empty."
        return MeterError(f"The {self.name} meter gave no reading. {quote} {self.fix}")

    def needed(self, option: str, example: str) -> str:
        """Return an option without which the meter can read saved logs but cannot sample."""
        if not (value := getattr(self, option)):
            raise SettingError(
                f"To sample, the {self.name} meter needs its option {option!r}. "
                f"Add --meter-option {option}={example}, or set it in the profile's meter_options."
            )
        return value


def polled(script: str, interval_s: float, *arguments: str) -> list[str]:
    """Return the command that runs `script` again and again, and ends when it fails."""
    loop = f"while date +@%s.%N; do {{ {script}; }} || exit; {_pause(interval_s)}; done"
    return shell(loop, *arguments)


def stamped_lines(command: str, interval_s: float) -> list[str]:
    """Return the command that stamps each line of a user's `command`, rerun whenever it ends."""
    repeat = f'while sh -c "$1" </dev/null; do echo; {_pause(interval_s)}; done'
    stamp = (
        'while read -r line; do [ -z "$line" ] || { date +@%s.%N; printf "%s\\n" "$line"; }; done'
    )
    return shell(f"{repeat} | {stamp}", command)


def frames(output: str) -> list[tuple[float | None, str]]:
    """Split `output` at its stamps into (time, text). Without any, it is one untimed frame."""
    # A sampler ends every line, so one without an end was cut short, perhaps within a number.
    _, *parts = STAMP.split(output[: output.rfind("\n") + 1])
    return list(zip(_times_s(parts[::2]), parts[1::2], strict=True)) or [(None, output)]


def _times_s(stamps: list[str]) -> list[float]:
    """Read stamps. Where they hold whole seconds, spread the readings evenly over each second."""
    times_s = np.array([float(stamp.rstrip("%N")) for stamp in stamps])
    if not stamps or any(stamp[-1].isdigit() for stamp in stamps):
        return times_s.tolist()
    firsts = np.flatnonzero(np.diff(times_s, prepend=np.nan))
    if len(firsts) < 3:  # No second has been seen whole, so the rate of readings is unknown.
        return [times_s[-1].item()] * len(stamps)
    counts = np.diff(firsts, append=len(stamps))
    rates = counts.astype(float)
    rates[[0, -1]] = np.maximum(counts[[0, -1]], counts[1:-1].mean())
    places = np.arange(len(stamps)) - np.repeat(firsts, counts) + 0.5
    places[: counts[0]] += rates[0] - counts[0]
    return (times_s + places / np.repeat(rates, counts)).tolist()


def _pause(interval_s: float) -> str:
    # POSIX does not promise a sleep for part of a second.
    return f"sleep {interval_s:g} 2>/dev/null || sleep 1"


def readings(
    meter: Meter, output: str, line: str
) -> tuple[list[float] | None, list[dict[str, str]]]:
    """Group the (key, value) pairs that the pattern `line` finds; return times and readings.

    A reading ends at a stamp, or where a key comes again. Keys are in lower case. A last reading
    that was cut short is dropped, since its missing parts are not zero.
    """
    pattern = re.compile(line, re.MULTILINE | re.IGNORECASE)
    times: list[float] = []
    found: list[dict[str, str]] = []
    for time_s, text in frames(output):
        reading = None
        for key, value in pattern.findall(text):
            if reading is None or key.lower() in reading:
                found.append(reading := {})
                times += [] if time_s is None else [time_s]
            reading[key.lower()] = value
    if not found:
        raise meter.no_reading(output)
    if found[-1].keys() < found[0].keys():
        found.pop()
    for number, reading in enumerate(found, 1):
        if odd := reading.keys() ^ found[0].keys():
            raise MeterError(
                f"Readings 1 and {number} differ in {min(odd)!r}, so one is incomplete. "
                "Remove it from the log, or record again."
            )
    return times[: len(found)] or None, found
