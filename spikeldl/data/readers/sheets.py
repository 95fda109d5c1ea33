"""Worksheets of Excel and OpenDocument files."""

import logging
import re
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

# The library holds a sheet's whole rectangle, at 32 bytes a cell, however little is in it.
_MOST_EMPTY_CELLS = 10_000_000
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


class SheetTable(RecordTable):
    def __init__(self, path: Path, options: FileOptions, hints: Sequence[str]) -> None:
        with needs_extra("train"):
            from python_calamine import CalamineWorkbook

        with parsing(path, "spreadsheet"):
            if zipfile.is_zipfile(path):
                with open_zip(path, str(path)) as archive:
                    _check_extent(archive, path)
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


def _check_extent(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse a sheet that one stray cell has stretched."""
    for member in archive.namelist():
        if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            continue
        with archive.open(member) as sheet:
            chunk = sheet.read(2**20)
            stated = _EXTENT.search(chunk)
            if stated and _column_number(stated[1]) * int(stated[2]) <= _MOST_EMPTY_CELLS:
                continue
            # The stated extent counts cells that are only formatted.
            letters, n_rows, n_filled = {b"A"}, 0, 0
            while chunk:
                cells = _FILLED_CELL.findall(chunk)
                letters.update(column for column, _ in cells)
                n_rows = max(n_rows, int(cells[-1][1]) if cells else 0)
                n_filled += len(cells)
                chunk = (more := sheet.read(2**20)) and chunk[-100:] + more
        last = max(letters, key=_column_number)
        if _column_number(last) * n_rows > max(_MOST_EMPTY_CELLS, 20 * n_filled):
            raise DataError(
                f"A sheet of {path} reaches to column {last.decode()} and row {n_rows:,}, and has "
                f"more empty cells than the limit of {_MOST_EMPTY_CELLS:,}. Delete the stray "
                "cells outside its table."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(letters[::-1]))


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
