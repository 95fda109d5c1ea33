"""What the columns of a logger's table hold, and in which units."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikeldl.data.readers.cells import is_number
from spikeldl.data.readers.table import Table
from spikeldl.data.readers.times import parse_times
from spikeldl.errors import MeterError

_PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9}


def _scaled(*units: str) -> dict[str, float]:
    return {prefix + unit: scale for unit in units for prefix, scale in _PREFIXES.items()}


# The factor to SI of each unit, in lower case: no meter here counts in megawatts.
_UNITS = {
    "time": _scaled("s", "sec", "secs", "seconds") | {"min": 60.0, "minutes": 60.0, "h": 3600.0},
    "power": _scaled("w", "watt", "watts") | {"kw": 1e3},
    "voltage": _scaled("v", "volt", "volts"),
    "current": _scaled("a", "amp", "amps"),
    "energy": _scaled("j", "ws") | {"wh": 3600.0, "mwh": 3.6},
    "date": {},
}
# Other words before a quantity, as in "shunt voltage" or "peak power", make it another one.
_HEADING = re.compile(
    r"(?P<channel>main|usb)?(?:avg|average|mean|bus|supply|elapsed|relative|date)?"
    rf"(?P<quantity>{'|'.join(_UNITS)})(?:stamp)?(?P<unit>.*)"
)


@dataclass(frozen=True)
class Heading:
    column: int
    title: str
    channel: str  # Empty for a meter that has only one.
    quantity: str
    scale: float | None  # To SI. None where the unit is missing or not understood.

    def refusal(self) -> MeterError:
        units = ", ".join(unit for unit in _UNITS[self.quantity] if len(unit) <= 2)
        return MeterError(
            f"The column {self.title!r} has no unit that is understood. Give it one of these, in "
            f"any letter case: {units}. Columns are named with units, as in 'Power (mW)'."
        )


def read_heading(column: int, title: str, unitless: Sequence[str]) -> Heading | None:
    """Return what a header cell says, or None where it names nothing that gives power."""
    folded = unicodedata.normalize("NFKC", title).casefold()
    # Only punctuation goes. Any other sign stays in the unit, which is then not understood.
    plain = re.sub(r"[\s#_()\[\]/,:.-]", "", folded).replace("μ", "u")
    if not (found := _HEADING.fullmatch(plain)):
        return None
    quantity, unit = found["quantity"], found["unit"]
    scale = 1.0 if not unit and quantity in unitless else _UNITS[quantity].get(unit)
    return Heading(column, title, found["channel"] or "", quantity, scale)


def read_columns(
    table: Table, clock: Heading, date: Heading | None, numeric: Sequence[Heading]
) -> tuple[np.ndarray, dict[Heading, np.ndarray]]:
    """Return the rows' times and the `numeric` columns, in SI units.

    `clock` holds numbers or times of day. `date` may hold the days that go with the latter.
    """
    is_counted = any(map(is_number, table.first_cells(clock.column)))
    wanted = [*numeric, clock] if is_counted else list(numeric)
    if unknown := [each for each in wanted if not each.scale]:
        raise unknown[0].refusal()
    texts = [] if is_counted else [each.column for each in dict.fromkeys((date, clock)) if each]
    columns = [each.column for each in wanted]
    block = table.read(columns, texts)
    numbers = block.numbers * np.array([each.scale for each in wanted])
    if not is_counted:
        stamps = [" ".join(parts) for parts in zip(*block.texts, strict=True)]
        times_s = parse_times(stamps, table.places(block.rows, [clock.column]))
        numbers, columns = np.column_stack([numbers, times_s]), [*columns, clock.column]
    if (missing := np.argwhere(~(np.abs(numbers) < 1e15))).size:
        place = table.places(block.rows, columns).at(*missing[0])
        raise MeterError(f"{place} holds no reading. Correct it, or remove the row.")
    return numbers[:, -1], dict(zip(numeric, numbers.T, strict=False))
