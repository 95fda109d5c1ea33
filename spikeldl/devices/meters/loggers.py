"""The tables that the loggers of external meters write."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np

from spikeldl.data.readers.opening import BINARY_SUFFIXES, open_table, text_table
from spikeldl.data.readers.table import FileOptions, Table
from spikeldl.devices.meters.base import EXTERNAL_SUPPLY, Meter, frames, polled
from spikeldl.devices.meters.headings import Heading, read_columns, read_heading
from spikeldl.devices.meters.trace import PowerTrace, from_counter, from_gauge, shifted_to
from spikeldl.errors import DataError, MeterError

# "time", and "energy" or the power of each of the meter's channels, in SI units.
Columns = dict[str, np.ndarray]

# For grep and for Python: a line that names time and one more quantity, with a separator between.
_HEADER = "(time|date).*[,;|\t ].*(power|current|volt|main|usb)|(power|current|volt).*[,;|\t].*time"
# A comment, or only the # before a header. A spreadsheet's #N/A is neither.
_COMMENT = re.compile(rf"^#(?: *(?=(?i:{_HEADER}))|(?![A-Z]).*)", re.MULTILINE)
# The header, then the newest rows. `read` holds back a row that is only half written.
_NEWEST_ROWS = (
    'grep -Eim1 "$2" "$1" && tail -n 2 "$1" | '
    'while IFS= read -r row; do printf "%s\\n" "$row"; done'
)
_STALE_S = 5


@dataclass(frozen=True)
class CsvLogger(Meter):
    """Any table whose header gives units, such as `time_s,power_w` or `Time (ms),Power (mW)`."""

    log: str | None = None  # The file that the logger is writing, on the meter's machine.
    supply_v: float | None = None  # For a log of current alone, as Nordic's PPK2 writes.
    decimal: str | None = None  # The decimal mark, where the numbers leave it open.

    name = "csv"
    fix = "It needs a header that names time, and power or both voltage and current, with units."
    # The quantities that this logger writes in SI units without saying so.
    unitless: ClassVar[tuple[str, ...]] = ()
    # Whether its energy column is known to be cumulative, and so to miss no short peak.
    has_counter: ClassVar[bool] = False

    def command(self, interval_s: float) -> list[str]:
        return polled(_NEWEST_ROWS, interval_s, self.needed("log", "PATH"), _HEADER)

    def read(self, path: Path) -> PowerTrace:
        if path.suffix.lower() not in BINARY_SUFFIXES:
            return super().read(path)
        with open_table(path, self._options) as table:
            return _trace(self._columns(table, lambda: MeterError(self.fix)))

    def parse(self, output: str) -> PowerTrace:
        polls = frames(output)
        if polls[0][0] is not None:
            return _trace(self._followed(polls))
        if output.endswith(("\n", "\r")):
            return _trace(self._from_text(output))
        # A logger that is stopped can leave half a row, which then has no line end.
        note = "The last line has no end. If the logger was cut off there, remove it."
        with suppress(MeterError):
            return _trace(self._from_text(output), note)
        whole_lines = output[: output.rfind("\n") + 1] or output
        return _trace(self._from_text(whole_lines), "The last line was cut off, and is left out.")

    def headings(self, names: Sequence[str]) -> list[Heading]:
        found = (read_heading(at, name, self.unitless) for at, name in enumerate(names))
        return [heading for heading in found if heading]

    @property
    def _options(self) -> FileOptions:
        return FileOptions(header=True, decimal=self.decimal)

    def _followed(self, polls: list[tuple[float | None, str]]) -> Columns:
        """Join overlapping looks at a growing log, and move its times to the sampler's clock."""
        seen_s: dict[str, float] = {}
        header = ""
        for time_s, text in polls:
            header, *rows = text.strip("\r\n").splitlines() or [header]
            for row in rows:
                if time_s and row != header and re.search(r"\d", row) and row[0] != "#":
                    seen_s.setdefault(row, time_s)
        columns = self._from_text("\n".join([header, *seen_s, ""]))
        if len(columns["time"]) != len(seen_s):
            raise MeterError(f"The log holds lines that are no rows. {self.fix}")
        columns["time"] = shifted_to(list(seen_s.values()), columns["time"])
        if (polls[-1][0] or 0) - columns["time"].max() > _STALE_S:
            raise MeterError("The log has stopped growing. Keep its logger running throughout.")
        return columns

    def _from_text(self, text: str) -> Columns:
        if not re.search(_HEADER, text, re.IGNORECASE):
            raise self.no_reading(text)
        try:
            table = text_table(_COMMENT.sub("", text), "The log", self._options)
            _refuse_unnamed_cell(table.names or [], text)
            return self._columns(table, lambda: self.no_reading(text))
        except DataError as error:
            # The reader's remedies name the options of the commands that read data.
            said = re.sub(r", or leave [^.]* --ignore", "", str(error))
            raise MeterError(said.replace("--decimal=", "--meter-option decimal=")) from error

    def _columns(self, table: Table, no_reading: Callable[[], MeterError]) -> Columns:
        headings = self.headings(table.names or [])
        clock = _only(headings, "time") or _only(headings, "date")
        channels = dict.fromkeys(h.channel for h in headings if h.quantity in ("power", "current"))
        if clock is None or not channels:
            raise no_reading()
        factors = {channel: self._factors(headings, channel) for channel in channels}
        counter = _only(headings, "energy") if self.has_counter else None
        numeric = [each for each in chain([counter], *factors.values()) if each]
        times_s, numbers = read_columns(table, clock, _only(headings, "date"), numeric)
        columns = {"time": times_s, **({"energy": numbers[counter]} if counter else {})}
        for channel, chosen in factors.items():
            columns[channel] = np.prod([numbers[each] for each in chosen], axis=0)
            columns[channel] *= self.supply_v or 1
        return columns

    def _factors(self, headings: list[Heading], channel: str) -> list[Heading]:
        """Return the columns whose product, with any stated supply voltage, is the power."""
        own = [each for each in headings if each.channel == channel]
        power, volts, amps = (_only(own, each) for each in ("power", "voltage", "current"))
        if self.supply_v and (power or volts):
            raise MeterError("The log has a power or voltage of its own. Leave out supply_v.")
        if power and (power.scale or not (volts and amps)):
            return [power]
        assert amps
        if not (volts or self.supply_v):
            raise MeterError(
                f"The log has {amps.title!r} but no voltage. State the supply's, such as "
                "--meter-option supply_v=3.3."
            )
        return [volts, amps] if volts else [amps]


@dataclass(frozen=True)
class Joulescope(CsvLogger):
    name = "joulescope"
    fix = "It reads a CSV file with the header time,current,voltage,power,charge,energy."
    unitless = ("time", "current", "voltage", "power", "energy")
    has_counter = True


@dataclass(frozen=True)
class Fnirsi(CsvLogger):
    name = "fnirsi"
    fix = "It reads fnirsi_logger.py's table, with timestamp, voltage_V and current_A."
    unitless = ("time",)
    has_counter = True


@dataclass(frozen=True)
class Monsoon(CsvLogger):
    name = "monsoon"
    fix = "It reads what PowerTool exports, or PyMonsoon's Time(ms), Main(mA) and Main Voltage(V)."

    def headings(self, names: Sequence[str]) -> list[Heading]:
        # The library names a current by its channel alone, and writes seconds under Time(ms).
        spelt = [re.sub(r"(?i)^(main|usb) ?(?=\(ma\))", r"\1 current ", name) for name in names]
        if spelt != list(names):
            spelt = [re.sub(r"(?i)^time ?\(ms\)", "Time (s)", name) for name in spelt]
        return super().headings(spelt)


def _refuse_unnamed_cell(names: Sequence[str], text: str) -> None:
    """The reader takes a spare cell for R's row names. In a log, it is half of a number."""
    if len(names) > 1 and not names[0] and re.search(f"(?m)^{re.escape(names[1])}", text):
        raise MeterError(
            f"The rows have {len(names)} cells, but the header has {len(names) - 1}. If commas "
            "are also the decimal marks, save the log with semicolons between its cells."
        )


def _only(headings: list[Heading], quantity: str) -> Heading | None:
    """Return the one column that holds `quantity`, passing over doubtful ones beside a sure one."""
    found = [each for each in headings if each.quantity == quantity]
    found = [each for each in found if each.scale] or found[:1]
    if len(found) > 1:
        raise MeterError(
            f"{found[0].title!r} and {found[1].title!r} hold the same quantity. Remove one of them."
        )
    return found[0] if found else None


def _trace(columns: Columns, *notes: str) -> PowerTrace:
    times_s, energy_j = columns.pop("time"), columns.pop("energy", None)
    if energy_j is not None and np.ptp(times_s):
        trace = from_counter(times_s, energy_j)
    else:
        trace = from_gauge(times_s, sum(columns.values()))
    if not trace.power_w.any():
        notes += ("Nothing drew power through the meter.",)
    channels = f" ({' and '.join(columns)})" if any(columns) else ""
    return replace(trace, covers=EXTERNAL_SUPPLY + channels, notes=notes)
