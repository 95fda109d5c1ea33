"""The columns that say which rows belong together: subjects, sessions, devices and times."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import split_unit, words
from spikeldl.data.readers.cells import any_number
from spikeldl.data.readers.table import Table
from spikeldl.data.readers.times import is_time, parse_times
from spikeldl.data.roles.contents import Asked, Cells, Contents, Role, group_codes
from spikeldl.errors import DataError
from spikeldl.schema import Schema

_SUFFIX = r" ?(id|no|nr|num|number|name|code)"
# The widest unit comes first: holding out a person also holds out their sessions.
_GROUP_NAMES = (
    re.compile(
        rf"(subject|subj|participant|patient|person|user|volunteer|speaker|pid)({_SUFFIX})?"
        rf"|(student|animal|individual|customer|player){_SUFFIX}"
    ),
    re.compile(rf"(session|recording|device)({_SUFFIX})?|(trial|run|machine|group) ?id"),
    re.compile(r"id"),
)
_UNIT = r"( (s|sec|secs|seconds|ms|us|ns|min|h|utc))?"
_STAMP_NAME = re.compile(rf"((unix|utc) ?)?(time ?stamp|date ?time|date){_UNIT}|unix ?time")
_CLOCK_NAME = re.compile(
    rf"((elapsed|host|device|system|start|end|sample|log|epoch) ?)?time( ?stamp)?{_UNIT}"
    rf"|(t|ts|clock|uptime|elapsed|epoch|millis|micros|ticks?|ms|seconds)( elapsed)?{_UNIT}"
)
YES_OR_NO = frozenset(("0", "1", "yes", "no", "true", "false", "y", "n", ""))
_FOUND = {
    "group": "the subject, session or device of each row",
    "time": "the time of each row",
}


def find_held_out(
    table: Table,
    asked: Asked,
    contents: Contents,
    D: np.ndarray,
    schema: Schema,
    passed_over: Collection[int] = (),
) -> tuple[np.ndarray | None, np.ndarray | None, dict[int, Role]]:
    """Return the rows' groups and times, and the roles of the columns found to hold them."""
    taken = {*asked.features, *passed_over, *asked.roles(table)}
    free = {at: cells for at, cells in contents.columns().items() if at not in taken}
    groups, found_group = _groups(table, asked, contents, free, D, schema)
    times, found_times = _times(table, asked, contents, free, groups)
    return groups, times, found_times | found_group


def group_rank(name: str) -> int | None:
    spelt = words(name)
    return next((rank for rank, known in enumerate(_GROUP_NAMES) if known.fullmatch(spelt)), None)


def is_time_name(name: str) -> bool:
    quantity = split_unit(name)[0]
    spelt = words(quantity)
    # A capital T is a temperature.
    return quantity != "T" and bool(_STAMP_NAME.fullmatch(spelt) or _CLOCK_NAME.fullmatch(spelt))


def are_times(cells: Sequence[str]) -> bool:
    filled = list(islice(filter(None, map(str.strip, cells)), 30))
    return 2 * sum(map(is_time, filled)) > len(filled)


def has_fractions(cells: Collection[str]) -> bool:
    return any((any_number(cell) or 0) % 1 > 0 for cell in islice(cells, 1000))


def _groups(
    table: Table,
    asked: Asked,
    contents: Contents,
    free: Mapping[int, Cells],
    D: np.ndarray,
    schema: Schema,
) -> tuple[np.ndarray | None, dict[int, Role]]:
    classes = None
    if schema.task == "classes":
        classes = np.where(np.isnan(D[:, 0]), -1, D.argmax(axis=1))
    if asked.group is None and (found := _find_group(table, free, classes)):
        return found[1], {found[0]: ("group", _FOUND["group"])}
    if not asked.group:
        return None, {}
    cells, places = contents.texts[asked.group[0]], table.places(contents.rows, asked.group)
    if "" in cells:
        raise DataError(f"{places.at(cells.index(''), 0)}: the row names no group. Fill that in.")
    groups = group_codes(cells)
    if not groups.any() or (classes is not None and _keeps_classes_apart(groups, classes)):
        raise DataError(
            f"{places.at(column=0)}: holding out a group would leave "
            f"{'its class with ' * bool(groups.any())}no rows to learn from. "
            "Record more groups, or choose another --group."
        )
    return groups, {}


def _times(
    table: Table,
    asked: Asked,
    contents: Contents,
    free: Mapping[int, Cells],
    groups: np.ndarray | None,
) -> tuple[np.ndarray | None, dict[int, Role]]:
    if asked.time == []:
        return None, {}
    clocks = dict(_find_clocks(table, free, contents.rows, groups))
    found: dict[int, Role] = dict.fromkeys(clocks, ("unused", "dates or times"))
    if asked.time:
        places = table.places(contents.rows, asked.time)
        times = parse_times(contents.texts[asked.time[0]], places)
        if not np.isfinite(times).all():
            row = int(np.isfinite(times).argmin())
            raise DataError(f"{places.at(row, 0)}: the time is missing. Fill it in.")
        return times, found
    for column, times in clocks.items():
        return times.copy(), found | {column: ("time", _FOUND["time"])}
    return None, {}


def _find_group(
    table: Table, columns: Mapping[int, Cells], classes: np.ndarray | None
) -> tuple[int, np.ndarray] | None:
    """Return the column that is plainly a subject, session or device, and its rows' codes."""
    ranks = {column: group_rank(table.name(column)) for column in columns}
    for _, column in sorted((rank, at) for at, rank in ranks.items() if rank is not None):
        cells = list(columns[column])
        distinct = set(cells)
        is_flag = len(distinct) < 4 and {cell.lower() for cell in distinct} <= YES_OR_NO
        if 1 < len(distinct) <= 0.75 * len(cells) and not (is_flag or has_fractions(distinct)):
            groups = group_codes(cells)
            if classes is None or not _keeps_classes_apart(groups, classes):
                return column, groups
    return None


def _keeps_classes_apart(groups: np.ndarray, classes: np.ndarray) -> bool:
    """Tell whether most rows are of a class that one group has to itself. -1 is no class."""
    groups, classes = groups[classes >= 0], classes[classes >= 0]
    pairs = np.unique(groups * (classes.max() + 1) + classes)
    n_groups = np.bincount(pairs % (classes.max() + 1))
    return bool((n_groups[classes] == 1).mean() > 0.5)


def _find_clocks(
    table: Table, columns: Mapping[int, Cells], rows: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each column that plainly says when its row was recorded, with those times."""
    for column, cells in columns.items():
        name = table.name(column)
        if not is_time_name(name) and (isinstance(cells, np.ndarray) or not are_times(cells)):
            continue
        try:
            is_read = isinstance(cells, np.ndarray)
            times = np.asarray(cells) if is_read else parse_times(list(cells), Places("", rows))
        except DataError:
            continue
        steps = np.diff(times)
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            steps = np.diff(times[order])[np.diff(groups[order]) == 0]
        n_rising, n_falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        # A duration or a date of birth is in no order. A clock may start again now and then.
        in_order = len(times) >= 10 and max(n_rising, n_falling) > 0.9 * (n_rising + n_falling)
        is_stamp = _STAMP_NAME.fullmatch(words(split_unit(name)[0]))
        if (in_order or is_stamp) and np.ptp(times) > 0:
            yield column, times
