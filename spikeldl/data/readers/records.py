"""Tables whose rows are lists of text cells, as in CSV files and worksheets."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from spikeldl.data.readers.layout import Row, find_layout
from spikeldl.data.readers.table import SAMPLE_ROWS, Block, FileOptions, Table
from spikeldl.errors import DataError

logger = logging.getLogger(__name__)

# A row with its number in the file.
Record = tuple[int, Row]


class RecordTable(Table):
    """Finds its header among the `first` records, and makes blocks from the others."""

    def __init__(
        self,
        source: str,
        first: Iterable[Record],
        options: FileOptions,
        hints: Sequence[str],
        *,
        clear_cut: bool = True,
    ) -> None:
        records = [(number, row) for number, row in first if not _holds_nothing(row)]
        if not records:
            raise DataError(f"{source} is empty. Check that it is the right file.")
        rows = [row for _, row in records]
        layout = find_layout(rows, options.header, hints, source, clear_cut, self.is_live)
        sample = [row for _, row in records[layout.first_data_row :][:SAMPLE_ROWS]]
        super().__init__(source, layout.names, layout.width, sample, options.decimal)
        above = records[: layout.first_data_row]
        self._rows_above = above[-1][0] if above else 0
        self._n_blank = 0
        self._width_from = "the header has" if self.names else "the first row has"
        if layout.n_titles:
            start = records[layout.n_titles][0]
            logger.info("%s: the table starts in row %d, below a title.", source, start)

    def expect(self, width: int) -> None:
        """Take rows of `width` cells, where the first row of a stream came in pieces."""
        self.width, self._width_from = width, "the model takes"

    def _block(
        self, records: Sequence[Record], numeric: Sequence[int], text: Sequence[int]
    ) -> Block | None:
        # Whoever sends a stream a row of empty cells waits for its answer.
        kept = (
            one for one in records if not _holds_nothing(one[1]) or (self.is_live and one[1][1:])
        )
        filled = [(number, self._fit(number, row)) for number, row in kept]
        self._n_blank += len(records) - len(filled)
        if not filled:
            return None
        rows = np.array([number for number, _ in filled])
        columns = list(zip(*(row for _, row in filled), strict=False))
        numbers = np.empty((len(rows), 0))
        if numeric:
            numbers = self.to_numbers([columns[at] for at in numeric], rows, numeric)
        return Block(rows, numbers, [[cell.strip() for cell in columns[at]] for at in text])

    def _fit(self, number: int, row: Row) -> Row:
        """Allow a separator at the end of a line, and no other change of width."""
        if len(row) == self.width or (len(row) > self.width and is_blank(row[self.width :])):
            return row
        if self.names and len(row) < self.width and is_blank(self.names[len(row) :]):
            return row + [""] * (self.width - len(row))
        raise DataError(
            f"{self.source}, row {number} ({', '.join(row[:4])[:60]!r}) has {len(row)} cells, but "
            f"{self._width_from} {self.width}. Remove notes and "
            "totals, quote cells that hold the separator, and check that the file is complete."
        )

    def _report_blanks(self) -> None:
        if self._n_blank:
            logger.info("%s: skipped %d empty rows.", self.source, self._n_blank)


def _holds_nothing(row: Row) -> bool:
    """Tell whether a row is blank, or only dashes, as a rule or an empty row of units is."""
    return not any(cell.strip().strip("-") for cell in row)


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))
