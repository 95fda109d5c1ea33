"""Several tables with the same columns, one below the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import match_columns, name_key, quote_names
from spikeldl.data.readers.opening import open_table
from spikeldl.data.readers.table import Block, FileOptions, Table
from spikeldl.errors import DataError

# A row's number holds its file's number above this.
_FILE_STRIDE = 2**40


@dataclass(frozen=True, eq=False)
class _JoinedPlaces(Places):
    paths: Sequence[Path] = ()

    def at(self, row: int | None = None, column: int | None = None) -> str:
        if row is None or self.rows is None:
            return super().at(row, column)
        file, number = divmod(int(self.rows[row]), _FILE_STRIDE)
        return Places(str(self.paths[file]), [number], self.columns).at(0, column)


class JoinedTable(Table):
    """Has the first file's columns, and last a column with the name of each row's file."""

    def __init__(self, paths: Sequence[Path], options: FileOptions, hints: Sequence[str]) -> None:
        self._paths, self._options, self._hints = paths, options, hints
        self._orders: list[dict[int, int]] = []
        self._n_rows = 0
        for path in paths:  # One at a time, since there may be thousands.
            with open_table(path, options, hints) as table:
                if not self._orders:
                    first, own = table, table.filled_columns()
                self._orders.append(dict(zip(own, _align(first, table), strict=True)))
                self._n_rows += table.count_rows()
        keys = set(map(name_key, first.names or ()))
        names = first.names and [*first.names, "source file" if "file" in keys else "file"]
        sample = [
            [*(row[at] if at < len(row) else "" for at in range(first.width)), paths[0].stem]
            for row in first.sample
        ]
        source = f"{paths[0]} and {len(paths) - 1} more" if paths[1:] else str(paths[0])
        super().__init__(source, names, first.width + 1, sample, options.decimal)
        self.file_column = first.width
        self._own = own

    def count_rows(self) -> int:
        return self._n_rows

    def filled_columns(self) -> list[int]:
        return self._own

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        stored = [column for column in text if column != self.file_column]
        if self.file_column in numeric:
            raise DataError(f"The names of {self.source} are no numbers. Check --labels.")
        for file, (path, order) in enumerate(zip(self._paths, self._orders, strict=True)):
            is_empty = True
            with open_table(path, self._options, self._hints) as table:
                wanted = ([order.get(at, at) for at in one] for one in (numeric, stored))
                for block in table.blocks(*wanted):
                    cells, stems = iter(block.texts), [path.stem] * len(block.rows)
                    texts = [stems if at == self.file_column else next(cells) for at in text]
                    yield replace(block, rows=block.rows + file * _FILE_STRIDE, texts=texts)
                    is_empty = False
            if is_empty:
                raise DataError(f"{path} has no rows of data. Leave it out.")

    def places(self, rows: Sequence[int] | np.ndarray, columns: Sequence[int]) -> Places:
        titles = [self.title(column) for column in columns]
        return _JoinedPlaces(self.source, rows, titles, self._paths)


def _align(first: Table, other: Table) -> list[int]:
    """Return where `other` has each column of `first`."""
    ours, theirs = first.filled_columns(), other.filled_columns()
    if len(ours) != len(theirs) or bool(first.names) != bool(other.names):
        shown = [quote_names([*map(one.title, one.filled_columns())]) for one in (other, first)]
        raise DataError(
            f"{other.source} has the columns {shown[0]}, but {first.source} has {shown[1]}. "
            "Give every file the same columns."
        )
    if not first.names or not other.names or first.names == other.names:
        return theirs
    wanted, names = [first.names[at] for at in ours], [other.names[at] for at in theirs]
    return [theirs[at] for at in match_columns(wanted, names, other.source)]
