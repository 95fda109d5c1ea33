"""INA2xx current sensors, through the kernel's hwmon driver."""

import re
from dataclasses import dataclass, replace

from spikeldl.devices.meters.base import Meter, polled, readings
from spikeldl.devices.meters.trace import PowerTrace, from_gauge, refuse_stall
from spikeldl.errors import MeterError

# The largest voltage that each chip can measure across its shunt. An INA260 has its own inside.
_RANGES_V = {"ina219": 0.32, "ina226": 0.08192, "ina260": None}
_FULL_SCALE = 0.985  # hwmon rounds the shunt's voltage to whole millivolts.
_COMMON_SHUNTS_OHM = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_SUPPLY_A = 5.0  # What a Pi 5's supply can deliver.
_KERNEL_DEFAULT_SHUNT_OHM = 0.01
_FIVE_FILES = ("in0_input", "in1_input", "power1_input", "curr1_input", "shunt_resistor")
_SAMPLED_FILES = ("name", "in0_input", "power1_input", "shunt_resistor")
_FOR_EACH_INA = (
    'for sensor in /sys/class/hwmon/hwmon*; do read -r chip <"$sensor/name" && '
    f'case $chip in {"|".join(_RANGES_V)}) set -- "$@" "$sensor";; esac; done 2>/dev/null'
)


@dataclass(frozen=True)
class Ina(Meter):
    shunt_ohm: float | None = None  # The board's real shunt, if the driver was not told.
    sensor: str | None = None  # Such as "hwmon2", where there are several.

    name = "ina"
    fix = (
        "It reads /sys/class/hwmon. Wire the sensor to I²C and load its driver, "
        "for example with `echo ina219 0x40 | sudo tee /sys/bus/i2c/devices/i2c-1/new_device`."
    )
    present = f"{_FOR_EACH_INA}; [ $# -gt 0 ]"

    def command(self, interval_s: float) -> list[str]:
        # An INA260 has no shunt file, which grep -s passes over.
        files = " ".join(f'"$sensor"/{name}' for name in _SAMPLED_FILES)
        read = f"for sensor; do grep -sH . {files}; done"
        return polled(
            f"[ $# -gt 0 ] || {_FOR_EACH_INA}; [ $# -gt 0 ] || exit; {read}; :", interval_s
        )

    def parse(self, output: str) -> PowerTrace:
        values = output.split()
        if values and len(values) % 5 == 0 and all(re.fullmatch(r"-?\d+", v) for v in values):
            # What `cat` prints for the five files.
            output = "\n".join(f"{_FIVE_FILES[at % 5]}:{v}" for at, v in enumerate(values))
        line = r"\b((?:hwmon\d+/)?(?:in0_input|power1_input|shunt_resistor))[:=][ \t]*(-?\d+)"
        times, found = readings(self, output, line)
        folder = self._folder(found[0])
        stated = found[0].get(f"{folder}shunt_resistor")
        assumed_ohm = None if stated is None else float(stated) / 1e6
        scale = 1e-6 * self._correction(assumed_ohm)
        notes: tuple[str, ...] = ()
        if f"{folder}in0_input" in found[0]:
            peak_v = max(abs(float(each[f"{folder}in0_input"])) for each in found) / 1000
            chip = re.search(rf"\b{folder}name[:=][ \t]*(\w+)", output)
            _refuse_clipping(chip and chip[1].lower(), peak_v, self.shunt_ohm or assumed_ohm)
        elif assumed_ohm:
            notes = ("The log lacks in0_input, so a clipped reading would go unseen.",)
        trace = from_gauge(times, [float(each[f"{folder}power1_input"]) * scale for each in found])
        refuse_stall(trace, "The INA sensor")
        covers = "everything that is fed through the INA sensor's shunt"
        return replace(trace, covers=covers, notes=notes)

    def _folder(self, reading: dict[str, str]) -> str:
        """Return what the names of the chosen sensor's files begin with."""
        folders = [key[: -len("power1_input")] for key in reading if key.endswith("power1_input")]
        chosen = [folder for folder in folders if self.sensor in (None, folder[:-1])]
        if len(chosen) != 1:
            sensors = ", ".join(folder[:-1] for folder in folders)
            raise MeterError(
                f"The sensors that report power are: {sensors or 'none'}. "
                "Choose one with --meter-option sensor=NAME."
            )
        return chosen[0]

    def _correction(self, assumed_ohm: float | None) -> float:
        if assumed_ohm is not None and self.shunt_ohm:
            return assumed_ohm / self.shunt_ohm
        if assumed_ohm == _KERNEL_DEFAULT_SHUNT_OHM:
            raise MeterError(
                "The driver assumes its default shunt of 0.01 Ω, but most boards have 0.1 Ω "
                "(marked R100) and would read ten times too high. Give the real value, "
                "such as --meter-option shunt_ohm=0.1."
            )
        return 1.0


def _refuse_clipping(chip: str | None, peak_v: float, shunt_ohm: float | None) -> None:
    """Refuse a peak at the end of the chip's range, or of any chip's where the log names none."""
    for name, range_v in _RANGES_V.items():
        if not (range_v and shunt_ohm and peak_v >= _FULL_SCALE * range_v):
            continue
        if chip == name or (chip is None and peak_v <= range_v + 0.001):
            limit_a = range_v / abs(shunt_ohm)
            fitting = (r for r in _COMMON_SHUNTS_OHM if range_v / r >= max(_SUPPLY_A, 2 * limit_a))
            better_ohm = next(fitting, abs(shunt_ohm) / 2)
            raise MeterError(
                f"The reading is clipped: an {name.upper()} measures up to {range_v * 1000:g} mV "
                f"across its shunt, which with {shunt_ohm:g} Ω is {limit_a:.2f} A. Fit a shunt of "
                f"{better_ohm:g} Ω, good for {range_v / better_ohm:.1f} A, and add --meter-option "
                f"shunt_ohm={better_ohm:g}."
                + " If it is another chip, record its `name` file too."
                * (chip is None)
            )
