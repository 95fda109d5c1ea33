"""CSV and its kin, read in bounded blocks and as soon as the lines arrive."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from spikeldl.data.names import name_key
from spikeldl.data.readers.cells import SWAP_MARKS, is_number
from spikeldl.data.readers.layout import find_separator, split_lines
from spikeldl.data.readers.quick import QuickReader
from spikeldl.data.readers.records import Record, RecordTable
from spikeldl.data.readers.table import MAX_COLUMNS, Block, FileOptions
from spikeldl.errors import DataError, SettingError
from spikeldl.limits import check_limit

MAX_LINE = 64 * MAX_COLUMNS
_BYTES_AT_ONCE = 2**17
_FIRST_LINES = 100
_GARBLED = "\ufffd"


class DelimitedTable(RecordTable):
    """In a `live` stream each line is one row, and a garbled line spoils no other."""

    def __init__(
        self,
        stream: Any,
        source: str,
        options: FileOptions,
        hints: Sequence[str],
        *,
        live: bool = False,
    ) -> None:
        self._stream, self._encoding, self.is_live = stream, options.encoding, live
        self._chunks = _line_chunks(stream, source, options.encoding, live)
        self._head: list[str] = []
        self._readers: dict[tuple[tuple[int, ...], ...], QuickReader] = {}
        first: list[Record] = []
        for lines in self._chunks:
            self._head += lines
            first = self._first_records()
            full = len(self._head) >= _FIRST_LINES or sum(map(len, self._head)) > 2 * MAX_LINE
            # A live stream waits for its first answer, so one row of data must do.
            enough = len(first) > 2 or not stream.seekable()
            if full or (enough and _reaches_data([row for _, row in first], options, hints)):
                break
        # Between commas, a cell too many may be half of a number, unless it is in quotes.
        quoted = all(line[:1] in '"' for line in self._head[1:_FIRST_LINES])
        super().__init__(source, first, options, hints, clear_cut=quoted or self._separator != ",")
        if _GARBLED in "".join(self.names or ()) and live:
            raise _not_text(source, options.encoding)
        # Semicolons go with decimal commas, where 1.234 is over a thousand.
        self._trust_points = self._separator != ";"

    def count_rows(self) -> int:
        n_lines = len(self._head) - self._rows_above
        if self._stream.seekable():
            position = self._stream.tell()
            for chunk in iter(partial(self._stream.read, _BYTES_AT_ONCE), b""):
                n_lines += chunk.count(b"\n")
            self._stream.seek(position)
        return n_lines

    def blocks(self, numeric: Sequence[int], text: Sequence[int] = ()) -> Iterator[Block]:
        for first_row, lines in self.arrivals():
            if block := self.parse(first_row, lines, numeric, text):
                yield block
        self._report_blanks()

    def arrivals(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines of data as they come, with the number of the first."""
        first_row = self._rows_above + 1
        for lines in chain([self._head[self._rows_above :]], self._chunks):
            yield first_row, lines
            first_row += len(lines)

    def parse(
        self, first_row: int, lines: list[str], numeric: Sequence[int], text: Sequence[int]
    ) -> Block | None:
        """Return the rows in `lines`, or None if they are all blank."""
        if self._terminator:
            lines[:] = self._trimmed(lines)
        content = "\n".join(lines)
        if self.is_live and _GARBLED in content:
            row = first_row + content.count("\n", 0, content.index(_GARBLED))
            raise _not_text(f"{self.source}, row {row}", self._encoding)
        block = self._quick_block(content, first_row, lines, numeric, text)
        return block or self._block(self._records(lines, first_row), numeric, text)

    def _first_records(self) -> list[Record]:
        lines = self._head[:_FIRST_LINES]
        self._separator = find_separator(lines)
        # Some loggers end each line with a semicolon.
        ends = [line.rstrip().endswith(";") for line in lines if line.strip()]
        self._terminator = ";" if self._separator != ";" and 2 * sum(ends) >= len(ends) else ""
        lines = self._trimmed(lines)
        first: list[Record] = []
        with suppress(csv.Error):  # Reported with its row once the rows are read.
            if self.is_live:
                rows = (next(split_lines([line], self._separator)) for line in lines)
                first.extend(enumerate(rows, start=1))
            else:
                reader = split_lines(lines, self._separator)
                first.extend((reader.line_num, row) for row in reader)
        return first

    def _trimmed(self, lines: list[str]) -> list[str]:
        return [line.rstrip(" ").removesuffix(self._terminator) for line in lines]

    def _quick_block(
        self,
        content: str,
        first_row: int,
        lines: list[str],
        numeric: Sequence[int],
        text: Sequence[int],
    ) -> Block | None:
        """Read regular lines in numpy's C parser. Anything unusual is left to `_block`."""
        if not numeric or not lines or not lines[0].strip() or lines[-1].count('"') % 2:
            return None
        separator, notation = self._separator, self._notation
        doubtful = notation.decimal is None and not self._trust_points and "." in content
        if doubtful or notation.percent or ('"' in content and f'{separator} "' in content):
            return None
        if (key := (tuple(numeric), tuple(text))) not in self._readers:
            self._readers[key] = QuickReader(self.width, numeric, text)
        swap = notation.decimal == ","
        if swap:
            content, separator = content.translate(SWAP_MARKS), separator.translate(SWAP_MARKS)
        try:
            numbers, texts = self._readers[key].read(content, separator)
        except ValueError:
            return None
        if len(numbers) != len(lines):
            return None
        if swap:
            texts = ["\0".join(cells).translate(SWAP_MARKS).split("\0") for cells in texts]
        elif (
            notation.decimal is None
            and (np.isfinite(numbers) & (numbers != np.rint(numbers))).any()
        ):
            self._notation = replace(notation, decimal=".")
        self._note_plain(numbers, numeric)
        return Block(first_row + np.arange(len(lines)), numbers, texts)

    def _records(self, lines: list[str], first_row: int) -> list[Record]:
        """Split `lines`, and extend them while a quoted cell runs on past their end."""

        def continuation() -> Iterator[str]:
            for more in () if self.is_live else self._chunks:
                lines.extend(more := self._trimmed(more) if self._terminator else more)
                yield from more

        reader = split_lines(chain(lines[:], continuation()), self._separator, strict=True)
        records = []
        while (index := reader.line_num) < len(lines):
            try:
                records.append((first_row + index, next(reader)))
            except csv.Error as error:
                raise DataError(
                    f"{self.source}, row {first_row + index}: a quotation mark is not closed, or "
                    f"a cell is far too long ({error}). Correct that row."
                ) from error
            last = reader.line_num - 1
            if last > index and (self.is_live or self._are_rows(lines[index], lines[last])):
                raise DataError(
                    f"{self.source}, rows {first_row + index} and {first_row + last} each have a "
                    "lone quotation mark, which would make one cell of the rows between them. "
                    "Remove both marks."
                )
        return records

    def _are_rows(self, *lines: str) -> bool:
        """Tell whether each line would be a whole row of data, were it not for its quotes."""
        rows = [line.split(self._separator.strip() or None) for line in lines]
        return all(len(row) >= self.width and any(map(is_number, row)) for row in rows)


def _reaches_data(rows: Sequence[list[str]], options: FileOptions, hints: Sequence[str]) -> bool:
    rows = [row for row in rows if row]
    if any(is_number(cell) for row in rows for cell in row) or (rows and options.header is False):
        return True
    wanted = set(map(name_key, hints))
    return bool(wanted) and any(wanted <= set(map(name_key, row)) for row in rows[:-1])


def _line_chunks(stream: Any, source: str, encoding: str, live: bool) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without waiting for more."""
    try:
        "".encode(encoding)
    except LookupError as error:
        raise SettingError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from error
    characters = codecs.getincrementaldecoder(encoding)("replace" if live else "strict")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    rest, more = "", True
    while more:
        data = stream.read1(_BYTES_AT_ONCE)
        more = bool(data)
        try:
            content = rest + decoder.decode(data, final=not more)
        except UnicodeError as error:
            raise _not_text(source, encoding) from error
        if "\0" in content:
            if not live:
                raise _not_text(source, encoding)
            content = content.replace("\0", _GARBLED)
        lines = content.removeprefix("\ufeff").split("\n")
        rest = lines.pop() if more or not lines[-1] else ""
        if live and len(rest) > MAX_LINE:
            rest = _GARBLED
        check_limit(f"A line of {source}", len(rest), MAX_LINE, "characters")
        if lines:
            yield lines


def _not_text(subject: str, encoding: str) -> DataError:
    return DataError(
        f"{subject} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, "
        "such as --encoding cp1252 (Excel's CSV) or --encoding utf-16 (Unicode Text)."
    )
