"""What the user has said of a table's columns, and what was read of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikeldl.data.readers.table import Table
from spikeldl.errors import DataError, SettingError

# A column as it was read: numbers, or text.
Cells = np.ndarray | list[str]
# A role of `spikeldl.schema.ROLES`, and the reason for it.
Role = tuple[str, str]


@dataclass(frozen=True)
class Asked:
    """The columns that the user has named. A `group` or `time` of None is to be found."""

    labels: list[int]
    features: list[int]
    ignored: list[int]
    item: list[int]
    group: list[int] | None
    time: list[int] | None

    def roles(self, table: Table) -> dict[int, Role]:
        """Return the roles that leave nothing to decide."""
        named = [
            (self.labels, ("label", "named in --labels")),
            (self.group or [], ("group", "named in --group")),
            (self.time or [], ("time", "named in --time")),
            (self.item, ("unused", "named in --votes-by")),
            (self.ignored, ("unused", "named in --ignore")),
        ]
        roles: dict[int, Role] = {}
        features = set(self.features)
        for columns, role in named:
            for column in columns:
                earlier = "named in --features" if column in features else None
                if column in roles and role[0] != "unused":
                    earlier = roles[column][1]
                if earlier:
                    raise DataError(
                        f"Column {table.title(column)!r} of {table.source} is {earlier}, and also "
                        f"{role[1]}. Give each column one role."
                    )
                roles.setdefault(column, role)
        return roles


@dataclass(frozen=True, eq=False)
class Contents:
    """What was read of a table, besides its labels."""

    rows: np.ndarray  # As the file counts them.
    numeric: list[int]
    numbers: np.ndarray  # (n, len(numeric))
    texts: dict[int, list[str]]

    def columns(self) -> dict[int, Cells]:
        """Return every column, in the table's order."""
        cells: dict[int, Cells] = dict(zip(self.numeric, self.numbers.T, strict=True))
        return dict(sorted((cells | self.texts).items()))

    def take(self, rows: np.ndarray) -> "Contents":
        texts = {at: [cells[row] for row in rows.tolist()] for at, cells in self.texts.items()}
        return Contents(self.rows[rows], self.numeric, self.numbers[rows], texts)


def one_column(table: Table, name: str | None, option: str) -> list[int] | None:
    """Return the column that an option names: none for "none", and None if it is not given."""
    if name is None:
        return None
    columns = [] if str(name).lower() == "none" else table.choose([name])
    if len(columns) > 1:
        raise SettingError(f"{option} names {len(columns)} columns. Give one.")
    return columns


def varying(table: Table, contents: Contents, first_votes: np.ndarray) -> dict[int, str]:
    """Return the columns that differ between the votes on an item, with the first such place."""
    found = {}
    for column, cells in contents.columns().items():
        values = cells if isinstance(cells, np.ndarray) else group_codes(cells)
        own = values[first_votes]
        if (differs := (own != values) & ~(np.isnan(own) & np.isnan(values))).any():
            row, places = int(differs.argmax()), table.places(contents.rows, [column])
            first = places.at(int(first_votes[row])).removeprefix(f"{table.source}, ")
            found[column] = f"{places.at(row, 0)}: the value differs from that in {first}"
    return found


def group_codes(cells: Sequence[str]) -> np.ndarray:
    """Number the different values of a column in order of appearance."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))
