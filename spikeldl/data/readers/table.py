"""What every reader offers: column names, a first look, and rows in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import Selection, choose_columns
from spikeldl.data.readers.cells import find_decimal, parse_columns
from spikeldl.errors import DataError, SpikeLDLError
from spikeldl.limits import MAX_FEATURES, MAX_LABELS, check_limit

SAMPLE_ROWS = 30
CELLS_AT_ONCE = 2**19
MAX_COLUMNS = MAX_FEATURES + MAX_LABELS


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot always say about itself. None means: tell from the content."""

    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@dataclass(frozen=True, eq=False)
class Block:
    rows: np.ndarray  # (n,), as the file counts them
    numbers: np.ndarray  # (n, columns read as numbers), NaN where missing
    texts: list[list[str]]  # n cells for each column read as text


class Table(ABC):
    """Rows that can be read once."""

    def __init__(
        self,
        source: str,
        names: list[str] | None,
        width: int,
        sample: Sequence[Sequence[str]],
        decimal: str | None,
    ) -> None:
        check_limit(source, width, MAX_COLUMNS, "columns")
        self.source, self.names, self.width = source, names, width
        self.sample = sample  # The first rows, as text.
        self._decimal = decimal
        self._trust_points = True

    @abstractmethod
    def count_rows(self) -> int:
        """Return the number of rows, or slightly more, without loading them."""

    @abstractmethod
    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        """Yield every row, in blocks that are never empty."""

    def read(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Block:
        """Return every row in one block."""
        blocks = list(self.blocks(numeric, text))
        if not blocks:
            raise DataError(f"{self.source} has no rows of data. Check that it is the right file.")
        return Block(
            np.concatenate([block.rows for block in blocks]),
            np.concatenate([block.numbers for block in blocks]),
            [[cell for block in blocks for cell in block.texts[at]] for at in range(len(text))],
        )

    def choose(self, selection: Selection | None) -> list[int]:
        return choose_columns(selection, self.names, self.width, self.source)

    def title(self, column: int) -> str | int:
        """Return a column's name, or else its position from 1."""
        return (self.names[column] if self.names else "") or column + 1

    def first_cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if column < len(row)]

    def places(self, rows: Sequence[int] | np.ndarray, columns: Sequence[int]) -> Places:
        return Places(self.source, rows, [self.title(column) for column in columns])

    def _parse(self, columns: Sequence[Sequence[str]], places: Places) -> np.ndarray:
        """Turn columns of text into numbers, (rows, columns), settling the decimal mark."""
        self._decimal = self._decimal or find_decimal(columns, places, self._trust_points)
        return parse_columns(columns, places, self._decimal or ".")


@contextmanager
def parsing(source: object, kind: str) -> Iterator[None]:
    """Report a library's failure as damage. Parsers raise anything from KeyError to zlib.error."""
    try:
        yield
    except (SpikeLDLError, MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:
        raise DataError(
            f"{source} is not a readable {kind} file, or it is damaged ({str(error)[:120]}). "
            "Copy or save it again."
        ) from error
