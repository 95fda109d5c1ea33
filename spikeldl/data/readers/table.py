"""What every reader offers: column names, a first look, and rows in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from spikeldl.data.checks import Places
from spikeldl.data.names import Selection, choose_columns
from spikeldl.data.readers.cells import check_no_bare_points, find_decimal, parse_columns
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


@dataclass(frozen=True)
class Notation:
    """How the numbers so far were written. Later rows must agree."""

    decimal: str | None
    percent: frozenset[int] = frozenset()  # The columns with a per cent sign.
    plain: frozenset[int] = frozenset()  # Those with a number that has none, and is not zero.


class Table(ABC):
    """Rows that can be read once."""

    is_live = False  # Whether the rows are a stream's.
    is_numeric = False  # Whether it cannot hold text, so that categories come as their codes.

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
        self._notation, self._is_decimal_given = Notation(decimal), decimal is not None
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
            [list(chain(*(block.texts[at] for block in blocks))) for at in range(len(text))],
        )

    def choose(self, selection: Selection | None) -> list[int]:
        return choose_columns(selection, self.names, self.width, self.source)

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def title(self, column: int) -> str | int:
        """Return a column's name, or else its position from 1."""
        return self.name(column) or column + 1

    def first_cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if column < len(row)]

    def filled_columns(self) -> list[int]:
        """Return every column but a blank margin."""
        last = self.width - 1
        unnamed = [at for at, name in enumerate(self.names) if not name] if self.names else [last]
        blank = {at for at in unnamed if not any(map(str.strip, self.first_cells(at)))}
        return [column for column in range(self.width) if column not in blank]

    def places(self, rows: Sequence[int] | np.ndarray, columns: Sequence[int]) -> Places:
        return Places(self.source, rows, [self.title(column) for column in columns])

    def to_numbers(
        self, cells: Sequence[Sequence[str]], rows: np.ndarray, columns: Sequence[int]
    ) -> np.ndarray:
        """Turn the text of `columns` into numbers, (rows, columns), in one notation throughout."""
        places, seen = self.places(rows, columns), self._notation
        decimal = seen.decimal or find_decimal(cells, places, self._trust_points)
        if decimal == "," and self._trust_points and not self._is_decimal_given:
            check_no_bare_points(cells, places)
        numbers = parse_columns(cells, places, decimal or ".")
        percent, counts = set(seen.percent), np.abs(numbers) > 0
        for at, column in enumerate(columns):
            if column in percent or "%" in "".join(cells[at]):
                signed = np.array(["%" in cell for cell in cells[at]])
                first = signed[counts[:, at].argmax()] and column not in seen.plain
                is_percent = column in percent or first
                if (odd := counts[:, at] & (signed != is_percent)).any():
                    row, has = int(odd.argmax()), "no" if is_percent else "a"
                    raise DataError(
                        f"{places.at(row, at)}: {cells[at][row]!r} has {has}"
                        " per cent sign, unlike the values above it, and 80% is read as 0.8. "
                        "Write the whole column one way."
                    )
                percent |= {column} if is_percent else set()
        self._notation = Notation(decimal, frozenset(percent), seen.plain)
        self._note_plain(numbers, columns)
        return numbers

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Let rows that are refused inside the block teach nothing about the notation."""
        before = self._notation
        try:
            yield
        except DataError:
            self._notation = before
            raise

    def _note_plain(self, numbers: np.ndarray, columns: Sequence[int]) -> None:
        seen = self._notation
        if not seen.plain.issuperset(columns):
            filled = np.compress((np.abs(numbers) > 0).any(axis=0), columns).tolist()
            self._notation = replace(seen, plain=seen.plain.union(filled) - seen.percent)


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
