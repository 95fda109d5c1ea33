"""Choose the reader for a file."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from spikeldl.data.readers import arrays
from spikeldl.data.readers.arff import read_arff
from spikeldl.data.readers.columnar import ArrayTable, ParquetTable
from spikeldl.data.readers.delimited import DelimitedTable
from spikeldl.data.readers.sheets import SheetTable
from spikeldl.data.readers.table import FileOptions, Table

STANDARD_INPUT = Path("-")
_PARQUET = (".parquet", ".pq")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BINARY_SUFFIXES = (*arrays.SUFFIXES, ".npy", ".arff", *_PARQUET, *_SHEETS)


def text_table(text: str, source: str, options: FileOptions | None = None) -> Table:
    """Open delimited text that is in memory."""
    return DelimitedTable(io.BytesIO(text.encode()), source, options or FileOptions(), ())


@contextmanager
def open_table(path: Path, options: FileOptions, hints: Sequence[str] = ()) -> Iterator[Table]:
    """Open a table, or the features of a .npz or .mat file. `hints` help to find the header."""
    suffix = path.suffix.lower()
    if path == STANDARD_INPUT:
        yield DelimitedTable(sys.stdin.buffer, "standard input", options, hints, live=True)
    elif suffix in arrays.SUFFIXES:
        with arrays.open_arrays(path) as named:
            matrix = np.atleast_2d(named.get("features", or_only=True))
            yield ArrayTable(str(path), matrix, named.names("feature_names", matrix.shape[1]))
    elif suffix == ".npy":
        array = arrays.read_npy(path)
        yield ArrayTable(str(path), array if array.dtype.names else np.atleast_2d(array))
    elif suffix == ".arff":
        yield read_arff(path, options.encoding)
    elif suffix in _PARQUET:
        yield ParquetTable(path)
    elif suffix in _SHEETS:
        yield SheetTable(path, options, hints)
    else:
        with path.open("rb") as stream:
            yield DelimitedTable(stream, str(path), options, hints)
