"""Worksheets of Excel and OpenDocument files."""

import logging
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from spikeldl.data.names import quote_names
from spikeldl.data.readers.records import Record, RecordTable
from spikeldl.data.readers.table import CELLS_AT_ONCE, Block, FileOptions, parsing
from spikeldl.errors import DataError, needs_extra
from spikeldl.limits import open_zip

logger = logging.getLogger(__name__)


class SheetTable(RecordTable):
    def __init__(self, path: Path, options: FileOptions, hints: Sequence[str]) -> None:
        with needs_extra("train"):
            from python_calamine import CalamineWorkbook

        with parsing(path, "spreadsheet"):
            if zipfile.is_zipfile(path):
                open_zip(path, str(path)).close()
            with CalamineWorkbook.from_path(path) as book:
                self._sheet = _choose_sheet(book, options.sheet, path)
        super().__init__(str(path), islice(self._records(), 100), options, hints)

    def count_rows(self) -> int:
        return self._sheet.height

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        records = (record for record in self._records() if record[0] > self._rows_above)
        while batch := list(islice(records, CELLS_AT_ONCE // self.width + 1)):
            if block := self._block(batch, numeric, text):
                yield block
        self._report_blanks()

    def _records(self) -> Iterator[Record]:
        rows = self._sheet.iter_rows() if self._sheet.height else ()
        for number, row in enumerate(rows, start=1):
            yield number, [_as_text(cell) for cell in row]


def _as_text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _choose_sheet(book: Any, wanted: str | None, path: Path) -> Any:
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        if wanted not in names:
            raise DataError(f"{path} has no sheet {wanted!r}. Choose from {quote_names(names)}.")
        return load(wanted)
    shown = [sheet.name for sheet in book.sheets_metadata if str(sheet.visible).endswith("Visible")]
    # Cover sheets and notes are smaller than the data.
    sheet = max(map(load, shown), key=lambda one: one.height * one.width)
    if len(names) > 1:
        logger.info("%s: reading its largest sheet, %r. --sheet names another.", path, sheet.name)
    return sheet
