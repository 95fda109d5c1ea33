"""Gauges on a board: the Pi 5's power chip, a Jetson's monitor and Lynxi cards."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from spikeldl.devices.meters.base import NUMBER, Meter, frames, polled, readings, stamped_lines
from spikeldl.devices.meters.trace import PowerTrace, from_gauge, refuse_stall
from spikeldl.errors import MeterError

VIDEO_GROUP_FIX = "Run `sudo usermod -aG video $USER` on the Pi and log in again."
# The rail that feeds the whole module: on Orin and Xavier NX, and on the first Nano.
_JETSON_INPUTS = ("VDD_IN", "POM_5V_IN")


def _summed(times_s: list[float] | None, parts_w: dict[str, list[float]]) -> PowerTrace:
    means = {name: from_gauge(times_s, power).mean_w() for name, power in parts_w.items()}
    return replace(from_gauge(times_s, np.sum(list(parts_w.values()), axis=0)), parts_w=means)


@dataclass(frozen=True)
class Pi5Pmic(Meter):
    name = "pi5-pmic"
    fix = f"It reads `vcgencmd pmic_read_adc`, which only a Pi 5 has. {VIDEO_GROUP_FIX}"
    present = "grep -Eqa 'Pi 5|Compute Module 5' /proc/device-tree/model"

    def command(self, interval_s: float) -> list[str]:
        return polled("vcgencmd pmic_read_adc", interval_s)

    def parse(self, output: str) -> PowerTrace:
        line = rf"\b(\w+_[AV])[ \t]+(?:current|volt)\(\d+\)=({NUMBER})[AV]"
        times, found = readings(self, output, line)
        # The two halves of a rail have different indices, so only names pair them.
        rails = [key[:-2] for key in found[0] if key.endswith("_a")]
        voltages = {key[:-2] for key in found[0] if key.endswith("_v")} - {"ext5v", "batt"}
        if not rails or voltages != set(rails):
            raise MeterError(
                "The reading lacks the current or the voltage of a rail. "
                "Save the whole output of `vcgencmd pmic_read_adc`."
            )
        parts = {
            rail.upper(): [float(each[f"{rail}_a"]) * float(each[f"{rail}_v"]) for each in found]
            for rail in rails
        }
        trace = _summed(times, parts)
        refuse_stall(trace, "The Pi's power chip")
        note = (
            f"The board's input is an estimated {1.1451 * trace.mean_w() + 0.5879:.4f} W, by one "
            "owner's fit to a USB-C meter (github.com/jfikar/RPi5-power)."
        )
        covers = "the Pi 5's internal rails, without conversion losses or 5 V loads (USB, HATs)"
        return replace(trace, covers=covers, notes=(note,))


@dataclass(frozen=True)
class Tegrastats(Meter):
    """The rail monitors of an NVIDIA Jetson. A line has each rail's mW, now and on average."""

    rails: str | None = None  # Names to sum, with commas. By default, the module's input.

    name = "tegrastats"
    fix = "It reads rails such as 'VDD_IN 5000mW/5000mW' from `tegrastats`, which may need root."
    present = "command -v tegrastats"

    def command(self, interval_s: float) -> list[str]:
        return stamped_lines(f"tegrastats --interval {interval_s * 1000:.0f}", interval_s)

    def parse(self, output: str) -> PowerTrace:
        # Memory is written alike, but ends in MB.
        rail = re.compile(r"\b([A-Z]\w*) (\d{1,9}(?:\.\d+)?)(?:mW)?/\d+(?:mW)?(?=\s)")
        lines = [
            (time_s or self._dated_s(line), found)
            for time_s, text in frames(output)
            for line in re.findall(r".*\n", text)
            if (found := dict(rail.findall(line)))
        ]
        if not lines:
            raise self.no_reading(output)
        listed = lines[0][1]
        chosen = [name for name in _JETSON_INPUTS if name in listed][:1]
        if self.rails:
            chosen = [name.strip().upper() for name in self.rails.split(",")]
        if not chosen or not listed.keys() >= set(chosen):
            raise MeterError(
                f"The log has the rails {', '.join(listed)}. Name those that together feed the "
                "board, with --meter-option rails=A,B."
            )
        if not all(found.keys() >= set(chosen) for _, found in lines):
            raise MeterError("The rails change within the log. Record it again.")
        times_s = [time_s for time_s, _ in lines if time_s is not None]
        parts = {name: [float(found[name]) / 1000 for _, found in lines] for name in chosen}
        trace = _summed(times_s if len(times_s) == len(lines) else None, parts)
        refuse_stall(trace, "The Jetson's monitor")
        return replace(trace, covers=f"the Jetson's {' and '.join(parts)}")

    @staticmethod
    def _dated_s(line: str) -> float | None:
        """Return the time at the start of a line, which older releases leave out."""
        try:
            moment = datetime.strptime(line.strip()[:19], "%m-%d-%Y %H:%M:%S")
        except ValueError:
            return None
        return moment.replace(tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Lynxi(Meter):
    """Board power from `lynxi-smi -q`, whose layout is unconfirmed, or the vendor's exporter."""

    url: str | None = None  # The exporter's metrics page, in place of lynxi-smi.
    board: int | None = None  # Counted from 1 in the order listed. By default, all are summed.

    name = "lynxi"
    fix = (
        "It reads the 'Power Draw' lines of `lynxi-smi -q`. Install the Lynxi driver, "
        "or, on a Kubernetes cluster with lynxi-exporter, add --meter-option url=URL."
    )

    def command(self, interval_s: float) -> list[str]:
        if self.url:
            return polled(
                'curl -fsS -m 5 --url "$1" | grep ^lynxi_board_power', interval_s, self.url
            )
        return polled("lynxi-smi -q", interval_s)

    def parse(self, output: str) -> PowerTrace:
        if "lynxi_board_power" in output:
            # Boards can share a BoardID, so the whole set of labels tells them apart.
            times, found = readings(self, output, rf"^\s*lynxi_board_power(\{{.*\}})\s+({NUMBER})")
            power = [[float(value) / 1000 for value in each.values()] for each in found]
        else:
            times, power = self._read_smi(output)
        parts = {f"board {at}": list(board) for at, board in enumerate(zip(*power, strict=True), 1)}
        if self.board:
            if (name := f"board {self.board}") not in parts:
                raise MeterError(f"There is no {name}. Choose one from 1 to {len(parts)}.")
            parts = {name: parts[name]}
        trace = _summed(times, parts)
        refuse_stall(trace, "The Lynxi board's gauge")
        return replace(trace, covers=f"Lynxi {' and '.join(parts)}, without the host computer")

    def _read_smi(self, output: str) -> tuple[list[float] | None, list[list[float]]]:
        draw = re.compile(rf"Power Draw[ \t]*:[ \t]*({NUMBER})[ \t]*(mW)?", re.IGNORECASE)
        times, power = [], []
        for time_s, text in frames(output):
            if found := draw.findall(text):
                times += [] if time_s is None else [time_s]
                power.append([float(value) / (1000 if milli else 1) for value, milli in found])
        if not power:
            raise self.no_reading(output)
        if len(set(map(len, power))) > 1:
            raise MeterError("The number of boards changes within the log. Record it again.")
        return times or None, power
