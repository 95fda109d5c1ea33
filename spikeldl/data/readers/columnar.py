"""Tables whose columns have types: Parquet files and arrays."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikeldl.data.readers.table import CELLS_AT_ONCE, SAMPLE_ROWS, Block, Table, parsing
from spikeldl.errors import DataError, needs_extra


class ColumnTable(Table):
    def __init__(self, source: str, names: list[str] | None, width: int) -> None:
        super().__init__(source, names, width, [], None)
        first = next(self._batches(range(width), SAMPLE_ROWS), [])
        self.sample = list(zip(*map(as_texts, first), strict=True))

    @abstractmethod
    def _batches(self, columns: Sequence[int], n_rows: int) -> Iterator[Sequence[np.ndarray]]:
        """Yield the given columns, at most `n_rows` at a time."""

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        first_row, wanted = 1, [*numeric, *text]
        for columns in self._batches(wanted, CELLS_AT_ONCE // len(wanted) + 1):
            rows = first_row + np.arange(len(columns[0]))
            first_row += len(rows)
            numbers = np.empty((len(numeric), len(rows)))
            for at, column in enumerate(numeric):
                if columns[at].dtype.kind in "fiub":
                    numbers[at] = columns[at]
                else:
                    numbers[at] = self.to_numbers([as_texts(columns[at])], rows, [column])[:, 0]
            yield Block(rows, numbers.T, [as_texts(cells) for cells in columns[len(numeric) :]])


class ArrayTable(ColumnTable):
    """A matrix, or an array of records."""

    def __init__(self, source: str, array: np.ndarray, names: list[str] | None = None) -> None:
        if array.ndim != (1 if array.dtype.names else 2) or not array.shape[-1]:
            raise DataError(
                f"{source} holds an array of shape {array.shape}. Reshape it to (rows, columns)."
            )
        self._array, self.is_numeric = array, array.dtype.kind in "fiub"
        names = list(array.dtype.names) if array.dtype.names else names
        super().__init__(source, names, len(array.dtype.names or ()) or array.shape[1])

    def count_rows(self) -> int:
        return len(self._array)

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        if not self.is_numeric:
            yield from super().blocks(numeric, text)
            return
        n_rows, chosen = CELLS_AT_ONCE // self.width + 1, np.array(numeric, int)
        for start in range(0, len(self._array), n_rows):
            part = np.asarray(self._array[start : start + n_rows])
            rows, numbers = start + 1 + np.arange(len(part)), part.take(chosen, axis=1)
            yield Block(rows, numbers.astype(np.float64), [as_texts(part[:, at]) for at in text])

    def _batches(self, columns: Sequence[int], n_rows: int) -> Iterator[Sequence[np.ndarray]]:
        fields = self._array.dtype.names
        for start in range(0, len(self._array), n_rows):
            part = np.asarray(self._array[start : start + n_rows])
            yield [part[fields[at]] if fields else part[:, at] for at in columns]


class ParquetTable(ColumnTable):
    def __init__(self, path: Path) -> None:
        with needs_extra("train"):
            from pyarrow.parquet import ParquetFile

        with parsing(path, "Parquet"):
            self._file = ParquetFile(path, pre_buffer=False, buffer_size=2**16)
            self._fields = self._file.schema_arrow.names
            super().__init__(str(path), self._fields, len(self._fields))

    def count_rows(self) -> int:
        return self._file.metadata.num_rows

    def _batches(self, columns: Sequence[int], n_rows: int) -> Iterator[Sequence[np.ndarray]]:
        fields = [self._fields[at] for at in columns]
        with parsing(self.source, "Parquet"):
            for batch in self._file.iter_batches(n_rows, columns=list(dict.fromkeys(fields))):
                yield [_from_arrow(batch[field]) for field in fields]


def as_texts(cells: np.ndarray) -> list[str]:
    """Return cells as a CSV file would hold them."""
    if cells.dtype.kind == "S":
        cells = np.char.decode(cells, errors="replace")
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _from_arrow(column: Any) -> np.ndarray:
    # numpy would turn whole numbers with gaps into floats, which rounds long IDs.
    if column.null_count and not str(column.type).startswith(("float", "double")):
        return np.array(column.to_pylist(), object)
    return column.to_numpy(zero_copy_only=False)
