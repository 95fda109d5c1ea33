"""Dates and clock times as seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.readers.cells import find_decimal, is_number, parse_columns
from spikeldl.errors import DataError

_DAY_S = 86_400
_MONTH = r"[A-Za-z]{3,9}"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AaPp][Mm])? ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)?"
_STAMP = re.compile(rf"({_DATE})?(?:[T_ ,]*{_CLOCK})?")
_YEAR_LAST = ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")
_DATE_FORMATS = ("%Y %m %d", *(f"{front} {year}" for year in ("%Y", "%y") for front in _YEAR_LAST))


def is_time(cell: str) -> bool:
    """Tell whether a cell is written as a date, a time of day, or both."""
    return bool(cell) and _STAMP.fullmatch(cell) is not None


def parse_times(cells: Sequence[str], places: Places) -> np.ndarray:
    """Return one column as float64: numbers as they are, and dates and clock times as seconds.

    Where day and month could be either way round, the reading with the smaller jumps from row to
    row is taken. A clock without a date that jumps back by over 12 hours has passed midnight.
    """
    if "" in cells:
        raise DataError(f"{places.at(cells.index(''), 0)}: the time is missing. Fill it in.")
    if is_number(cells[0]):
        decimal = find_decimal([cells], places, trust_points=True) or "."
        return parse_columns([cells], places, decimal)[:, 0]
    with suppress(ValueError):
        stamps, epoch = map(datetime.fromisoformat, cells), datetime(1970, 1, 1)
        return np.array(
            [at.timestamp() if at.tzinfo else (at - epoch).total_seconds() for at in stamps]
        )
    dates, clocks = [], np.empty(len(cells))
    for row, cell in enumerate(cells):
        if not (found := _STAMP.fullmatch(cell)):
            raise _no_time(cells, row, places)
        date, hours, minutes, seconds, half = found.groups("")
        hour = int(hours) % 12 + 12 * (half[0] in "Pp") if half else int(hours or 0)
        clocks[row] = 3600 * hour + 60 * int(minutes or 0) + float(seconds.replace(",", ".") or 0)
        dates.append(date)
    if not any(dates):
        return clocks + _DAY_S * np.cumsum(np.diff(clocks, prepend=clocks[0]) < -_DAY_S / 2)
    readings, furthest = [], 0
    for form in _DATE_FORMATS:
        days = {}
        try:
            for date in dict.fromkeys(dates):
                day = datetime.strptime(re.sub(r"[-/., ]+", " ", date), form)
                days[date] = day.replace(tzinfo=UTC).timestamp()
            readings.append(clocks + [days[date] for date in dates])
        except ValueError:
            furthest = max(furthest, dates.index(date))
    if not readings:
        raise _no_time(cells, furthest, places)
    return min(readings, key=lambda seconds: np.abs(np.diff(seconds)).sum())


def _no_time(cells: Sequence[str], row: int, places: Places) -> DataError:
    return DataError(
        f"{places.at(row, 0)}: {cells[row][:60]!r} is no date or time like those above it. "
        "Write times as numbers, or as 2025-03-31 14:05:09."
    )
